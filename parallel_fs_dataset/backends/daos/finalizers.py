"""Release DAOS handles that are no longer used, only in the process that opened them.

A garbage collection can run in any thread at any time, and disconnecting blocks while the servers
are down. So a dropped connection is only queued, and is closed at the next call that waits
for the servers anyway. Nothing is done at exit: the agent closes what is left.
"""

import collections
import contextlib
import multiprocessing
import os
import weakref
from typing import Any, Callable, Deque, Tuple

# Each is a process, its function that disconnects, and whether its children use the connection.
_queue: Deque[Tuple[int, Callable[[], Any], bool]] = collections.deque()


def release_with(owner: object, release: Callable[..., Any], *arguments: Any) -> None:
    """Release a handle when its owner is collected. The release must not contact a server."""
    weakref.finalize(owner, _if_in_process, os.getpid(), release, *arguments).atexit = False


def _if_in_process(pid: int, release: Callable[..., Any], *arguments: Any) -> None:
    if pid == os.getpid():
        release(*arguments)


def disconnect_after(
    owner: object, disconnect: Callable[[], Any], serves_children: bool = False
) -> None:
    """With ``serves_children``, the connection stays open while any forked child lives."""
    release_with(owner, _queue.append, (os.getpid(), disconnect, serves_children))


def disconnect_dropped() -> None:
    with contextlib.suppress(IndexError):  # another thread has emptied the queue
        for _ in range(len(_queue)):
            pid, disconnect, serves_children = connection = _queue.popleft()
            if pid == os.getpid() and serves_children and multiprocessing.active_children():
                _queue.append(connection)
            elif pid == os.getpid():
                disconnect()
