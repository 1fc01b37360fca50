"""Each launcher's variables, as its own docs or source give them, and what ranks make of them."""

import os
import pty
import sys

import pytest

from parallel_fs_dataset.backends import storage_for
from parallel_fs_dataset.listing.options import Options
from parallel_fs_dataset.listing.worker_counts import walkers_and_threads
from parallel_fs_dataset.system import cpus
from parallel_fs_dataset.system.launchers import launch
from tests.support.programs import run
from tests.tools.ranks import LOOPBACK, mpiexec

BATCH = "SLURM_PROCID=0 SLURM_NODEID=0 SLURM_NTASKS=16 SLURM_TASKS_PER_NODE=8(x2)"
DAEMONS = f"{BATCH} SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE=1(x2)"
SRUN = "SLURM_PROCID=9 SLURM_NODEID=1 SLURM_STEP_NUM_TASKS=16 SLURM_STEP_TASKS_PER_NODE=8(x2)"
RANK_9_OF_16 = {
    "torchrun": "TORCHELASTIC_RUN_ID=none RANK=9 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8",
    "MPICH": "PMI_RANK=9 PMI_SIZE=16 MPI_LOCALNRANKS=8",
    "Open MPI": "OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_SIZE=16 OMPI_COMM_WORLD_LOCAL_SIZE=8",
    "srun": SRUN,
    "srun --mpi=pmi2": f"{SRUN} PMI_RANK=9 PMI_SIZE=16",
    "srun --mpi=cray_shasta": f"{SRUN} PMI_RANK=9 PMI_SIZE=16 PALS_RANKID=9",
    "PALS": "PALS_RANKID=9 PMI_SIZE=16 PALS_LOCAL_SIZE=8",
}


@pytest.fixture
def export(monkeypatch):
    def set_all(assignments):
        for assignment in assignments.split():
            monkeypatch.setenv(*assignment.split("="))

    return set_all


@pytest.mark.parametrize("name", RANK_9_OF_16)
def test_launcher_gives_rank_size_and_neighbours(export, name):
    export(RANK_9_OF_16[name])

    assert launch()[1:] == (9, 16, 8)


@pytest.mark.parametrize("name", ["torchrun", "MPICH", "Open MPI"])
def test_launcher_that_srun_started_counts_and_not_srun(export, name):
    export(f"{DAEMONS} {RANK_9_OF_16[name]}")

    assert launch()[1:] == (9, 16, 8)


@pytest.mark.parametrize("variables", ["", BATCH, "PMI_SIZE=4", "PMI_SIZE=4 PMI_RANK=first"])
def test_process_that_no_launcher_started_is_no_rank(export, variables):
    export(variables)

    assert launch() is None


@pytest.mark.parametrize("node, ranks", list(enumerate([4, 4, 3, 12, 12, 12])))
def test_srun_may_give_nodes_unequal_numbers_of_ranks(export, node, ranks):
    export(f"{SRUN} SLURM_NODEID={node} SLURM_STEP_TASKS_PER_NODE=4(x2),3,12(x3)")

    assert launch().ranks_on_node == ranks


@pytest.mark.parametrize("has_terminal, printed", [(True, b"False\n"), (False, b"True\n")])
def test_shell_of_srun_pty_is_no_rank_but_tasks_started_from_it_are(export, has_terminal, printed):
    export(f"{SRUN} SLURM_PROCID=0 SLURM_PTY_PORT=40000")
    source = "from parallel_fs_dataset.system.launchers import launch; print(bool(launch()))"
    ends = pty.openpty()
    # The first terminal that a session's leader opens becomes its own.
    opening = f"open({os.ttyname(ends[1])!r}).close(); " * has_terminal

    done = run([sys.executable, "-c", opening + source], start_new_session=True)
    list(map(os.close, ends))

    assert done.stdout == printed


def default_walkers(monkeypatch, own, launchers):
    monkeypatch.setattr(cpus, "_read", lambda path: "")
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(launchers if pid else own))
    return walkers_and_threads(storage_for("/", None), Options())[0]


@pytest.mark.parametrize("name", RANK_9_OF_16)
@pytest.mark.parametrize(
    "own, node", [(8, 8), (16, 16), (128, 128), (2, 16), (16, 128)], ids="{} CPUs".format
)
def test_ranks_on_a_node_start_as_many_walkers_as_one_process(monkeypatch, export, name, own, node):
    alone = default_walkers(monkeypatch, node, node)
    export(RANK_9_OF_16[name])

    assert 8 * default_walkers(monkeypatch, own, node) == alone


def test_batch_script_has_its_node_to_itself(monkeypatch, export):
    export(BATCH)

    assert default_walkers(monkeypatch, 16, 16) == 16


@pytest.mark.once
@pytest.mark.needs("mpi4py")
def test_real_mpiexec_is_recognised_through_a_wrapper_script():
    source = (
        "import os; from parallel_fs_dataset.system.launchers import launch, neighbours;"
        " name = open(f'/proc/{neighbours().launcher_pid}/comm').read();"
        " os.write(1, f'{launch()[1:]} {name}'.encode())"
    )

    done = run(mpiexec(2, "sh", "-c", '"$@"; true', "sh", sys.executable, "-c", source), LOOPBACK)

    assert sorted(done.stdout.splitlines()) == [
        b"(0, 2, 2) hydra_pmi_proxy",
        b"(1, 2, 2) hydra_pmi_proxy",
    ]
