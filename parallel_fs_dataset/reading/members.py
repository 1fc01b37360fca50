"""Turn rows of a table that has archives into byte ranges of their files.

The table says where each member is, so no process needs a table of contents. Members that are
wanted one after the other, and lie next to each other, share one request.
"""

import bisect
import functools
import hashlib
import zlib
from typing import Any, BinaryIO, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple
from weakref import WeakKeyDictionary

from ..backends.archives import extract
from ..backends.archives.members import Archive, Member, not_as_indexed, root_check
from ..backends.archives.unpacking import SequentialArchives
from ..backends.base import Storage
from ..backends.reader import Contents, Range, Reader, Request, Version
from ..errors import explain
from ..index.table import Table
from ..packed import numbers_in
from ..scanner.portable_tar import BLOCK, CHECKED_BYTES

_GAP = 4096  # bytes for each member that a request may fetch in vain: headers and padding
_LOOK_AHEAD = 8  # members, for one that fills a gap
_LARGE = 1 << 24  # two stretches of this size gain nothing from sharing a request
_ARCHIVES_KEPT = 1 << 14


class Fetch(NamedTuple):
    """One request, which gives the contents of ``files`` consecutive files."""

    reader: Reader
    request: Request
    files: int = 1
    unpack: Optional[Callable[[bytes], Sequence[Contents]]] = None  # None: one file, as it is


class _Place(NamedTuple):
    """Where the ranges of one archive come from."""

    archive: Archive
    reader: Reader
    path: bytes
    version: Optional[Version]
    lead: int  # bytes to fetch before a tar member's contents


# ``read_many`` makes a reader for each call, and all of a table's readers share what is unpacked.
_sequential_archives: "WeakKeyDictionary[Table, Optional[SequentialArchives]]" = WeakKeyDictionary()


def _sequential_archives_of(storage: Storage, table: Table) -> Optional[SequentialArchives]:
    if table not in _sequential_archives:
        every = map(Archive.unpacked, map(table.archive, range(1, table.archive_count + 1)))
        chosen = {number: one for number, one in enumerate(every, 1) if one.unpacked_size}
        outer = storage.container or storage
        _sequential_archives[table] = SequentialArchives(outer, chosen) if chosen else None
    return _sequential_archives[table]


class MemberReader:
    def __init__(self, storage: Storage, table: Table) -> None:
        self.__setstate__((storage, table, _sequential_archives_of(storage, table)))

    def __getstate__(self) -> Tuple[Any, ...]:
        return self._storage, self._table, self._sequential

    def __setstate__(self, state: Tuple[Storage, Table, Optional[SequentialArchives]]) -> None:
        self._storage, self._table, self._sequential = state
        _sequential_archives.setdefault(self._table, self._sequential)
        sections = self._table.sections
        self._sizes, self._offsets = numbers_in(sections["sizes"]), numbers_in(sections["offsets"])
        self._lengths = numbers_in(sections["lengths"]) if "lengths" in sections else None
        self._checks = sections["checks"].cast("I")
        self._places: Dict[int, _Place] = {}

    def _place(self, number: int) -> _Place:
        if len(self._places) >= _ARCHIVES_KEPT:
            self._places = {}
        archive = Archive.unpacked(self._table.archive(number))
        reader, path = (self._storage.container or self._storage).reader, archive.path
        if self._sequential is not None and archive.unpacked_size:
            reader, path = self._sequential, b"%d" % number
        # A copy under another root has its own mtime or ETag, so only its members can be checked.
        version = archive.version if archive.root_check == root_check(self._storage.root) else None
        # An ETag shows every change, which spares fetching the header.
        lead = 0 if version and version.etag else BLOCK
        place = self._places[number] = _Place(archive, reader, path, version, lead)
        return place

    def _place_of(self, row: int) -> Optional[_Place]:
        number = self._table.directory_archives[self._table.directory_of(row)]
        return self._places.get(number) or self._place(number) if number else None

    def _member(self, row: int) -> Member:
        length = self._lengths[row] if self._lengths else 0
        return Member(self._offsets[row], length, self._sizes[row], self._checks[row])

    def plan(self, rows: Sequence[int]) -> List[Fetch]:
        """Return fetches that cover these rows, in order, without touching the storage."""
        table, offsets, sizes, lengths = self._table, self._offsets, self._sizes, self._lengths
        starts, numbers, places = table.starts, table.directory_archives, self._places
        fetches: List[Fetch] = []
        at, count = 0, len(rows)
        while at < count:
            row = rows[at]
            directory = bisect.bisect_right(starts, row) - 1
            number, first, stop = numbers[directory], starts[directory], starts[directory + 1]
            if not number:
                fetches.append(Fetch(self._storage.reader, table.path(row)))
                at += 1
                continue
            place = places.get(number) or self._place(number)
            # Take the longest run of these rows that is dense. Sorting by name may have put the
            # member that fills a gap after those on either side, so look a little further.
            low, high, wanted, ahead = 1 << 62, 0, -_GAP, at
            while True:
                start = offsets[row]
                length = lengths[row] if lengths else 0
                end = start + (length or sizes[row])
                if not length:
                    start -= place.lead if end > start else BLOCK  # a range cannot be empty
                if end - start > _LARGE < wanted:
                    break
                low, high = start if start < low else low, end if end > high else high
                wanted += end - start + _GAP
                ahead += 1
                if high - low <= wanted:
                    taken, offset, size = ahead, low, high - low
                if ahead == count or ahead - taken == _LOOK_AHEAD:
                    break
                previous, row = row, rows[ahead]
                if not first <= row < stop and numbers[table.directory_of(row)] != number:
                    break
                if taken < ahead and not -_LOOK_AHEAD < row - previous < _LOOK_AHEAD:
                    break
            unpack = functools.partial(self._unpack, place, rows[at:taken], offset)
            request = Range(place.path, offset, size, place.version)
            fetches.append(Fetch(place.reader, request, taken - at, unpack))
            at = taken
        return fetches

    def _unpack(self, place: _Place, rows: Sequence[int], base: int, data: bytes) -> List[Contents]:
        offsets, sizes, lengths = self._offsets, self._sizes, self._lengths
        contents: List[Contents] = []
        for row in rows:
            at = offsets[row] - base
            if lengths and lengths[row]:
                try:
                    contents.append(extract.contents(place.archive, data, at, self._member(row)))
                except OSError as error:
                    contents.append(self._named(error, row))
            elif place.lead and self._checks[row] != zlib.crc32(
                data[at - BLOCK : at - BLOCK + CHECKED_BYTES]
            ):
                contents.append(self._named(not_as_indexed(), row))
            else:
                contents.append(data[at : at + sizes[row]])
        return contents

    def _path(self, row: int) -> str:
        return self._storage.path(self._table.path(row))

    def _named(self, error: OSError, row: int) -> OSError:
        return explain(error, self._path(row))

    def open_row(self, row: int) -> BinaryIO:
        found = self._place_of(row)
        if found is None:
            return self._storage.reader.open(self._table.path(row))
        archive, reader, path, version, _ = found

        def read(offset: int, length: int) -> bytes:
            return reader.read(Range(path, offset, length, version)) or b""

        try:
            return extract.open_member(archive, self._member(row), read, self._path(row))
        except OSError as error:
            raise error if error.filename else self._named(error, row) from None

    def version_of(self, row: int) -> Optional[Version]:
        """Return what changes with a member's archive, or None for a file that is in none."""
        place = self._place_of(row)
        if place is None:
            return None
        identity = ascii((place.archive.version, self._offsets[row], self._checks[row])).encode()
        return Version(self._sizes[row], int(hashlib.sha256(identity).hexdigest()[:15], 16))

    def close(self) -> None:
        if self._sequential is not None:
            self._sequential.close()
