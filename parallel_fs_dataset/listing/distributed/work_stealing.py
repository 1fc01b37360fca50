"""Move work from busy ranks to idle ones, and detect when none is left. This runs on rank 0.

A rank reports its idle threads. If rank 0 has no work for it, every busy rank is asked to offer
what it can spare. Work is only ever in one place: on a rank, in a message, or here. It all passes
through rank 0 on ordered connections, so the walk is over when rank 0 holds none, and each rank has
reported that it is idle after taking all its assignments.
"""

from typing import Any, Callable, Dict, List, NamedTuple, Set

from ..messages import WHOLE_TREE, Work, take_directories


class Status(NamedTuple):
    assignments_taken: int
    idle_threads: int
    is_idle: bool
    offer: List[Work]


class Assignment(NamedTuple):
    work: List[Work]


class StealRequest(NamedTuple):
    """The request stays open until the rank makes an offer, or is itself given work."""

    idle_ranks: int


class Finished(NamedTuple):
    pass


class WorkStealer:
    def __init__(self, size: int, send: Callable[[int, Any], None]) -> None:
        self._size = size
        self._send = send
        self._queue = [WHOLE_TREE]
        self._assignments = [0] * size
        self._idle_threads: Dict[int, int] = {}  # rank: idle threads
        self._idle: Set[int] = set()
        self._unasked = set(range(size))
        self._unheard = set(range(size))
        self.directories_pending = 1

    def receive_update(self, rank: int, status: Status) -> None:
        self._unheard.discard(rank)
        if status.offer:
            self._queue += status.offer
            self.directories_pending += sum(work.directory_count for work in status.offer)
            self._unasked.add(rank)
        if status.assignments_taken == self._assignments[rank]:  # otherwise one is on its way
            self._idle_threads.pop(rank, None)
            if status.idle_threads:
                self._idle_threads[rank] = status.idle_threads
            if status.is_idle:
                self._idle.add(rank)
        self._assign()
        if len(self._idle) == self._size:
            for each in range(self._size):
                self._send(each, Finished())
        elif self._idle_threads:
            # Only a busy rank is asked: an idle one would give back most of what it is given next.
            for busy in self._unasked - self._idle_threads.keys():
                self._unasked.remove(busy)
                self._send(busy, StealRequest(self._ranks_in_need))

    @property
    def _ranks_in_need(self) -> int:
        """A rank that has yet to report is about to."""
        return len(self._idle_threads) + len(self._unheard)

    def _assign(self) -> None:
        if not self._queue:
            return
        for rank in sorted(self._idle_threads, key=self._idle_threads.__getitem__, reverse=True):
            # Nothing is kept back, since a rank that must ask again has idle threads meanwhile.
            share = -(-self.directories_pending // self._ranks_in_need)
            work = take_directories(self._queue, share)
            if not work:
                return
            self.directories_pending -= sum(piece.directory_count for piece in work)
            self._assignments[rank] += 1
            self._idle.discard(rank)
            self._unasked.add(rank)
            del self._idle_threads[rank]
            self._send(rank, Assignment(work))
