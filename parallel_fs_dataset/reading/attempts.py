"""Give requests to a reader, time them out, and repeat those that fail for a passing cause."""

from __future__ import generator_stop

import os
import time
from typing import BinaryIO, Callable, Iterator, List, Optional, Sequence

from ..backends.reader import STALLED, Outcome, Reader, Reads, Request
from .lanes import start_in_lane
from .pending import Deadline, Finished, Pending, timeout_error
from .threads import call

Start = Callable[[Sequence[int]], Reads]  # given which of the requests to attempt

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 5.0


def _pauses() -> Iterator[float]:
    pause = _FIRST_PAUSE
    while True:
        # Workers that were throttled together should not come back together.
        yield pause * (0.5 + os.urandom(1)[0] / 512)
        pause = min(2 * pause, _LONGEST_PAUSE)


def open_with_retries(
    opener: Callable[[], BinaryIO], reader: Reader, path: str, timeout: float
) -> BinaryIO:
    end, pauses = time.monotonic() + timeout, _pauses()
    last: Optional[Exception] = None
    while time.monotonic() < end:
        try:
            return call(opener, end - time.monotonic())
        except Exception as error:
            if not reader.is_transient(error):
                raise
            if time.monotonic() < end:
                last = error
        time.sleep(max(0, min(next(pauses), end - time.monotonic())))
    stalled = timeout_error(timeout, last)
    stalled.filename = path
    raise stalled


def start_reads(
    reader: Reader, requests: Sequence[Request], limit: float, timeout: float
) -> Pending:
    """Start reading. Whole files of more than ``limit`` bytes may be left as None."""

    def start(some: Sequence[Request]) -> Reads:
        return reader.start(some, limit) or start_in_lane(reader, some, limit)

    reads = start(requests)
    if reads.complete:
        return Finished(reads.finish())
    return Attempts(reader, reads, lambda slots: start([requests[at] for at in slots]), timeout)


class Attempts(Pending):
    def __init__(self, reader: Reader, first: Reads, restart: Start, timeout: float) -> None:
        self._reader = reader
        self._reads = first
        self._restart = restart
        self._timeout = timeout

    def cancel(self) -> None:
        self._reads.cancel()

    def outcomes(self) -> List[Outcome]:
        outcomes = self._wait()
        slots: Sequence[int] = range(len(outcomes))
        pauses, spent = _pauses(), 0.0
        while True:
            slots = [at for at in slots if self._may_pass(outcomes[at])]
            if not slots or spent >= self._timeout:
                break
            began = time.monotonic()
            time.sleep(min(next(pauses), self._timeout - spent))
            self._reads = self._restart(slots)
            again = self._wait(quiet=spent + time.monotonic() - began)
            for at, outcome in zip(slots, again):
                if outcome is not STALLED:  # the earlier error says more
                    outcomes[at] = outcome
            spent += time.monotonic() - began
        for at in slots:
            last = outcomes[at]
            assert isinstance(last, Exception)
            outcomes[at] = timeout_error(self._timeout, last)
        return [timeout_error(self._timeout) if one is STALLED else one for one in outcomes]

    def _may_pass(self, outcome: Outcome) -> bool:
        return isinstance(outcome, Exception) and self._reader.is_transient(outcome)

    def _wait(self, quiet: float = 0.0) -> List[Outcome]:
        reads = self._reads
        if Deadline(self._timeout).wait(reads.wait, reads.progress, quiet):
            return reads.finish()
        outcomes = reads.give_up()
        return [STALLED] if outcomes == [None] else outcomes
