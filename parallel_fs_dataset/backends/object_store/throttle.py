"""Keep fewer requests in flight while a service throttles us, as TCP does under congestion."""

import asyncio
import collections
from typing import Deque, Tuple

from ..reader import Progress

_FEWEST = 4
_SUCCESSES_PER_STEP = 8


class Throttle:
    """Halves its window when throttled, and widens it step by step. Use it on one event loop."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._window = float(most)
        self._in_flight = 0
        self._halvings = 0
        self._waiting: Deque[Tuple[asyncio.Future[None], Progress]] = collections.deque()

    async def enter(self, progress: Progress) -> int:
        """Wait for room in the window. Return a ticket for ``leave``."""
        if self._in_flight < int(self._window):
            self._in_flight += 1
            return self._halvings
        admitted = asyncio.get_event_loop().create_future()
        self._waiting.append((admitted, progress))
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():
                self.leave(self._halvings)
            raise
        return self._halvings

    def leave(self, ticket: int, succeeded: bool = False, throttled: bool = False) -> None:
        self._in_flight -= 1
        # Requests that were in flight together are refused together, and count as one signal.
        if throttled and ticket == self._halvings:
            self._halvings += 1
            self._window = max(min(_FEWEST, self._most), self._window / 2)
        elif succeeded:
            self._window = min(self._most, self._window + 1 / _SUCCESSES_PER_STEP)
            for _, progress in self._waiting:  # a queue that moves must not time out
                progress()
        while self._waiting and self._in_flight < int(self._window):
            admitted, _ = self._waiting.popleft()
            if not admitted.done():
                self._in_flight += 1
                admitted.set_result(None)
