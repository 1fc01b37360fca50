"""Keep a fork from copying a lock that another of our threads holds inside DAOS's libraries.

The child would wait for that lock for ever. A call that keeps the GIL cannot overlap a fork. Any
other call passes this gate, which a fork closes until the calls inside have returned. A call to a
stopped server does not return, so the wait has a limit, and after that the child must not use DAOS.
"""

import functools
import os
import threading
import time
from typing import Any, Callable, Dict, TypeVar

T = TypeVar("T")

_STUCK_SECONDS = 20.0
_STEP_SECONDS = 0.001


class ForkGate:
    def __init__(self, restart_in_child: Callable[[], None]) -> None:
        self.is_spoiled = False  # this process was forked while a call was stuck
        self._restart_in_child = restart_in_child
        self._closed = threading.Lock()
        self._inside: Dict[object, float] = {}  # when each call began
        self._left_a_call_inside = False
        _register_at_fork(self._close, self._open, self._open_in_child)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        token = object()
        try:
            # The call shows itself before it looks, and a fork closes the gate before it looks.
            self._inside[token] = time.monotonic()
            while self._closed.locked():
                del self._inside[token]
                time.sleep(_STEP_SECONDS)
                self._inside[token] = time.monotonic()
            return function(*arguments)
        finally:
            self._inside.pop(token, None)

    def guarding(self, function: Callable[..., T]) -> Callable[..., T]:
        return functools.partial(self.call, function)

    def _close(self) -> None:
        self._closed.acquire()
        self._left_a_call_inside = True  # Python goes on with the fork after a KeyboardInterrupt.
        calls = self._inside.copy()
        for token, began in calls.items():
            while token in self._inside and time.monotonic() < began + _STUCK_SECONDS:
                time.sleep(_STEP_SECONDS)
        self._left_a_call_inside = any(self._inside.get(one) == calls[one] for one in calls)

    def _open(self) -> None:
        self._closed.release()

    def _open_in_child(self) -> None:
        self._inside.clear()
        self._closed.release()
        self.is_spoiled |= self._left_a_call_inside
        if not self.is_spoiled:
            self._restart_in_child()


def _register_at_fork(
    before: Callable[[], None], in_parent: Callable[[], None], in_child: Callable[[], None]
) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)
        return
    plain_fork = os.fork  # Python 3.6 has no hooks, but multiprocessing looks this up each time.

    def fork() -> int:
        pid = -1
        try:
            before()
            pid = plain_fork()
            return pid
        finally:
            (in_parent if pid else in_child)()

    os.fork = fork
