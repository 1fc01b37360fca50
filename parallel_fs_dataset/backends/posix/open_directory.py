"""Read and stat one open directory, in the way that its file system answers best.

A network client fetches attributes along with a page of names, or ahead of a thread that stats in
readdir order, and keeps them only briefly or only for that thread. So on such a mount each page
is yielded, to be stat'ed by the same thread, before the next is read.
"""

from __future__ import generator_stop

import itertools
import os
import resource
import time
from typing import Iterator, Optional, Tuple

from ... import scanner
from ...packed import UNKNOWN
from ...system import kernel
from ...system.clock import SECOND
from ..lister import DirectoryHandle, ScanRequest
from .volumes import DAEMON_CACHES_STATS, LOCAL, READDIRPLUS, RENAME_MOVES, TICKS, Volume

Page = Tuple[bytes, bytes, int]  # names, kinds, and the cookie after them

_LOCAL_BATCH = 1 << 16  # entries
_SHORTEST_FULL_PAGE = 16  # Linux 6.2 and later cut the first page of an NFS directory this short


def wants_readdirplus(request: ScanRequest) -> bool:
    """It makes the server stat every entry, which is for nothing if names alone decide."""
    return request.stat or not request.rules.trust_suffixes


class OpenDirectory(DirectoryHandle):
    """Owns the descriptor. ``opened`` is a time from ``clock.now``, no later than its opening."""

    def __init__(self, descriptor: int, volume: Volume, opened: int) -> None:
        self.descriptor = descriptor
        self.traits = volume.traits
        self._opened = opened

    def close(self) -> None:
        """Raise if the entries were incomplete: Lustre reports a lost stripe only here."""
        descriptor, self.descriptor = self.descriptor, -1
        os.close(descriptor)

    def pages(self, request: ScanRequest, first: Optional[Page]) -> Iterator[Page]:
        """Yield every entry, beginning with those that have been read already."""
        size = _LOCAL_BATCH if self.traits & LOCAL else 1
        pages = scanner.pages(self.descriptor, request.heartbeat, size)
        pages = itertools.chain([first] if first else [], pages)
        if self.traits & RENAME_MOVES:
            pages = iter(list(pages))
            if self._has_changed():
                from .renames import read_while_changing

                pages = read_while_changing(self.descriptor, request.heartbeat)
        for page in pages:
            yield page
            if self.traits & READDIRPLUS and wants_readdirplus(request):
                self._keep_readdirplus(*page[:2])

    def _has_changed(self) -> bool:
        changed = kernel.fstat(self.descriptor).st_ctime_ns
        return self._opened - TICKS <= changed <= (time.time() + 1) * SECOND

    def _keep_readdirplus(self, names: bytes, kinds: bytes) -> None:
        if len(kinds) >= _SHORTEST_FULL_PAGE and kinds[-1] != UNKNOWN:
            scanner.keep_readdirplus(self.descriptor, names[names.rfind(0, 0, -1) + 1 : -1])

    def stat(
        self, names: bytes, kinds: bytes, room: int, request: ScanRequest
    ) -> Tuple[bytes, bytes, bytes, bytes]:
        """Call ``scanner.stat_entries``, and note whether the client had the answers at hand."""
        arguments = names, kinds, request.follow_symlinks, room, request.heartbeat.memory
        if self.traits & LOCAL:
            return scanner.stat_entries(self.descriptor, *arguments)
        # Each round trip blocks the thread once. Unlike a time, that count ignores the CPUs' load.
        before = _times_blocked()
        columns = scanner.stat_entries(self.descriptor, *arguments)
        few_round_trips = 2 * (_times_blocked() - before) < len(kinds)
        self.prefetches_stats = few_round_trips or bool(self.traits & DAEMON_CACHES_STATS)
        return columns


def _times_blocked() -> int:
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
