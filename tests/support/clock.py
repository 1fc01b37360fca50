"""Time as the tests need it, whatever the load on the machine.

A stall test wants a timeout of half a second, and a busy machine can keep a healthy walker off the
CPU for that long. So the watchdog is given a clock that runs only while no thread of the test, its
walkers or its servers wants a CPU or the disk. Only a real wait can then reach a timeout.

``python -m tests.support.clock WORDS`` runs ``pfsd WORDS`` on such a clock.
"""

import contextlib
import glob
import os
import runpy
import sys
import threading
import time
from unittest import mock

from parallel_fs_dataset.pool import diagnosis, process, watchdog
from tests.support.leaks import descendants, read_or_empty, wait_until

PFSD_ON_IDLE_CLOCK = [sys.executable, "-m", "tests.support.clock"]

_SAMPLE_SECONDS = 0.02
_FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE
_clock_gettime = time.clock_gettime  # some tests replace it


def _is_busy(task):
    state = read_or_empty(task + "/status").partition("State:\t")[2][:1]
    # A request that the slow mount never answers is a real wait, unlike one for the disk.
    return state == "R" or (state == "D" and "wait_answer" not in read_or_empty(task + "/wchan"))


class IdleClock:
    """Stands in for the ``time`` module. It watches the process ``top`` and all below it."""

    def __init__(self, top=None, speed=1):
        self._top, self._speed = top or os.getpid(), speed
        self._now, self._sampled = 0.0, time.monotonic()
        self._lock = threading.Lock()

    def is_idle(self):
        own = "/proc/" + os.readlink("/proc/thread-self")
        family = [self._top, *descendants(self._top)]
        tasks = (task for pid in family for task in glob.glob(f"/proc/{pid}/task/*"))
        return not any(_is_busy(task) for task in tasks if task != own)

    def monotonic(self):
        with self._lock:
            passed = time.monotonic() - self._sampled
            if passed >= _SAMPLE_SECONDS:
                if self.is_idle():
                    # This thread may itself have been kept off the CPU, so one sample has a cap.
                    self._now += min(passed, 0.1) * self._speed
                self._sampled = time.monotonic()
            return self._now

    def sleep(self, seconds):
        end = self.monotonic() + seconds
        wait_until(lambda: self.monotonic() >= end)


def watchdog_clock(clock):
    """Return a context in which the watchdog reads ``clock.monotonic()``."""
    return mock.patch.object(watchdog, "time", clock)


@contextlib.contextmanager
def idle_clock(top=None, speed=1):
    """Within the block, stalls are timed and diagnosed on an ``IdleClock``."""
    clock, answers = IdleClock(top, speed), process.WorkerProcess.answers

    def answers_once_it_has_run(worker, timeout):
        return answers(worker, timeout) or (wait_until(clock.is_idle) and answers(worker, 0))

    with contextlib.ExitStack() as patches:
        patches.enter_context(watchdog_clock(clock))
        patches.enter_context(mock.patch.object(diagnosis, "time", IdleClock(top)))
        patches.enter_context(
            mock.patch.object(process.WorkerProcess, "answers", answers_once_it_has_run)
        )
        yield clock


def await_file_clock(seconds=0.021):
    """Return once the clock that stamps files, which can lag, shows all changes so far this old.

    By default that is just old enough for a local directory's stamp to be trusted.
    """
    end = time.time() + seconds
    wait_until(lambda: _clock_gettime(_FILE_CLOCK) > end)


if __name__ == "__main__":
    with idle_clock(os.getppid()):
        runpy.run_module("parallel_fs_dataset", run_name="__main__")
