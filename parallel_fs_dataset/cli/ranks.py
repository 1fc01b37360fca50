"""Join the other ranks of a torchrun job. torch is imported only where there is one."""

import contextlib
import os
from typing import Callable, Iterator, List, NamedTuple, TypeVar

from ..listing.options import Options

T = TypeVar("T")


class Rank(NamedTuple):
    number: int = 0
    of: int = 1

    def from_all(self, value: T) -> List[T]:
        """Return each rank's value. Every rank must call this."""
        if self.of == 1:
            return [value]
        from ..listing.distributed.transports.gloo import from_all_ranks

        return from_all_ranks(value)

    def wait_for_all(self) -> None:
        self.from_all(None)

    def first_does(self, action: Callable[[], None]) -> None:
        """Run the action on rank 0, and raise its OSError on all. Every rank must call this."""
        failure = None
        try:
            if self.number == 0:
                action()
        except OSError as error:
            failure = error
        failure = self.from_all(failure)[0]
        if failure:
            raise failure


def under_torchrun() -> bool:
    # A scheduler may have set RANK and WORLD_SIZE for a job that this process is not a rank of.
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


@contextlib.contextmanager
def joined(options: Options) -> Iterator[Rank]:
    if not options.distributed:
        yield Rank()
        return
    from ..listing.distributed.transports.gloo import launched_ranks

    with launched_ranks() as (number, of):
        yield Rank(number, of)
