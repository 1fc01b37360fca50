"""A queue for one reader that KeyboardInterrupt cannot break.

An interrupt inside ``queue.Queue`` can leave its lock held, and the other side then waits for
ever. ``queue.SimpleQueue`` is safe, but Python 3.6 lacks it.
"""

import collections
import threading
from typing import Any, Deque


class Mailbox:
    def __init__(self) -> None:
        self._items: Deque[Any] = collections.deque()
        self._not_empty = threading.Lock()

    def put(self, item: Any) -> None:
        self._items.append(item)
        try:  # noqa: SIM105 - suppress() is slow for a path this hot
            self._not_empty.release()
        except RuntimeError:
            pass  # it was released already

    def get(self, timeout: float = -1) -> Any:
        """Return the oldest item, or None after the timeout."""
        while not self._items:
            if not self._not_empty.acquire(timeout=timeout):
                return None
        return self._items.popleft()
