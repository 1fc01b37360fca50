"""A connection that is made on first use, once in each process.

A forked child must neither use its parent's connection nor close it, since they share sockets,
file offsets and an event loop's epoll. Even collecting it runs such a close, so the child keeps
all that it inherits.
"""

import contextlib
import os
import sys
import threading
import weakref
from typing import Any, Callable, Dict, Generic, List, Tuple, TypeVar

import fsspec

T = TypeVar("T")

_inherited: List[Any] = []
_adopted_by = [os.getpid()]


class PerProcess(Generic[T]):
    def __init__(self, close: Callable[[T], None]) -> None:
        self._close = close
        self._locks: Dict[int, threading.RLock] = {}
        self._made: Dict[int, Tuple[T, Callable[[], Any]]] = {}

    def __reduce__(self) -> Tuple[Any, ...]:
        return PerProcess, (self._close,)

    @property
    def lock(self) -> "threading.RLock":
        """This process's own: one that was held at a fork would be held for ever."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def get(self, connect: Callable[[], T]) -> T:
        process = os.getpid()
        if process not in self._made:
            with self.lock:
                if process not in self._made:
                    _leave_the_parent()
                    made = connect()
                    finalizer = weakref.finalize(self, _release, process, self._close, made)
                    self._made[process] = made, finalizer
        return self._made[process][0]

    def close(self) -> None:
        with self.lock:
            if os.getpid() in self._made:
                self._made.pop(os.getpid())[1]()


def _release(owner: int, close: Callable[[T], None], made: T) -> None:
    if os.getpid() != owner:
        _inherited.append(made)
        return
    with contextlib.suppress(Exception):  # it was only read from, and may be broken already
        close(made)


def _leave_the_parent() -> None:
    if _adopted_by[0] != os.getpid():
        _adopted_by[0] = os.getpid()
        # fsspec empties a class's cache of instances when a child first makes one.
        for driver in list(fsspec.registry.values()):
            _inherited.extend(getattr(driver, "_cache", {}).values())
    # Old versions of fsspec keep a loop whose thread did not survive the fork, and wait on it.
    asyn = sys.modules.get("fsspec.asyn")
    if asyn is not None and asyn.iothread[0] is not None and not asyn.iothread[0].is_alive():
        _inherited.append(asyn.loop[0])
        asyn.loop[0] = asyn.iothread[0] = None


def close_file_system(file_system: Any) -> None:
    """Run now what the driver has left for the garbage collector, which might be a child's."""
    for reference in weakref.getweakrefs(file_system):
        if isinstance(reference.__callback__, weakref.finalize):
            reference.__callback__()
