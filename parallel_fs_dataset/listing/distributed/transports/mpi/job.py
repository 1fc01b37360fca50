"""Run a command as one of the ranks that mpiexec or srun started, and leave without hanging.

MPI_Finalize waits for every rank. So a rank that fails tells the others, which fail too, and MPI is
ended only if all have been heard from. Otherwise the process just exits, which its launcher sees.
"""

import atexit
import contextlib
import errno
import faulthandler
import sys
import time
from typing import Any, Iterator, List, Optional, TypeVar

from .....errors import Message, WorkerDiedError
from .....system.launchers import launch
from ...stopwatch import Stopwatch
from ..base import name_ranks
from . import library

_GATHER_SECONDS = 1800  # as gloo's: rank 0 may be timing something alone
_FAILING_SECONDS = 5
_LONGEST_PAUSE = 0.01

T = TypeVar("T")


def mismatch(world: Any) -> Optional[Message]:
    """An MPI library that cannot talk to the launcher makes each process a job of one."""
    place = launch()
    if world.Get_size() > 1 or place is None or not place.has_company:
        return None
    advice = "build mpi4py with the launcher's MPI, or give srun an --mpi that this MPI supports"
    return Message(f"{place}, but MPI sees no other", advice)


class _Leaving:
    """What a rank that is leaving contributes to the gathering that the others are in."""


class Job:
    def __init__(self, world: Any) -> None:
        self.rank: int = world.Get_rank()
        self.size: int = world.Get_size()
        self._world = world
        self.is_in_step = True  # no rank has been left waiting for another
        self._has_ended = False

    def from_all_ranks(self, value: T) -> List[T]:
        """Return each rank's value. A collective: all must call."""
        return self._gather(value, _GATHER_SECONDS)

    def end(self, has_failed: bool) -> None:
        if self._has_ended:
            return
        # A rank that is done has nothing to add to another's error.
        with contextlib.suppress(WorkerDiedError):
            self._gather(_Leaving(), _FAILING_SECONDS if has_failed else float("inf"))

    def _gather(self, value: Any, timeout: float) -> List[Any]:
        self.is_in_step, self._has_ended = False, True
        # A blocking collective would spin on a core, and could not time out.
        arrival, stopwatch, pause = self._world.Ibarrier(), Stopwatch(), 0.0001
        while not arrival.Test():
            if stopwatch.read() > timeout:
                cause = Message(f"another rank has been silent for {timeout:g} s", "see its log")
                raise WorkerDiedError(errno.ECONNRESET, cause)
            time.sleep(pause)
            pause = min(1.1 * pause, _LONGEST_PAUSE)
        values: List[Any] = self._world.allgather(value)
        self.is_in_step = True
        failed = [rank for rank, each in enumerate(values) if isinstance(each, _Leaving)]
        if failed:
            cause = Message(f"{name_ranks(failed)} failed", "see its log")
            raise WorkerDiedError(errno.ECONNRESET, cause)
        self._has_ended = False
        return values


def _wait_for_every_rank_to_start_mpi(timeout: Optional[float]) -> Any:
    """MPI_Init has no timeout, and Python cannot break in. So this name has to be the message."""
    if timeout is not None:
        faulthandler.dump_traceback_later(max(timeout, _FAILING_SECONDS), file=2, exit=True)
    try:
        return library.load().COMM_WORLD.Dup()
    finally:
        faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def launched_job(timeout: Optional[float]) -> Iterator[Job]:
    """Raise ImportError, before the block, if this process has no MPI that reaches the others."""
    starts_mpi = "mpi4py.MPI" not in sys.modules
    with contextlib.suppress(ImportError):
        import mpi4py

        if starts_mpi:
            mpi4py.rc.finalize = False
    own = _wait_for_every_rank_to_start_mpi(timeout)
    job, problem, has_failed = Job(own), mismatch(own), True
    try:
        if problem:
            raise ImportError(problem)
        yield job
        has_failed = False
    finally:
        job.end(has_failed)
        if job.is_in_step:
            own.Free()
        if starts_mpi and job.is_in_step:
            atexit.register(library.load().Finalize)
