"""Join the other ranks of a job. torch or mpi4py is imported only where there is one."""

import contextlib
import time
from typing import Any, Callable, Iterator, List, NamedTuple, TypeVar, Union

from ..errors import Message, message_of
from ..listing.options import Options
from ..system import launchers
from . import exits

# Some launchers end every rank when the first one fails, even one that is about to say why.
_YIELD_SECONDS = 1

T = TypeVar("T")


class Rank(NamedTuple):
    number: int = 0
    of: int = 1
    gather: Callable[[Any], List[Any]] = list  # not called for one rank

    def from_all(self, value: T) -> List[T]:
        """Return each rank's value. All must call."""
        return [value] if self.of == 1 else self.gather(value)

    def wait_for_all(self) -> None:
        self.from_all(None)

    def first_does(self, action: Callable[[], None]) -> None:
        """Have rank 0 act, and every rank raise its OSError. All must call."""
        failure = None
        try:
            if self.number == 0:
                action()
        except OSError as error:
            failure = error
        failure = self.from_all(failure)[0]
        if failure:
            raise failure


def launchers_choice() -> Union[bool, str]:
    """Return the ``distributed`` option of a command that shares its work whenever it can."""
    # RANK and WORLD_SIZE alone may be a scheduler's, set for a job of which this is no part.
    place = launchers.launch()
    if place is None or place.is_alone:
        return False
    return True if place.launcher is launchers.TORCHRUN else "mpi"


def flags_choice() -> Union[bool, str]:
    """Return the option that ``--distributed`` stands for."""
    return launchers.names_a_torch_group() or launchers_choice() or True


@contextlib.contextmanager
def joined(options: Options) -> Iterator[Rank]:
    with contextlib.ExitStack() as job:
        if options.distributed == "mpi":
            yield _join_over_mpi(job, options)
        elif options.distributed:
            from ..listing.distributed.transports.gloo import from_all_ranks, launched_ranks

            yield Rank(*job.enter_context(launched_ranks()), from_all_ranks)
        else:
            yield Rank()


def _join_over_mpi(stack: contextlib.ExitStack, options: Options) -> Rank:
    """If ranks cannot share the work, none does it: they would all write the same file."""
    from ..listing.distributed.transports.mpi import launched_job

    try:
        job = stack.enter_context(launched_job(options.stall_timeout))
    except ImportError as error:
        place, said = launchers.launch(), message_of(error)
        if place is not None and place.rank:
            time.sleep(_YIELD_SECONDS)
            raise SystemExit(exits.FAILED) from None
        advice = f"{said.advice}; or run one process, with --no-distributed"
        raise ImportError(Message(said.cause, advice)) from error
    return Rank(job.rank, job.size, job.from_all_ranks)
