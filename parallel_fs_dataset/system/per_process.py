"""A value that is made on first use, once in each process.

A forked child must neither use its parent's connection nor close it, since they share sockets,
file offsets and an event loop's epoll. Even collecting it runs such a close, so the child keeps
all that it inherits. A pickled copy starts empty.
"""

import contextlib
import os
import threading
import weakref
from typing import Any, Callable, Dict, Generic, List, Optional, Tuple, TypeVar

T = TypeVar("T")

inherited: List[Any] = []  # the parent process's values, which must never be collected


class PerProcess(Generic[T]):
    """``close`` is called on the value when it is dropped, in the process that made it."""

    def __init__(self, close: Optional[Callable[[T], None]] = None) -> None:
        self._close = close
        self._locks: Dict[int, threading.RLock] = {}
        self._made: Dict[int, Tuple[T, Optional[Callable[[], Any]]]] = {}  # with its finalizer

    def __reduce__(self) -> Tuple[Any, ...]:
        return PerProcess, (self._close,)

    @property
    def lock(self) -> "threading.RLock":
        """This process's own lock. One that was held at a fork would be held for ever."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def get(self, make: Callable[[], T]) -> T:
        process, close = os.getpid(), self._close
        made = self._made.get(process)
        if made is None:
            with self.lock:
                made = self._made.get(process)
                if made is None:
                    value = make()
                    finalizer = close and weakref.finalize(self, _release, process, close, value)
                    made = self._made[process] = value, finalizer
        return made[0]

    def peek(self) -> Optional[T]:
        """Return this process's value if it has been made. This never waits."""
        return self._made.get(os.getpid(), (None,))[0]

    def drop(self) -> Optional[T]:
        """Return this process's value, if it has one, and forget it."""
        value, finalizer = self._made.pop(os.getpid(), (None, None))
        if finalizer:
            with self.lock:  # its holder may be using the value
                finalizer()
        return value


def _release(owner: int, close: Callable[[T], None], value: T) -> None:
    if os.getpid() != owner:
        inherited.append(value)
        return
    with contextlib.suppress(Exception):  # it was only read from, and may be broken already
        close(value)
