"""One rank's share of the walk: take assignments, offer spare work, and report to rank 0.

A rank stops taking results from its walkers while too much of its data is unacknowledged, so memory
stays bounded when many ranks outrun rank 0.
"""

import time
from typing import Any, Callable, Dict, List, NamedTuple, Optional

from ...backends.archives.naming import ArchiveTask
from ...index.build.block import Block
from ...index.build.spool import size_of
from ...pool.interface import TICK
from ..io_wait import NOTHING
from ..messages import Report, StatBatch, Work, take_directories
from ..options import Options
from ..progress import Progress
from ..scheduler import Scheduler
from ..totals import Totals
from ..walker import WalkerConfig
from ..worker_counts import walkers_and_threads
from .channels import COORDINATOR
from .rank_group import RankGroup
from .work_stealing import Assignment, Finished, Status, StealRequest, WorkStealer

_POLL_SECONDS = 0.004  # how long a message can wait while the walkers are at work
_SLOW_SECONDS = 0.01  # a directory that takes this long is worth a task of its own
_FEW_A_THREAD = 8  # with more directories pending, no thread is about to run out
_UPDATE_SECONDS = 0.1
_UPDATE_BYTES = 1 << 20
_BYTES_IN_FLIGHT = 32 << 20  # to rank 0, from all ranks together


class RankUpdate(NamedTuple):
    status: Status
    reports: List[Report]
    size: int
    directories_pending: int
    directory: bytes  # the last one handed to a walker


class Ack(NamedTuple):
    size: int


class _SharingScheduler(Scheduler):
    """After a steal request, it sets work aside before its own walkers can take it all."""

    def __init__(self, config: WalkerConfig, options: Options) -> None:
        super().__init__(config, options, *walkers_and_threads(config.storage, options))
        self._parts_travel = config.storage.lister.parts_travel
        self._is_slow = False
        self.idle_ranks = 0
        self.offer: List[Work] = []
        self.directory = b""

    @property
    def _others_are_idle(self) -> bool:
        return bool(self.idle_ranks or self.offer) or super()._others_are_idle

    def hand_out(self) -> None:
        if self.idle_ranks and self._waiting:
            self._set_aside()
        if self._waiting:
            self.directory = self._waiting[-1].directories.partition(b"\0")[0]
        super().hand_out()

    def step(self, wait: float = _POLL_SECONDS) -> Optional[Report]:
        report = super().step(wait)
        if report is not None:
            each = report.seconds / max(1, report.directories)
            self._is_slow = report.waited_for != NOTHING and each > _SLOW_SECONDS
        return report

    def _take_tasks(self) -> List[Work]:
        """Where directories are slow and few, give only one to each idle thread.

        A directory that waits in a task cannot go to another rank, and may hold the rest of a tree.
        """
        if not self._is_slow or self.directories_pending >= _FEW_A_THREAD * self._workers.threads:
            return super()._take_tasks()
        tasks: List[Work] = []
        while self._waiting and len(tasks) < self.idle_threads:
            work = self._waiting.pop()
            first, end, rest = work.directories.partition(b"\0")
            tasks.append(Work(first + end, work.part))
            if rest:
                self._waiting.append(Work(rest))
        return tasks

    def _set_aside(self) -> None:
        movable = [work for work in self._waiting if self._can_move(work)]
        spare = sum(work.directory_count for work in self._waiting) - self.idle_threads
        if spare > 0 and movable:
            # The bottom of the stack is nearest the root, and so likely to hold the most.
            offer = take_directories(movable, spare - spare // (self.idle_ranks + 1))
            self._waiting = movable + [work for work in self._waiting if not self._can_move(work)]
            self.directories_pending -= sum(work.directory_count for work in offer)
            self.offer += offer
            self.idle_ranks = 0

    def _can_move(self, work: Work) -> bool:
        return self._parts_travel or isinstance(work.part, (type(None), StatBatch, ArchiveTask))


class Coordinator:
    """What rank 0 does with each rank's updates, its own included."""

    def __init__(
        self, ranks: RankGroup, receive: Callable[[Block], None], progress: Progress
    ) -> None:
        self._ranks = ranks
        self._receive = receive
        self._progress = progress
        self._stealer = WorkStealer(ranks.size, ranks.send)
        self._pending: Dict[int, int] = {}
        self.totals = Totals()

    def receive_update(self, rank: int, update: RankUpdate) -> None:
        self._stealer.receive_update(rank, update.status)
        self._ranks.last_seen_at[rank] = update.directory
        self._pending[rank] = update.directories_pending
        for report in update.reports:
            self.totals.add(report)
            for block in report.blocks:
                self._receive(block)
        if update.size:
            self._ranks.send(rank, Ack(update.size))

    def show_progress(self) -> None:
        pending = self._stealer.directories_pending + sum(self._pending.values())
        self.totals.directories_pending = pending
        self._progress.update(self.totals.stats)


class RankWalk:
    def __init__(
        self, ranks: RankGroup, config: WalkerConfig, options: Options, rank0: Optional[Coordinator]
    ) -> None:
        self._ranks = ranks
        self._coordinator = rank0
        self._scheduler = _SharingScheduler(config, options)
        self._window = max(_UPDATE_BYTES, _BYTES_IN_FLIGHT // ranks.size)
        self._reports: List[Report] = []
        self._unsent = self._unacked = self._assigned = self._files = 0
        self._last_state: Any = None
        self._update_due = 0.0
        self._finished = False

    def walk(self) -> int:
        """Return how many files this rank found, once rank 0 has all that every rank found."""
        with self._scheduler:
            while not self._finished:
                stepping = not self._scheduler.is_idle and self._unacked < self._window
                if stepping:
                    self._keep(self._scheduler.step())
                self._send_update()
                self._read_messages(0 if stepping else TICK)
                if self._coordinator:
                    self._coordinator.show_progress()
        return self._files

    def _keep(self, report: Optional[Report]) -> None:
        if report is not None:
            report.unfinished = []  # the scheduler has it
            self._reports.append(report)
            self._files += sum(block.file_count for block in report.blocks)
            self._unsent += sum(map(size_of, report.blocks))

    def _send_update(self) -> None:
        scheduler = self._scheduler
        state = (self._assigned, scheduler.idle_threads > 0, scheduler.is_idle)
        is_due = self._reports and time.monotonic() > self._update_due
        is_full = self._unsent >= _UPDATE_BYTES
        if not (is_due or is_full or scheduler.offer or state != self._last_state):
            return
        status = Status(self._assigned, scheduler.idle_threads, scheduler.is_idle, scheduler.offer)
        pending = scheduler.directories_pending
        update = RankUpdate(status, self._reports, self._unsent, pending, scheduler.directory)
        self._ranks.send(COORDINATOR, update)
        self._unacked += self._unsent
        self._reports, self._unsent, scheduler.offer = [], 0, []
        self._last_state, self._update_due = state, time.monotonic() + _UPDATE_SECONDS

    def _read_messages(self, wait: float) -> None:
        assigned_before = self._assigned
        for _ in range(4 * self._ranks.size):  # bounded, so that rank 0's own walkers get a turn
            sender, message = self._ranks.receive(wait)
            wait = 0
            if isinstance(message, RankUpdate) and self._coordinator:
                self._coordinator.receive_update(sender, message)
            elif isinstance(message, Ack):
                self._unacked -= message.size
            elif isinstance(message, StealRequest):
                self._scheduler.idle_ranks = message.idle_ranks
            elif isinstance(message, Assignment):
                self._assigned += 1
                self._scheduler.idle_ranks = 0
                for work in message.work:
                    self._scheduler.add(work)
            elif isinstance(message, Finished):
                self._finished = True
            elif message is None:
                break
        if self._assigned > assigned_before:
            self._scheduler.hand_out()
