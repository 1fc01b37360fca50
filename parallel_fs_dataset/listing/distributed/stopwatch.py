"""Time a wait for other ranks, so that suspending and resuming a whole job causes no timeout."""

import time

_LONGEST_STEP = 1.0


class Stopwatch:
    """Read it at least once a second: a longer gap counts as one second."""

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._seconds += min(self._read_at - before, _LONGEST_STEP)
        return self._seconds
