"""The loops that touch every name: in C where it was compiled, and otherwise in Python.

``portable`` documents each function. The two give identical results; ``PFSD_PURE_PYTHON=1``
chooses the Python one. ``fast_walk`` is a short cut that only C has.
"""

from __future__ import generator_stop

import os
from typing import TYPE_CHECKING, Any, Callable, Iterator, Optional, Tuple

from ..system.heartbeat import Heartbeat

if TYPE_CHECKING or os.environ.get("PFSD_PURE_PYTHON", "0") not in ("", "0"):
    from . import portable as _active
else:
    try:
        from . import _native as _active
    except ImportError:
        from . import portable as _active

NAME = "C" if hasattr(_active, "fast_walk") else "pure Python"

checksum = _active.checksum
gather = _active.gather
handle_hash = _active.handle_hash
keep_readdirplus = _active.keep_readdirplus
status = _active.status
stat_entries = _active.stat_entries
marks = _active.marks
merge = _active.merge
paths = _active.paths
read_entries = _active.read_entries
scan_tar = _active.scan_tar
screen = _active.screen
sort = _active.sort
take = _active.take
fast_walk: Optional[Callable[..., Tuple[Any, ...]]] = getattr(_active, "fast_walk", None)
# For the functions of reads_module.c, whose twin is ``backends.posix.reader``.
native: Any = _active if NAME == "C" else None


def pages(descriptor: int, heartbeat: Heartbeat, size: int) -> Iterator[Tuple[bytes, bytes, int]]:
    """Yield names, kinds and the cookie after them: one page, then about ``size`` at a time."""
    if NAME != "C" and not _active.can_read_raw():
        yield from _active.scandir_pages(descriptor, heartbeat, size)
        return
    wanted = 1
    while True:
        names, kinds, cookie = read_entries(descriptor, wanted, -1, heartbeat.memory)
        if kinds:
            yield names, kinds, cookie
        if len(kinds) < wanted:
            return
        wanted = size
