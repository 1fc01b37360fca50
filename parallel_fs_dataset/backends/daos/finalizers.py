"""Release what nothing uses any more, in the process that opened it alone.

A garbage collection can run in any thread at any time, and disconnecting blocks while the servers
are down. So a dropped connection only joins a queue, which is worked off where the caller waits
for the servers anyway. Nothing is done at exit: the agent closes what is left.
"""

import collections
import contextlib
import multiprocessing
import os
import weakref
from typing import Any, Callable, Deque, NamedTuple


class _Connection(NamedTuple):
    pid: int
    disconnect: Callable[[], Any]
    serves_children: bool


_queue: Deque[_Connection] = collections.deque()


def release_with(owner: object, release: Callable[..., Any], *arguments: Any) -> None:
    """For a release that asks no server."""
    weakref.finalize(owner, _if_in_process, os.getpid(), release, *arguments).atexit = False


def _if_in_process(pid: int, release: Callable[..., Any], *arguments: Any) -> None:
    if pid == os.getpid():
        release(*arguments)


def disconnect_after(
    owner: object, disconnect: Callable[[], Any], serves_children: bool = False
) -> None:
    """``serves_children``: forked children use it too, so it stays while there are any."""
    release_with(owner, _queue.append, _Connection(os.getpid(), disconnect, serves_children))


def disconnect_dropped() -> None:
    with contextlib.suppress(IndexError):  # another thread has emptied the queue
        for _ in range(len(_queue)):
            connection = _queue.popleft()
            if connection.pid != os.getpid():
                continue
            if connection.serves_children and multiprocessing.active_children():
                _queue.append(connection)
            else:
                connection.disconnect()
