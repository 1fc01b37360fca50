"""Decide, in a walker, whether a directory is as the previous listing saw it.

A stamp is taken before its directory is read, so any later change alters it. It covers only the
directory's own names and kinds; each subdirectory has its own stamp. A directory that held a
followed link or an error gets no stamp, and is always read.
"""

import time
from typing import List, NamedTuple, Optional, Set, Tuple

from ..backends.lister import DirectoryStatus, Entries, Lister
from ..backends.posix.lister import PreviousSections
from ..index.build.block import BlockMaker
from ..index.build.reusing import children_of, number_of
from ..index.directory_stamps import NO_STAMP, READ_AGAIN, Record, Stamp, record_at
from ..index.stats import FilteredCounts
from ..index.table import Table
from ..packed import FILE, Files, pack_numbers
from ..packed.keys import SLASH_FIRST, rank_keys
from ..system.clock import SECOND, now
from ..system.heartbeat import Heartbeat
from ..system.per_process import PerProcess
from .options import Selection

_LONGEST_WAIT = 50_000_000  # nanoseconds, for a stamp to become old enough


class Unchanged(NamedTuple):
    number: int  # in the previous table
    hidden: int
    left_out: FilteredCounts
    subdirectories: List[bytes]
    file_count: int
    to_stat: Optional[Entries]  # its files, if their sizes are wanted


class Refresher:
    """All that one walker thread does for a cache. Without a cache, its calls do nothing."""

    def __init__(
        self,
        lister: Lister,
        selection: Selection,
        previous: Optional[Table],
        heartbeat: Heartbeat,
        stamping: Optional[PerProcess[bool]],
    ) -> None:
        self._lister = lister
        self._stat = selection.stat
        self._previous = previous
        self._heartbeat = heartbeat
        self._started = now()
        self._next_number = 0
        self._stamping = stamping

    @property
    def is_active(self) -> bool:
        """The root decides, so that a storage with no stamps is not asked about every directory."""
        return self._stamping is not None and self._stamping.get(self._root_has_a_stamp)

    def _root_has_a_stamp(self) -> bool:
        try:
            probe = self._probe(b"")
        except OSError:
            return True  # reading it will fail too, and report that
        return probe is not None and probe.stamp is not None

    def sections(self) -> Optional[PreviousSections]:
        """Return what the fast walk needs to do this object's work in C."""
        if not self.is_active:
            return None
        sections = {} if self._previous is None else self._previous.sections
        return PreviousSections(*(sections.get(name, b"") for name in PreviousSections._fields))

    def record(self, stamp: Stamp, hidden: int, left_out: FilteredCounts) -> bytes:
        """Return what the next listing needs to know of a directory that has just been read."""
        return Record(stamp, (hidden, *left_out[:3])).packed() if self.is_active else b""

    def note_failure(self, path: bytes, blocks: BlockMaker) -> None:
        if self.is_active and path.endswith(b"/"):
            # The index will lack this directory, so only reading its parent can find it again.
            parent = path[: path.rfind(b"/", 0, -1) + 1]
            blocks.add(parent, Files(b""), Record(READ_AGAIN).packed())

    def check(self, directory: bytes) -> Tuple[Stamp, Optional[Unchanged]]:
        """Return the stamp for a scan that starts now, and the previous scan if it still holds."""
        try:
            probe = self._probe(directory) if self.is_active else None
        except OSError:
            return NO_STAMP, None  # reading it will fail too, and report that
        if probe is None or probe.stamp is None or probe.stamp[1] <= 0:
            return NO_STAMP, None
        mtime, ctime = probe.stamp
        stamp = _identity(probe), max(mtime, -1 << 63), ctime
        # A server gives sizes fastest along with the names.
        if not self._stat or probe.margin < _LONGEST_WAIT:
            unchanged = self._find_unchanged(directory, stamp)
            if unchanged:
                return stamp, unchanged
        return stamp if self._has_settled(max(mtime, ctime), probe.margin) else NO_STAMP, None

    def _probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        self._heartbeat.start(directory)
        probe = self._lister.probe(directory)
        self._heartbeat.beat()
        return probe

    def _has_settled(self, changed: int, margin: int) -> bool:
        """Wait for a recent stamp to age. Changes made since the listing began are not awaited."""
        wait = changed + margin - now()
        if wait < 0:
            return True
        if max(wait, margin) > _LONGEST_WAIT or changed > self._started + margin:
            return False
        time.sleep(wait / SECOND)
        return changed < now()

    def _find_unchanged(self, directory: bytes, stamp: Stamp) -> Optional[Unchanged]:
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


def checked(stamp: Stamp, identities: Set[int]) -> Stamp:
    """Return the stamp to record, given the directories that a scan's path led to.

    If the root or a parent was swapped meanwhile, they are not the one that was stamped. A part has
    no stamp, and records only its identity, to be compared when the parts are joined.
    """
    seen = identities | {stamp[0]} - {0}
    return READ_AGAIN if len(seen) > 1 else (max(seen, default=0), stamp[1], stamp[2])


def is_reusable(table: Table, selection: Selection) -> bool:
    """Sizes that came with the names, without ``stat``, are renewed only by a full listing."""
    if "stamps" not in table.sections or ("sizes" in table.sections and not selection.stat):
        return False
    # A refresh by the first release could save folders out of order, and reuse would keep them so.
    ranks = rank_keys(table.sections["directories"].tobytes().translate(SLASH_FIRST))
    return ranks == pack_numbers(range(len(table.directories)))


def _identity(probe: DirectoryStatus) -> int:
    if probe.lasting_identity is not None:
        return probe.lasting_identity
    import hashlib

    return int.from_bytes(hashlib.sha256(ascii(probe.identity).encode()).digest()[:8], "little")
