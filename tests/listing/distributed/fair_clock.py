"""A clock for short timeouts between ranks, which stands still while any thread is starved.

Ranks poll, so on a busy machine they are never all idle, as ``IdleClock`` needs. But a healthy rank
answers in time if each of its threads that wants a CPU keeps getting one.
"""

import glob
import os
import threading
import time

from tests.support.leaks import descendants, read_or_empty

_SAMPLE_SECONDS = 0.25
_SPEED = 2


class FairClock:
    """Stands in for the ``time`` module. It watches the process ``top`` and all below it."""

    def __init__(self, top):
        self._top = top
        self._now, self._sampled, self._busy = 0.0, time.monotonic(), set()
        self._lock = threading.Lock()

    def _busy_threads(self):
        """Return each with its counts of context switches, which change once it has run."""
        own = "/proc/" + os.readlink("/proc/thread-self")
        family = [self._top, *descendants(self._top)]
        tasks = (task for pid in family for task in glob.glob(f"/proc/{pid}/task/*"))
        statuses = ((task, read_or_empty(task + "/status")) for task in tasks if task != own)
        return {
            (task, status.partition("voluntary_ctxt_switches")[2])
            for task, status in statuses
            if "State:\tR" in status or "State:\tD" in status
        }

    def monotonic(self):
        with self._lock:
            passed = time.monotonic() - self._sampled
            if passed >= _SAMPLE_SECONDS:
                before, self._busy = self._busy, self._busy_threads()
                if not before & self._busy:
                    self._now += min(_SPEED * passed, 1.0)
                self._sampled = time.monotonic()
            return self._now
