"""Reads that have been started, and ways to combine them."""

import abc
import errno
import time
from typing import Callable, List, Optional, Sequence, Tuple

from ..backends.reader import Outcome
from ..errors import Message, message_of, option, text

_STEP_SECONDS = 0.1


def timeout_error(seconds: float, last: Optional[Exception] = None) -> TimeoutError:
    """Return the error, without a path, for a read that stalled or failed in every attempt."""
    cause = f"no answer from storage for {seconds:g} s"
    if last is not None:
        cause = f"still failing after {seconds:g} s of retries: {message_of(last).cause}"
    advice = text("check the storage, or raise {}", option("read_timeout"))
    error = TimeoutError(errno.ETIMEDOUT, Message(cause, advice))
    error.__cause__ = last
    return error


def timed_out(outcome: object) -> bool:
    return isinstance(outcome, TimeoutError)


class Deadline:
    """Counts time without progress, in capped steps, so a suspended job does not time out."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def wait(
        self, finished: Callable[[float], bool], progress: Callable[[], int], quiet: float = 0.0
    ) -> bool:
        """Wait until ``finished`` says so, and return False if the time runs out first."""
        seen, then = progress(), time.monotonic()
        while not finished(min(_STEP_SECONDS, self._seconds / 4)):
            before, seen, now = seen, progress(), time.monotonic()
            quiet = quiet + min(now - then, 2 * _STEP_SECONDS) if seen == before else 0.0
            if quiet >= self._seconds:
                return False
            then = now
        return True


class Pending(abc.ABC):
    ready = False  # True if nothing had to be waited for

    @abc.abstractmethod
    def outcomes(self) -> List[Outcome]:
        """Wait, once. A file that is left as None must be asked for again, alone."""

    @abc.abstractmethod
    def cancel(self) -> None:
        """Begin no more of the reads."""


class Finished(Pending):
    ready = True

    def __init__(self, outcomes: List[Outcome]) -> None:
        self._outcomes = outcomes

    def outcomes(self) -> List[Outcome]:
        return self._outcomes

    def cancel(self) -> None:
        pass


class Mapped(Pending):
    """Passes the outcomes through a function, in the thread that waits for them."""

    def __init__(self, inner: Pending, function: Callable[[List[Outcome]], List[Outcome]]) -> None:
        self.ready = inner.ready
        self._inner = inner
        self._function = function

    def outcomes(self) -> List[Outcome]:
        return self._function(self._inner.outcomes())

    def cancel(self) -> None:
        self._inner.cancel()


class Gathered(Pending):
    """Fills slots of a list from several parts. Each part names the slots for its outcomes."""

    def __init__(
        self, outcomes: List[Outcome], parts: Sequence[Tuple[Sequence[int], Pending]]
    ) -> None:
        self.ready = all(part.ready for _, part in parts)
        self._outcomes = outcomes
        self._parts = parts

    def outcomes(self) -> List[Outcome]:
        for slots, part in self._parts:
            found = part.outcomes()
            for slot, outcome in zip(slots, found):
                self._outcomes[slot] = outcome
            if any(map(timed_out, found)):  # each further part could take as long again
                self.cancel()
                break
        return self._outcomes

    def cancel(self) -> None:
        for _, part in self._parts:
            part.cancel()
