"""Decide, in a walker, whether a directory is as an earlier listing saw it.

A stamp is taken before its directory is read, so a change at any later moment shows. It vouches
for the directory's own names and kinds, and no more: each subdirectory has a stamp of its own, and
a directory that held a link to follow or an error gets none, and is always read.
"""

import contextlib
import time
from typing import List, NamedTuple, Optional, Tuple

from ..backends.base import DirectoryStatus, Earlier, Entries, Storage
from ..index.build.reusing import children_of, number_of
from ..index.directory_stamps import NO_STAMP, Stamp, record_at
from ..index.stats import FilteredCounts
from ..index.table import Table
from ..packed import FILE
from ..system.clock import SECOND, now
from ..system.heartbeat import Heartbeat
from .options import Selection

_LONGEST_WAIT = 50_000_000  # nanoseconds, for a stamp to become old enough


class Unchanged(NamedTuple):
    number: int  # in the earlier table
    hidden: int
    left_out: FilteredCounts
    subdirectories: List[bytes]
    file_count: int
    to_stat: Optional[Entries]  # its files, if their sizes are wanted


class Refresher:
    """For one thread."""

    def __init__(
        self,
        storage: Storage,
        selection: Selection,
        previous: Optional[Table],
        heartbeat: Heartbeat,
    ) -> None:
        self._storage = storage
        self._stat = selection.stat
        self._previous = previous
        self._heartbeat = heartbeat
        self._started = now()
        self._next_number = 0
        self._finds_stamps: Optional[bool] = None

    def finds_stamps(self) -> bool:
        """The root decides, so that a storage with none is not asked about every directory."""
        if self._finds_stamps is None:
            self._finds_stamps = True
            with contextlib.suppress(OSError):
                probe = self._probe(b"")
                self._finds_stamps = probe is not None and probe.stamp is not None
        return self._finds_stamps

    @property
    def earlier(self) -> Earlier:
        table = self._previous
        return (
            Earlier()
            if table is None
            else Earlier(*map(table.sections.__getitem__, Earlier._fields))
        )

    def check(self, directory: bytes) -> Tuple[Stamp, Optional[Unchanged]]:
        """Return the stamp for a reading that starts now, and what would spare that reading."""
        try:
            probe = self._probe(directory)
        except OSError:
            return NO_STAMP, None  # reading it will fail too, and report that
        if probe is None or probe.stamp is None or probe.stamp[1] <= 0:
            return NO_STAMP, None
        mtime, ctime = probe.stamp
        stamp = _identity(probe), max(mtime, -1 << 63), ctime
        # A server gives sizes fastest along with the names.
        if not self._stat or probe.margin < _LONGEST_WAIT:
            unchanged = self._recall(directory, stamp)
            if unchanged:
                return stamp, unchanged
        return stamp if self._has_settled(max(mtime, ctime), probe.margin) else NO_STAMP, None

    def _probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        self._heartbeat.start(directory)
        probe = self._storage.probe(directory)
        self._heartbeat.beat()
        return probe

    def _has_settled(self, changed: int, margin: int) -> bool:
        """Waits only for changes up to about the start, so all the waits add up to a moment."""
        wait = changed + margin - now()
        if wait < 0:
            return True
        if max(wait, margin) > _LONGEST_WAIT or changed > self._started + margin:
            return False
        time.sleep(wait / SECOND)
        return changed < now()

    def _recall(self, directory: bytes, stamp: Stamp) -> Optional[Unchanged]:
        table = self._previous
        number = None if table is None else number_of(table, directory, self._next_number)
        if table is None or number is None:
            return None
        self._next_number = number + 1
        record = record_at(table.sections["stamps"], number)
        if record.stamp != stamp:
            return None
        start, stop = table.starts[number : number + 2]
        to_stat = None
        if self._stat:
            names = table.names.between(start, stop).tobytes()
            to_stat = Entries(directory, names, bytes([FILE]) * (stop - start))
        below = []
        for child in children_of(table, directory, number):
            below.append(child)
            self._heartbeat.beat()  # there may be millions
        hidden, files, directories, links = record.counts
        return Unchanged(
            number, hidden, FilteredCounts(files, directories, links), below, stop - start, to_stat
        )


def is_reusable(table: Table, selection: Selection) -> bool:
    """Sizes that came free with the names are renewed only by reading the names."""
    return "stamps" in table.sections and (selection.stat or "sizes" not in table.sections)


def _identity(probe: DirectoryStatus) -> int:
    if probe.lasting_identity is not None:
        return probe.lasting_identity
    import hashlib

    return int.from_bytes(hashlib.sha256(ascii(probe.identity).encode()).digest()[:8], "little")
