"""What a job's launcher has told this process. No other module knows the launchers' variables."""

import contextlib
import os
import re
import sys
from typing import Iterator, NamedTuple, Optional

from .per_process import PerProcess

_TORCH_GROUP = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
_START_MPI_ON_IMPORT = "MPI4PY_RC_INITIALIZE"

_changing_variables = PerProcess[None]()


class Launcher(NamedTuple):
    """A launcher, and the names of its variables."""

    name: str
    marker: str  # set by this launcher, and by none further down the table
    rank: str
    size: str
    ranks_on_node: str


TORCHRUN = Launcher("torchrun", "TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
_OPEN_MPI = Launcher(
    "mpiexec",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
)
_HYDRA = Launcher("mpiexec", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS")
# A batch script has SLURM_PROCID and SLURM_NTASKS too, but only srun sets those of a step.
_SRUN = Launcher(
    "srun",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_PROCID",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_STEP_TASKS_PER_NODE",
)
_PALS = Launcher("mpiexec", "PALS_RANKID", "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_SIZE")
_ANY_PMI = Launcher("the launcher", "PMI_SIZE", "PMI_RANK", "PMI_SIZE", "PMI_LOCAL_SIZE")

# Innermost first: srun may start torchrun, and mpiexec starts its own daemons with srun.
_LAUNCHERS = (TORCHRUN, _OPEN_MPI, _HYDRA, _SRUN, _PALS, _ANY_PMI)


class Launch(NamedTuple):
    """This process's place in its job."""

    launcher: Launcher
    rank: int
    size: Optional[int]  # PALS need not say
    ranks_on_node: int

    @property
    def is_alone(self) -> bool:
        return self.size == 1

    @property
    def has_company(self) -> bool:
        """Where the size is unknown, a first rank that has its node to itself cannot tell."""
        return (self.size or max(self.rank + 1, self.ranks_on_node)) > 1

    def __str__(self) -> str:
        of = f" of {self.size}" if self.size else ""
        return f"{self.launcher.name} started this process as rank {self.rank}{of}"


def launch() -> Optional[Launch]:
    """Return what the innermost launcher says, or None if this process is not a rank."""
    launcher = next((each for each in _LAUNCHERS if each.marker in os.environ), None)
    if launcher is None or (launcher is _SRUN and _is_in_srun_shell()):
        return None
    rank = _number(launcher.rank)
    if rank is None:
        return None
    return Launch(launcher, rank, _number(launcher.size), _ranks_on_node(launcher))


def torch_launch() -> Optional[Launch]:
    """Return what torch's variables say. Any script may set them, also for a job of its own."""
    size = _number(TORCHRUN.size)
    if size is None:
        return None
    launcher = TORCHRUN._replace(name=f"a launcher that sets {TORCHRUN.size}")
    return Launch(launcher, _number(TORCHRUN.rank) or 0, size, _ranks_on_node(TORCHRUN))


def names_a_torch_group() -> bool:
    """Tell whether ``init_process_group`` would find all it needs to join other ranks."""
    return all(name in os.environ for name in _TORCH_GROUP) and _number(TORCHRUN.size) != 1


class Neighbours(NamedTuple):
    """The ranks on this node."""

    ranks: int  # this one included
    launcher_pid: int  # the nearest ancestor that is no rank, and so is bound to no rank's CPUs


def neighbours() -> Neighbours:
    # Lightning and DeepSpeed set torch's variable without being torchrun.
    place = launch()
    launcher = place.launcher if place and not _number(TORCHRUN.ranks_on_node) else TORCHRUN
    ranks, process = _ranks_on_node(launcher), os.getppid()
    variable = b"\0%s=" % launcher.ranks_on_node.encode()
    with contextlib.suppress(OSError):  # slurmstepd's files are root's
        while ranks > 1 and variable in b"\0" + _read(process, "environ"):
            process = int(_read(process, "stat").rpartition(b")")[2].split()[1])
    return Neighbours(ranks, process)


@contextlib.contextmanager
def children_outside_mpi() -> Iterator[None]:
    """Keep the processes that start in this block from joining the job as this rank again.

    One that is spawned imports the main script anew, and importing ``mpi4py.MPI`` calls MPI_Init.
    """
    if "mpi4py.MPI" not in sys.modules:
        yield
        return
    with _changing_variables.lock:
        before = os.environ.get(_START_MPI_ON_IMPORT)
        os.environ[_START_MPI_ON_IMPORT] = "false"
        try:
            yield
        finally:
            del os.environ[_START_MPI_ON_IMPORT]
            if before is not None:
                os.environ[_START_MPI_ON_IMPORT] = before


def _read(process: int, name: str) -> bytes:
    with open(f"/proc/{process}/{name}", "rb") as file:
        return file.read()


def _number(variable: str) -> Optional[int]:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else None


def _ranks_on_node(launcher: Launcher) -> int:
    if launcher is not _SRUN:
        return _number(launcher.ranks_on_node) or 1
    # srun gives every node's count, with repeats folded: "4(x2),3" means 4, 4 and 3.
    node = _number("SLURM_NODEID") or 0
    for count, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", os.getenv(_SRUN.ranks_on_node, "")):
        node -= int(nodes or 1)
        if node < 0:
            return int(count) or 1
    return 1


def _is_in_srun_shell() -> bool:
    """``srun -n 4 --pty bash`` makes the shell task 0 of 4, and the other three exit at once.

    The tasks of an srun that is typed into that shell inherit the variable, but not the terminal.
    """
    if "SLURM_PTY_PORT" in os.environ:
        with contextlib.suppress(OSError):
            os.close(os.open(os.ctermid(), os.O_RDONLY))
            return True
    return False
