"""Workers that are threads of the calling process.

A stall still raises, unless the stuck call holds the GIL, but its thread cannot be ended: it is
left behind as a daemon.
"""

import os
import queue
import sys
import threading
import time
import traceback
from typing import Any, List, Optional

from ..system.heartbeat import HEARTBEAT_SIZE, HeartbeatSample, read_heartbeat
from .diagnosis import kernel_view
from .interface import TICK, Job, Workers
from .mailbox import Mailbox
from .results import Failure, attempt, unwrap
from .watchdog import Watchdog
from .worker_main import thread_heartbeat

_CLOSE_SECONDS = 1


class Threads(Workers):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._tasks: queue.Queue[Any] = queue.Queue()
        self._results = Mailbox()
        self._heartbeats = bytearray(job.most_threads * HEARTBEAT_SIZE)
        self._running: List[threading.Thread] = []
        self._watchdog = Watchdog(job)
        self._closing = False
        self.threads = 1

    def submit(self, task: Any) -> None:
        self._tasks.put(task)
        if len(self._running) < self.threads:
            start = len(self._running) * HEARTBEAT_SIZE
            memory = memoryview(self._heartbeats)[start : start + HEARTBEAT_SIZE]
            thread = threading.Thread(target=self._serve, args=(memory,), daemon=True)
            thread.start()
            self._running.append(thread)

    def _serve(self, memory: memoryview) -> None:
        heartbeat = thread_heartbeat(memory)
        handler = attempt(lambda: self._job.make_handler(heartbeat))
        for task in iter(self._tasks.get, None):
            if self._closing:
                return
            failed = isinstance(handler, Failure)
            self._results.put(handler if failed else attempt(lambda: handler(task)))  # noqa: B023
            heartbeat.rest()

    def next_result(self, timeout: float) -> Any:
        if self._watchdog.is_due():
            offsets = range(0, len(self._running) * HEARTBEAT_SIZE, HEARTBEAT_SIZE)
            samples = [read_heartbeat(self._heartbeats, offset) for offset in offsets]
            stall = self._watchdog.check([samples], awaiting_results=False)
            if stall and stall.sample:
                raise self._watchdog.error(stall, _diagnose(stall.sample))
        return unwrap(self._results.get(min(timeout, TICK)))

    def widen(self, each: Optional[int] = None) -> None:
        self.threads = min(self._job.most_threads, each or self._job.most_threads)

    def dismiss(self) -> None:
        self._closing = True
        for _ in range(len(self._running) + 1):
            self._tasks.put(None)

    def close(self) -> None:
        self.dismiss()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in self._running:
            thread.join(max(0, deadline - time.monotonic()))


def _diagnose(sample: HeartbeatSample) -> str:
    frame = sys._current_frames().get(sample.thread_ident)
    stack = "".join(traceback.format_stack(frame)).rstrip() if frame else "no answer"
    return f"{kernel_view(os.getpid(), sample.kernel_thread)}\nPython stack:\n{stack}"
