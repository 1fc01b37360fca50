"""Keep every walker thread fed as directories are found, with no barrier between levels."""

import functools
from typing import Any, List, Optional

from ..backends.posix.storage import PosixStorage
from ..errors import explaining_limits
from ..index.build.spool import size_of
from ..pool import Job, Workers, start_workers
from ..pool.calls import call_with_deadline
from .io_wait import DISK, NOTHING
from .messages import Report, Task, Work
from .options import Options
from .symlink_loops import RouteLimit
from .walker import Walker, WalkerConfig

_WAIT_SECONDS = 0.05
_SLICE_SECONDS = 0.02
_SLICE_WHILE_OTHERS_IDLE = 0.0  # one directory, in case the next is huge and delays the rest
_SECONDS_A_THREAD = 0.001  # lengthens slices, so that results come no faster than they are read
_BYTES_IN_FLIGHT = 16 << 20  # shortens slices, so that results waiting to be read stay small
# A cold disk keeps the CPUs busy with a few threads, and then each further task only costs time.
_THREADS_FOR_A_DISK = 12  # for each process
_SLICE_ON_A_DISK = 0.25
_MOST_BYTES_A_TASK = 1 << 13  # of directories: small, as those not reached are sent back


class Scheduler:
    """Runs walkers for the length of a ``with`` block. Results in flight are bounded."""

    def __init__(
        self, config: WalkerConfig, options: Options, processes: int, most_threads: int
    ) -> None:
        self._job = Job(
            functools.partial(Walker, config),
            config.storage.path,
            most_threads,
            options.stall_timeout,
            stands_alone=type(config.storage) is PosixStorage,
        )
        self._storage = config.storage
        self._routes = RouteLimit(config.storage.path)
        self._processes = processes
        self._start_method = options.start_method or config.storage.start_method
        self._waiting: List[Work] = []  # a stack: going deep first keeps it short
        self._in_flight = 0
        self._waits_for = NOTHING
        self._bytes_a_second = 1.0  # the most that one thread has lately found
        self.directories_pending = 0
        self._workers: Workers

    def __enter__(self) -> "Scheduler":
        connect = self._storage.connector_for_children() if self._processes else None
        try:
            if connect is not None:
                call_with_deadline(lambda _: connect(), self._storage.root, self._job.stall_timeout)
            self._workers = start_workers(self._job, self._processes, self._start_method, self)
        except Exception:
            with explaining_limits(self._storage.root):
                raise
        return self

    def __exit__(self, *_: Any) -> None:
        self._workers.close()

    def dismiss(self) -> None:
        self._workers.dismiss()

    @property
    def is_idle(self) -> bool:
        return not self._waiting and not self._in_flight

    @property
    def idle_threads(self) -> int:
        return max(0, self._workers.threads - self._in_flight)

    @property
    def _others_are_idle(self) -> bool:
        return self.idle_threads > 0

    def add(self, work: Work) -> None:
        self.directories_pending += work.directory_count
        self._waiting += reversed(work.split(1 + len(work.directories) // _MOST_BYTES_A_TASK))

    def step(self, wait: float = _WAIT_SECONDS) -> Optional[Report]:
        """Hand out work, and wait a moment for a report. Its unfinished work is queued again."""
        self.hand_out()
        report: Optional[Report] = self._workers.next_result(wait)
        if report is not None:
            self._in_flight -= 1
            self._routes.add(report.followed_links)
            rate = sum(map(size_of, report.blocks)) / max(report.seconds, _SECONDS_A_THREAD)
            self._bytes_a_second = max(rate, 0.99 * self._bytes_a_second, 1.0)
            self.directories_pending -= report.directories_given
            for work in report.unfinished:
                self.add(work)
            if report.waited_for > self._waits_for:
                self._waits_for = report.waited_for
                self._workers.widen(_THREADS_FOR_A_DISK if report.waited_for == DISK else None)
            self.hand_out()
        return report

    def hand_out(self) -> None:
        threads, tasks = self._workers.threads, self._take_tasks()
        self._in_flight += len(tasks)
        shortest = _SLICE_ON_A_DISK if self._waits_for == DISK else _SLICE_SECONDS
        seconds = max(shortest, threads * _SECONDS_A_THREAD)
        seconds = min(seconds, _BYTES_IN_FLIGHT / (threads * self._bytes_a_second))
        if self._others_are_idle:
            seconds = _SLICE_WHILE_OTHERS_IDLE
        for work in tasks:
            self._workers.submit(Task(work, seconds, seconds == _SLICE_WHILE_OTHERS_IDLE))

    def _take_tasks(self) -> List[Work]:
        # Queue one spare task for each process, so that a thread that finishes need not wait.
        free = self._workers.threads + max(1, self._processes) - self._in_flight
        tasks: List[Work] = []
        while self._waiting and len(tasks) < free:
            share = max(1, (free - len(tasks)) // len(self._waiting))
            tasks += self._waiting.pop().split(share)
        return tasks
