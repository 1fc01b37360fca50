"""Read a local directory in which files are being replaced by rename.

On Btrfs and tmpfs such a file moves to another place in the directory, so a reader can miss it or
see it twice. Reading again is no cure while the writer goes on. But the kernel queues an inotify
event before it unlocks the directory, so the entries and the events together miss no name.
"""

from __future__ import generator_stop

import contextlib
import errno
import os
import struct
from typing import Dict, Iterator, Optional, Tuple

from ... import scanner
from ...errors import Message
from ...packed import UNKNOWN, pack, unpack
from ...system.heartbeat import Heartbeat

_EVENT = struct.Struct("=4xI4xI")  # struct inotify_event: its mask, and the length of its name
_MOVED_TO, _OVERFLOW = 0x80, 0x4000


def read_while_changing(
    descriptor: int, heartbeat: Heartbeat
) -> Iterator[Tuple[bytes, bytes, int]]:
    """Read the directory anew, and yield it as one page in which each name stands once."""
    found: Dict[bytes, int] = {}
    with contextlib.ExitStack() as cleanup:
        events = _watch(descriptor, cleanup)
        # Btrfs shows no entry that is newer than the descriptor.
        again = os.open(".", os.O_RDONLY, dir_fd=descriptor)
        cleanup.callback(os.close, again)
        for names, kinds, _ in scanner.pages(again, heartbeat, 1):
            found.update(zip(unpack(names), kinds))
            found.update((name, UNKNOWN) for name in _renamed(events))
        found.update((name, UNKNOWN) for name in _renamed(events))
    yield pack(found), bytes(found.values()), 0


def _watch(descriptor: int, cleanup: contextlib.ExitStack) -> Optional[int]:
    """Return the descriptor of the events, or None at the user's limit on inotify instances."""
    import ctypes

    libc = ctypes.CDLL(None)
    events: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if events < 0:
        return None
    cleanup.callback(os.close, events)
    libc.inotify_add_watch(events, b"/proc/self/fd/%d" % descriptor, _MOVED_TO)
    return events


def _renamed(events: Optional[int]) -> Iterator[bytes]:
    """Yield the new names in all events so far. One read holds as many as the queue does."""
    raw, at = b"", 0
    if events is not None:
        with contextlib.suppress(BlockingIOError):
            raw = os.read(events, 1 << 23)
    while at < len(raw):
        mask, length = _EVENT.unpack_from(raw, at)
        at += _EVENT.size + length
        if mask & _OVERFLOW:
            cause = Message("its files are renamed faster than it can be read", "list it later")
            raise OSError(errno.EAGAIN, cause)
        if mask & _MOVED_TO:
            yield raw[at - length : at].rstrip(b"\0")
