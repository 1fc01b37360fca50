"""List a zip's members from its central directory, as PKWARE's APPNOTE.TXT lays it out.

``zipfile`` is not used. Merely opening a large zip with it takes half as long as a listing. It
keeps an object for each member, and takes the last inner zip of a cut file for the file itself.
"""

import errno
import functools
import operator
import re
import stat
import struct
import time
from array import array
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, cast

from ...errors import system_error
from ...packed import DIRECTORY, FILE, LINK, pack
from ...scanner.portable_tar import LARGEST_SIZE, LONGEST_PATH
from ...system.signatures import HEAD_SIZE
from .extract import LOCAL_HEADER, LOCAL_MAGIC, check_method, zip_contents
from .limits import past_limit
from .members import ZIP, Member, Members, damaged, starts_wrongly, unsupported
from .source import Source
from .zip_names import ZipNames

_END = struct.Struct("<4s4H2IH")
_LOCATOR64 = struct.Struct("<4sIQI")
_END64 = struct.Struct("<4s12x2I4Q")
_ENTRY = struct.Struct("<IxB2x2H4I3H4x2I")
_END_MAGIC, _LOCATOR64_MAGIC, _END64_MAGIC = b"PK\5\6", b"PK\6\7", b"PK\6\6"
_ENTRY_MAGIC = 0x02014B50
_LONGEST_FIELD = 0xFFFF  # a name, an extra field or a comment
_LONGEST_ENTRY = _ENTRY.size + 3 * _LONGEST_FIELD
_IN_ZIP64 = 0xFFFFFFFF
_ZIP64_FIELD, _UNICODE_FIELD = 0x0001, 0x7075
_UNICODE_TAG = _UNICODE_FIELD.to_bytes(2, "little")
_ENCRYPTED = 1
_MADE_ON_UNIX = 3
_WINDOW = 1 << 21
_NOT_PLAIN = re.compile(rb"[\0\\\x80-\xff]").search


class _Directory(NamedTuple):
    start: int
    size: int
    entries: int
    base: int  # where the offsets in it count from


def _find_directory(source: Source) -> _Directory:
    """An end record counts only if its directory is right before it, and describes this file."""
    head = source.read(source.start, HEAD_SIZE)
    starts_with_member = head.startswith(LOCAL_MAGIC)
    reach = _END64.size + _LOCATOR64.size + _END.size + _LONGEST_FIELD
    tail_at = max(source.start, source.end - reach)
    tail = source.read(tail_at, reach)
    fault = damaged(ZIP, "it has no directory at its end, so it is cut short")
    if not starts_with_member and tail:
        fault = starts_wrongly(ZIP, "it has no directory at its end, and starts with", head)
    at = len(tail) - _END.size + 1
    while at > 0:
        at = tail.rfind(_END_MAGIC, 0, at + 3)
        if at < 0:
            break
        _, disk, first_disk, _, entries, size, offset, _ = _END.unpack_from(tail, at)
        end, locator = at, at - _LOCATOR64.size
        if locator >= _END64.size and tail.startswith(_LOCATOR64_MAGIC, locator):
            end = locator - _END64.size
            if not tail.startswith(_END64_MAGIC, end):
                continue
            _, disk, first_disk, _, entries, size, offset = _END64.unpack_from(tail, end)
        base = tail_at + end - size - offset
        if disk or first_disk:
            if not starts_with_member:
                fault = unsupported(
                    "it is the last part of a split zip",
                    "join the parts with zip -s 0 SPLIT.zip --out WHOLE.zip",
                )
        elif base == source.start or (base > source.start and not starts_with_member):
            return _Directory(base + offset, size, entries, base)
        elif base > source.start and (base - source.start) % (1 << 32) == 0:
            fault = unsupported("it is over 4 GiB, and was written without Zip64")
        elif base > source.start:
            fault = damaged(ZIP, "it ends with another zip, so it is cut short, or two were joined")
        else:
            fault = damaged(ZIP, "bytes are missing before its directory")
    raise fault


def _extra_field(extra: bytes, wanted: int) -> bytes:
    at = 0
    while at + 4 <= len(extra):
        tag, size = struct.unpack_from("<2H", extra, at)
        if tag == wanted:
            return extra[at + 4 : at + 4 + size]
        at += 4 + size
    return b""


def _widened(numbers: Sequence[int], extra: bytes) -> List[int]:
    """Take the numbers that did not fit in 32 bits from the Zip64 field."""
    if _IN_ZIP64 not in numbers:
        return list(numbers)
    field, wide = _extra_field(extra, _ZIP64_FIELD), []
    for number in numbers:
        if number == _IN_ZIP64 and len(field) >= 8:
            number, field = int.from_bytes(field[:8], "little"), field[8:]
        if number >= LARGEST_SIZE:
            raise damaged(ZIP, "impossible size in its directory")
        wide.append(number)
    return wide


@functools.lru_cache(maxsize=4096)
def _local_time(stamp: int) -> int:
    """A zip keeps the wall clock, as DOS did: the date in the high half, the time in the low."""
    date = (1980 + (stamp >> 25), stamp >> 21 & 15, stamp >> 16 & 31)
    clock = (stamp >> 11 & 31, stamp >> 5 & 63, 2 * (stamp & 31))
    return int(time.mktime(cast(Any, (*date, *clock, 0, 0, -1)))) * 10**9


@functools.lru_cache(maxsize=64)
def _why_unreadable(method: int, encrypted: int) -> Optional[OSError]:
    try:
        if encrypted:
            raise unsupported("it is encrypted")
        check_method(method)
    except OSError as error:
        return error.with_traceback(None)
    return None


class _Columns:
    """The entries of a directory, gathered a window at a time, and checked a column at a time."""

    def __init__(self, encoding: Optional[str]) -> None:
        self.names = ZipNames(encoding)
        self.paths, self.kinds = bytearray(), bytearray()
        self.stamps, self.checks = array("I"), array("I")
        self.sizes, self.stored_sizes, self.offsets = array("q"), array("q"), array("q")
        self.unreadable: Dict[int, OSError] = {}

    def add(self, window: bytes) -> int:
        """Take the entries that start in the first _WINDOW bytes. Return where the next starts."""
        entries, names, extras = [], [], []
        parse, fixed = _ENTRY.unpack_from, _ENTRY.size
        at, stop = 0, min(_WINDOW, len(window) - fixed + 1)
        while at < stop:
            entry = parse(window, at)
            extra_at = at + fixed + entry[8]
            entries.append(entry)
            names.append(window[at + fixed : extra_at])
            at = extra_at + entry[9]
            extras.append(window[extra_at:at])
            at += entry[10]
        if entries:
            self._add_entries(list(zip(*entries)), names, extras)
        return at

    def _add_entries(self, fields: List[Any], names: List[bytes], extras: List[bytes]) -> None:
        magics, systems, flags, methods, stamps, checks, stored, sizes, name_sizes = fields[:9]
        attributes, offsets = fields[11:]
        if magics.count(_ENTRY_MAGIC) != len(magics):
            raise damaged(ZIP, "impossible entry in its directory")
        if max(name_sizes) > LONGEST_PATH:
            raise past_limit(f"a member's path is past the limit of {LONGEST_PATH:,} bytes")
        if any(_IN_ZIP64 in column for column in (sizes, stored, offsets)):
            sizes, stored, offsets = zip(*map(_widened, zip(sizes, stored, offsets), extras))
        if _NOT_PLAIN(b"".join(names)) or _UNICODE_TAG in b"".join(extras):
            for at, (name, extra) in enumerate(zip(names, extras)):
                if _UNICODE_TAG in extra or _NOT_PLAIN(name):
                    field = _extra_field(extra, _UNICODE_FIELD)
                    names[at] = self.names.decode(name, flags[at], systems[at], field)
        if any(_why_unreadable(how, flag & _ENCRYPTED) for how, flag in set(zip(methods, flags))):
            for row, (how, flag) in enumerate(zip(methods, flags), len(self.kinds)):
                error = _why_unreadable(how, flag & _ENCRYPTED)
                if error is not None:
                    self.unreadable[row] = error
        paths = pack(names)
        if b"/\0" in paths or any(stat.S_ISLNK(each >> 16) for each in set(attributes)):
            self.kinds += bytes(map(_kind, names, systems, attributes))
        else:
            self.kinds += bytes([FILE]) * len(names)
        self.paths += paths
        self.stamps += array("I", stamps)
        self.checks += array("I", checks)
        self.sizes += array("q", sizes)
        self.stored_sizes += array("q", stored)
        self.offsets += array("q", offsets)


def _kind(name: bytes, system: int, attributes: int) -> int:
    if name[-1:] == b"/":
        return DIRECTORY
    return LINK if system == _MADE_ON_UNIX and stat.S_ISLNK(attributes >> 16) else FILE


def zip_members(source: Source, encoding: Optional[str]) -> Members:
    directory, found = _find_directory(source), _Columns(encoding)
    position, end, base = directory.start, directory.start + directory.size, directory.base
    while position < end:
        window = source.read(position, min(_WINDOW + _LONGEST_ENTRY, end - position))
        position += found.add(window) or end
    kinds, sizes, stored_sizes, checks = found.kinds, found.sizes, found.stored_sizes, found.checks
    offsets = array("q", map(base.__add__, found.offsets)) if base else found.offsets
    unreadable = found.unreadable
    # Programs that know no Zip64 let the count wrap round.
    if position != end or (len(kinds) - directory.entries) % 0x10000:
        raise damaged(ZIP, "its directory does not hold the entries that it should")
    lengths = _lengths(offsets, stored_sizes, directory.start)

    def target(row: int) -> bytes:
        if row in unreadable or max(sizes[row], stored_sizes[row]) > 2 * LONGEST_PATH:
            raise unreadable.get(row) or system_error(errno.ENAMETOOLONG)
        member = Member(offsets[row], lengths[row], sizes[row], checks[row])
        return zip_contents(source.read(member.offset, member.length), 0, member)

    warnings = found.names.warnings()
    if base != source.start:
        warnings.append(f"the {base - source.start:,} bytes before the zip in it were passed over")
    mtimes = array("q", map(_local_time, found.stamps))
    columns = (column.tobytes() for column in (sizes, mtimes, offsets, lengths, checks))
    return Members(bytes(found.paths), bytes(kinds), *columns, target, unreadable, warnings)  # type: ignore


def _lengths(offsets: "array[int]", stored_sizes: "array[int]", end: int) -> "array[int]":
    """Return how many bytes to fetch for each member: up to the start of the next.

    The directory does not give the size of a member's own header. Members that overlap are refused,
    as unzip refuses them: that is how a small zip is made to unpack without end.
    """
    following = offsets[1:] + array("q", [end])
    if not all(map(operator.lt, offsets, following)):
        order = sorted(range(len(offsets)), key=offsets.__getitem__)
        for row in reversed(order):
            following[row], end = end, offsets[row]
    lengths = array("q", map(operator.sub, following, offsets))
    spare = array("q", map(operator.sub, lengths, stored_sizes))
    if min(spare, default=LOCAL_HEADER.size) < LOCAL_HEADER.size:
        raise damaged(ZIP, "its members overlap")
    longest_header = LOCAL_HEADER.size + 2 * _LONGEST_FIELD
    if max(spare, default=0) <= longest_header:
        return lengths
    return array("q", map(min, lengths, (size + longest_header for size in stored_sizes)))
