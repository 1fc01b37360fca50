"""What a cache notes of each directory, so that an unchanged one need not be read again.

A table's ``stamps`` section holds one record for each directory. ``struct record`` in scanner.h is
the same layout.
"""

import struct
from typing import Iterable, NamedTuple, Tuple

from ..system.shared_memory import Bytes

RECORD = struct.Struct("<Qqq4I")
_MOST = (1 << 32) - 1

Stamp = Tuple[int, int, int]  # identity, mtime, ctime; valid only if the ctime is above 0
NO_STAMP: Stamp = (0, 0, 0)
READ_AGAIN: Stamp = (0, 0, -1)  # overrules the stamp of any other part of the directory


class Record(NamedTuple):
    stamp: Stamp = NO_STAMP
    # Entries that were left out: hidden ones, files, directories and links.
    counts: Tuple[int, ...] = (0, 0, 0, 0)

    def packed(self) -> bytes:
        return RECORD.pack(*self.stamp, *(min(count, _MOST) for count in self.counts))


def record_at(records: Bytes, number: int) -> Record:
    identity, mtime, ctime, *counts = RECORD.unpack_from(records, RECORD.size * number)
    return Record((identity, mtime, ctime), tuple(counts))


def joined(parts: Iterable[bytes]) -> bytes:
    """Merge the records of a directory's parts, of which only the first has a stamp."""
    records = [record_at(part, 0) for part in parts if part]
    if not records:
        return b""
    stamps = [record.stamp for record in records]
    stamp = max(stamps, key=lambda stamp: stamp[2])
    if READ_AGAIN in stamps or len({identity for identity, _, _ in stamps} - {0}) > 1:
        stamp = READ_AGAIN
    return Record(stamp, tuple(map(sum, zip(*(record.counts for record in records))))).packed()
