"""Give requests to a reader, time them out, and repeat those that fail for a passing cause."""

from __future__ import generator_stop

import os
import threading
import time
from typing import Any, Callable, Iterator, List, Sequence, TypeVar, cast

from ..backends.reader import STALLED, Outcome, Reader, Reads, Request
from .lanes import start_in_lane
from .pending import Deadline, Finished, Pending, timeout_error
from .threads import shared_threads

T = TypeVar("T")
IsTransient = Callable[[Exception], bool]
Start = Callable[[Sequence[int]], Reads]  # given which of the requests to attempt

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 5.0


def _pauses() -> Iterator[float]:
    pause = _FIRST_PAUSE
    while True:
        # Workers that were throttled together should not come back together.
        yield pause * (0.5 + os.urandom(1)[0] / 512)
        pause = min(2 * pause, _LONGEST_PAUSE)


class _Call(Reads):
    """One call in a shared thread. Its outcome is what it returns or raises."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._outcome: Any = None  # until it begins
        self._running = threading.Lock()
        self._running.acquire()
        shared_threads().submit(self._run)

    def _run(self) -> None:
        self._outcome = STALLED
        try:
            self._outcome = self._function()
        except BaseException as error:
            self._outcome = error
        self._running.release()

    def wait(self, seconds: float) -> bool:
        return self._running.acquire(timeout=seconds)

    def progress(self) -> int:
        # While it waits for a thread, the progress of the reads ahead of it counts.
        return shared_threads().beats if self._outcome is None else 0

    def finish(self) -> List[Outcome]:
        return [self._outcome]

    def give_up(self) -> List[Outcome]:
        shared_threads().replace_stuck(1)
        return self.finish()

    def cancel(self) -> None:
        pass


def call(function: Callable[[], T], path: str, timeout: float, is_transient: IsTransient) -> T:
    """Call the function in one of the shared threads, with a read's deadline and retries."""
    attempts = Attempts(_Call(function), lambda _: _Call(function), timeout, is_transient)
    outcome: Any = attempts.outcomes()[0]
    if isinstance(outcome, TimeoutError):
        outcome.filename = outcome.filename or path
    if isinstance(outcome, BaseException):
        raise outcome
    return cast(T, outcome)


def start_reads(
    reader: Reader, requests: Sequence[Request], limit: float, timeout: float
) -> Pending:
    """Start reading. Whole files of more than ``limit`` bytes may be left as None."""

    def start(some: Sequence[Request]) -> Reads:
        return reader.start(some, limit) or start_in_lane(reader, some, limit)

    reads = start(requests)
    if reads.complete:
        return Finished(reads.finish())
    return Attempts(
        reads, lambda slots: start([requests[at] for at in slots]), timeout, reader.is_transient
    )


class Attempts(Pending):
    def __init__(
        self, first: Reads, restart: Start, timeout: float, is_transient: IsTransient
    ) -> None:
        self._is_transient = is_transient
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
        return isinstance(outcome, Exception) and self._is_transient(outcome)

    def _wait(self, quiet: float = 0.0) -> List[Outcome]:
        reads = self._reads
        if Deadline(self._timeout).wait(reads.wait, reads.progress, quiet):
            return reads.finish()
        outcomes = reads.give_up()
        return [STALLED] if outcomes == [None] else outcomes
