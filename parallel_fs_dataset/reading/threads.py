"""The threads that make blocking calls for every dataset of a process.

They are daemons, so one that is stuck never keeps the process from exiting, and they end after a
second without work. A forked child starts its own.
"""

import collections
import threading
from typing import Callable, Deque

from ..system.per_process import PerProcess

_THREADS = 64
_THREADS_WITH_STUCK = 256
_IDLE_SECONDS = 1.0


class Threads:
    def __init__(self) -> None:
        self.beats = 0  # changes whenever a read in any of these threads advances
        self._changed = threading.Condition(threading.Lock())
        self._tasks: Deque[Callable[[], None]] = collections.deque()
        self._count = self._idle = 0
        self._limit = _THREADS

    def submit(self, task: Callable[[], None]) -> None:
        """Run a task that raises nothing. If no thread can be had, it runs in this one."""
        with self._changed:
            self._tasks.append(task)
            self._changed.notify()
            if self._add_threads():
                return
            self._tasks.pop()
        task()

    def replace_stuck(self, count: int) -> None:
        with self._changed:
            self._limit = min(self._limit + count, _THREADS_WITH_STUCK)
            self._add_threads(count)

    def stop_idle(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _add_threads(self, most: int = 1) -> bool:
        for _ in range(min(most, len(self._tasks) - self._idle, self._limit - self._count)):
            try:
                threading.Thread(target=self._work, name="pfsd-read", daemon=True).start()
            except RuntimeError:  # the limit on threads, or the interpreter is exiting
                break
            self._count += 1
        return self._count > 0

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._tasks:
                    self._idle += 1
                    self._changed.wait(_IDLE_SECONDS)
                    self._idle -= 1
                if not self._tasks:
                    self._count -= 1
                    return
                task = self._tasks.popleft()
            task()
            del task  # an idle thread must not keep a dataset's connection alive


_threads: PerProcess[Threads] = PerProcess()


def shared_threads() -> Threads:
    return _threads.get(Threads)
