"""Find the one storage call that takes too long, while others still advance.

Each thread's heartbeat is timed on its own, from the parent, so a worker that holds its GIL or is
stopped is caught too. Each check adds at most a short step to the clock, so a job that was
suspended as a whole does not look stalled when it resumes.
"""

import errno
import logging
import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..errors import ListingStalledError, Message, option, text
from ..system.heartbeat import HeartbeatSample
from .interface import TICK, Job

logger = logging.getLogger("parallel_fs_dataset")

START_UP_SECONDS = 120  # at least: a spawned worker imports the main script, and so maybe torch
_FORK_START_UP_SECONDS = 5
_LONGEST_STEP = 4 * TICK
_WARN_AFTER_SECONDS = 30


class Stall(NamedTuple):
    worker: Optional[int]  # None where every worker is quiet and none has a task
    sample: Optional[HeartbeatSample]
    seconds: float


class Watchdog:
    def __init__(self, job: Job, forked: bool = False) -> None:
        self._start_up_seconds = _FORK_START_UP_SECONDS if forked else START_UP_SECONDS
        self._job = job
        self._timeout = float("inf") if job.stall_timeout is None else job.stall_timeout
        self._checked = time.monotonic()
        self._clock = 0.0
        self._last_beats: Dict[Tuple[int, int], Tuple[int, float]] = {}
        self._last_activity = 0.0
        self._has_warned = False

    def is_due(self) -> bool:
        return time.monotonic() - self._checked >= TICK

    def check(
        self, workers: List[List[HeartbeatSample]], awaiting_results: bool
    ) -> Optional[Stall]:
        now = time.monotonic()
        self._clock += min(now - self._checked, _LONGEST_STEP)
        self._checked = now
        if not awaiting_results:
            self._last_activity = self._clock
        longest = Stall(None, None, 0.0)
        for worker, samples in enumerate(workers):
            for thread, sample in enumerate(samples):
                beats, since = self._last_beats.get((worker, thread), (0, self._clock))
                if sample.beats != beats:
                    since = self._last_activity = self._clock
                    self._last_beats[worker, thread] = (sample.beats, since)
                if sample.label is not None and self._clock - since >= longest.seconds:
                    longest = Stall(worker, sample, self._clock - since)
        limit = self._timeout
        if longest.sample is None:
            # A worker stopped while it holds a queue's lock keeps all the others idle.
            longest = Stall(None, None, self._clock - self._last_activity)
            if not self._last_beats:
                limit = max(limit, self._start_up_seconds)
        elif not self._has_warned and longest.seconds >= min(limit / 4, _WARN_AFTER_SECONDS):
            self._has_warned = True
            path = self._path(longest)
            logger.warning("%r: no answer for %.3g s; still waiting", path, longest.seconds)
        return longest if longest.seconds >= limit else None

    def _path(self, stall: Stall) -> str:
        return self._job.describe((stall.sample and stall.sample.label) or b"")

    def error(self, stall: Stall, diagnosis: str) -> ListingStalledError:
        silent, step = "storage", "check the mount or server"
        if stall.sample is None:
            silent, step = "the walkers", "see whether one has been stopped"
        advice = text("{}, or raise {}", step, option("stall_timeout"))
        message = Message(f"no answer from {silent} for {stall.seconds:.3g} s", advice)
        error = ListingStalledError(errno.ETIMEDOUT, message, self._path(stall))
        error.diagnosis = diagnosis
        return error
