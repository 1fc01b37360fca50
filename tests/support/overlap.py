"""Hold a fake storage's calls until they overlap, however late a thread or a rank is to start."""

import contextlib
import threading
import time


def hold(turn, is_released):
    """Wait for the release, or for a time that grows with the call's ``turn``.

    A plain barrier would deadlock, as the first calls must return before there is more work to
    share. Together, 20 calls wait for up to 9 s and 40 for over a minute.
    """
    deadline = time.monotonic() + 0.003 * turn**2
    while not is_released() and time.monotonic() < deadline:
        time.sleep(0.005)


class Overlap:
    """Counts the calls under way in this process, and holds each until ``wanted`` have been."""

    def __init__(self, wanted=1):
        self.most = self.under_way = 0
        self._wanted, self._calls = wanted, 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def call(self):
        with self._lock:
            self._calls += 1
            self.under_way += 1
            self.most, turn = max(self.most, self.under_way), self._calls
        try:
            hold(turn, lambda: self.most >= self._wanted)
            yield
        finally:
            with self._lock:
                self.under_way -= 1
