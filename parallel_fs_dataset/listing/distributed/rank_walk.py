"""One rank's share of the walk: take deals, offer spare work, and send the hub what is found.

A rank stops taking results from its walkers while the hub has too much of its data still to take
in, so memory stays bounded when many ranks outrun the hub.
"""

import time
from typing import Any, Callable, Dict, List, NamedTuple, Optional

from ...index.build.block import Block
from ...index.build.spool import size_of
from ...pool.interface import TICK
from ..messages import Report, StatBatch, Work, take_directories
from ..options import Options
from ..progress import Progress
from ..scheduler import Scheduler
from ..totals import Totals
from ..walker import WalkerConfig
from ..worker_counts import walkers_and_threads
from .channels import HUB
from .rank_group import RankGroup
from .work_stealing import Assignment, Finished, Status, StealRequest, WorkStealer

_POLL_SECONDS = 0.004  # how long a message can wait while the walkers are at work
_NEWS_SECONDS = 0.1
_NEWS_BYTES = 1 << 20
_BYTES_IN_FLIGHT = 32 << 20  # to the hub, from all ranks together


class RankUpdate(NamedTuple):
    status: Status
    reports: List[Report]
    size: int
    directories_pending: int
    directory: bytes  # the last one handed to a walker


class Ack(NamedTuple):
    size: int


class _SharingScheduler(Scheduler):
    """Once asked, sets work aside before its own walkers can take it all."""

    def __init__(self, config: WalkerConfig, options: Options) -> None:
        super().__init__(config, options, *walkers_and_threads(config.storage, options))
        self._parts_travel = config.storage.lister.parts_travel
        self.hungry_ranks = 0
        self.offer: List[Work] = []
        self.directory = b""

    @property
    def _others_are_idle(self) -> bool:
        return bool(self.hungry_ranks or self.offer) or super()._others_are_idle

    def hand_out(self) -> None:
        if self.hungry_ranks and self._waiting:
            self._set_aside()
        if self._waiting:
            self.directory = self._waiting[-1].directories.partition(b"\0")[0]
        super().hand_out()

    def _set_aside(self) -> None:
        movable = [work for work in self._waiting if self._can_move(work)]
        spare = sum(work.directory_count for work in self._waiting) - self.idle_threads
        if spare > 0 and movable:
            # The bottom of the stack is nearest the root, and so likely to hold the most.
            offer = take_directories(movable, spare - spare // (self.hungry_ranks + 1))
            self._waiting = movable + [work for work in self._waiting if not self._can_move(work)]
            self.directories_pending -= sum(work.directory_count for work in offer)
            self.offer += offer
            self.hungry_ranks = 0

    def _can_move(self, work: Work) -> bool:
        return self._parts_travel or work.part is None or isinstance(work.part, StatBatch)


class Coordinator:
    """What rank 0 does with each rank's news, its own included."""

    def __init__(
        self, ranks: RankGroup, receive: Callable[[Block], None], progress: Progress
    ) -> None:
        self._ranks = ranks
        self._receive = receive
        self._progress = progress
        self._stealer = WorkStealer(ranks.size, ranks.send)
        self._pending: Dict[int, int] = {}
        self.totals = Totals()

    def hear(self, rank: int, update: RankUpdate) -> None:
        self._stealer.hear(rank, update.status)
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


class Share:
    def __init__(
        self, ranks: RankGroup, config: WalkerConfig, options: Options, hub: Optional[Coordinator]
    ) -> None:
        self._ranks = ranks
        self._hub = hub
        self._scheduler = _SharingScheduler(config, options)
        self._window = max(_NEWS_BYTES, _BYTES_IN_FLIGHT // ranks.size)
        self._reports: List[Report] = []
        self._unsent = self._unreceipted = self._deals_taken = 0
        self._told: Any = None
        self._news_due = 0.0
        self._finished = False

    def walk(self) -> None:
        """Return when all ranks have finished, and the hub has all that they found."""
        with self._scheduler:
            while not self._finished:
                stepping = not self._scheduler.is_idle and self._unreceipted < self._window
                if stepping:
                    self._keep(self._scheduler.step(_POLL_SECONDS))
                self._tell_hub()
                self._read_messages(0 if stepping else TICK)
                if self._hub:
                    self._hub.show_progress()

    def _keep(self, report: Optional[Report]) -> None:
        if report is not None:
            report.unfinished = []  # the scheduler has it
            self._reports.append(report)
            self._unsent += sum(map(size_of, report.blocks))

    def _tell_hub(self) -> None:
        scheduler = self._scheduler
        state = (self._deals_taken, scheduler.idle_threads > 0, scheduler.is_idle)
        full = self._unsent >= _NEWS_BYTES or (self._reports and time.monotonic() > self._news_due)
        if not (full or scheduler.offer or state != self._told):
            return
        status = Status(
            self._deals_taken, scheduler.idle_threads, scheduler.is_idle, scheduler.offer
        )
        pending = scheduler.directories_pending
        self._ranks.send(
            HUB, RankUpdate(status, self._reports, self._unsent, pending, scheduler.directory)
        )
        self._unreceipted += self._unsent
        self._reports, self._unsent, scheduler.offer = [], 0, []
        self._told, self._news_due = state, time.monotonic() + _NEWS_SECONDS

    def _read_messages(self, wait: float) -> None:
        dealt = False
        for _ in range(4 * self._ranks.size):  # bounded, so that the hub's own walkers get a turn
            sender, message = self._ranks.receive(wait)
            wait = 0
            if isinstance(message, RankUpdate) and self._hub:
                self._hub.hear(sender, message)
            elif isinstance(message, Ack):
                self._unreceipted -= message.size
            elif isinstance(message, StealRequest):
                self._scheduler.hungry_ranks = message.hungry_ranks
            elif isinstance(message, Assignment):
                self._deals_taken += 1
                dealt = True
                for work in message.work:
                    self._scheduler.add(work)
            elif isinstance(message, Finished):
                self._finished = True
            elif message is None:
                break
        if dealt:
            self._scheduler.hand_out()
