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
        """Return each rank's value. All must call."""
        if self.of == 1:
            return [value]
        from ..listing.distributed.transports.gloo import from_all_ranks

        return from_all_ranks(value)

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


def under_torchrun() -> bool:
    # RANK and WORLD_SIZE alone may be a scheduler's, set for a job of which this is no part.
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


@contextlib.contextmanager
def joined(options: Options) -> Iterator[Rank]:
    if not options.distributed:
        yield Rank()
        return
    from ..listing.distributed.transports.gloo import launched_ranks

    with launched_ranks() as (number, of):
        yield Rank(number, of)
