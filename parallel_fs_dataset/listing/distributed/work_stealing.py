"""Move work from busy ranks to idle ones, and know when there is none left. Runs on the hub.

A rank with an idle thread says so. If the hub has nothing for it, every other rank is asked to
offer what it can spare, whenever it next has some. Work is only ever in one place: on a rank, in a
message, or here. It all passes through the hub on ordered links, so the walk is over when the hub
holds none, and each rank has said that it is idle after taking all that it was dealt.
"""

from typing import Any, Callable, Dict, List, NamedTuple, Set

from ..messages import WHOLE_TREE, Work, take_directories


class Status(NamedTuple):
    """From a rank."""

    deals_taken: int
    idle_threads: int
    is_idle: bool
    offer: List[Work]


class Assignment(NamedTuple):
    work: List[Work]


class StealRequest(NamedTuple):
    """Stands until the rank makes an offer."""

    hungry_ranks: int


class Finished(NamedTuple):
    pass


class WorkStealer:
    def __init__(self, size: int, send: Callable[[int, Any], None]) -> None:
        self._size = size
        self._send = send
        self._pile = [WHOLE_TREE]
        self._deals = [0] * size
        self._hungry: Dict[int, int] = {}  # rank: idle threads
        self._idle: Set[int] = set()
        self._unasked = set(range(size))
        self.directories_pending = 1

    def hear(self, rank: int, status: Status) -> None:
        if status.offer:
            self._pile += status.offer
            self.directories_pending += sum(work.directory_count for work in status.offer)
            self._unasked.add(rank)
        if status.deals_taken == self._deals[rank]:  # otherwise a deal is on its way
            self._hungry.pop(rank, None)
            if status.idle_threads:
                self._hungry[rank] = status.idle_threads
            if status.is_idle:
                self._idle.add(rank)
        self._deal()
        if len(self._idle) == self._size:
            for each in range(self._size):
                self._send(each, Finished())
        elif self._hungry:
            while self._unasked:
                self._send(self._unasked.pop(), StealRequest(len(self._hungry)))

    def _deal(self) -> None:
        if not self._pile:
            return
        for rank in sorted(self._hungry, key=self._hungry.__getitem__, reverse=True):
            # An even share leaves some for whoever runs out next, but no thread is left idle.
            pending = self.directories_pending
            to_fill_threads = min(self._hungry[rank], -(-pending // len(self._hungry)))
            work = take_directories(self._pile, max(-(-pending // self._size), to_fill_threads))
            if not work:
                return
            self.directories_pending -= sum(piece.directory_count for piece in work)
            self._deals[rank] += 1
            self._idle.discard(rank)
            del self._hungry[rank]
            self._send(rank, Assignment(work))
