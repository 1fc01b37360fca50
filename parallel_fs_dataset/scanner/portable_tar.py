"""Read a tar's headers in Python: v7, ustar, GNU and pax. tar.c gives identical results.

An entry is a member's header with the extended headers before it. Entries are taken whole or not
at all, so a scan can stop after any of them, and go on from another window of the file. Where GNU
tar and ``tarfile`` disagree, this follows GNU tar.
"""

import os
import re
import struct
import zlib
from array import array
from typing import Any, Dict, List, Optional, Tuple

from ..system.shared_memory import Bytes

BLOCK = 512
CHECKED_BYTES = 156  # of a header: the name, mode, owner, size, mtime and checksum
LONGEST_PATH = 4096
LONGEST_EXTENSION = 4 << 20  # all that stands before one member's contents
LARGEST_SIZE = 1 << 60

# Why a scan stopped. scanner.h has the same values.
MORE, END, CUT_SHORT, BAD_CHECKSUM, BAD_HEADER, TOO_LONG, UNSUPPORTED = range(7)

_SECOND = 10**9
_LATEST_SECOND = (1 << 63) // _SECOND - 1
_HEADER = struct.Struct("100s24x12s12s8sc100s6s82x155s")
_OCTAL = re.compile(rb" *([0-7]*) *(?:\0|\Z)")
_PAX_LENGTH = re.compile(rb"(\d{1,18}) ")
_PAX_TIME = re.compile(rb"(-?)(\d{1,18})(?:\.(\d{0,18}))?")
_PAX_SIZES = {b"size": "size", b"GNU.sparse.size": "sparse", b"GNU.sparse.realsize": "sparse"}
_PAX_TEXTS = {b"path": "path", b"linkpath": "target", b"GNU.sparse.name": "sparse_path"}
# A type that is not here is a file's. D is a directory in an incremental backup, and V a label.
_KINDS = dict(zip(b"125D346V", b"Llddoooo"))
_FILE, _DIRECTORY = b"fd"


class _Stop(Exception):
    """Ends the scan with a status."""


def header_check(header: Bytes) -> int:
    """Return the number by which a read knows that it has found the header that was listed."""
    return zlib.crc32(header[:CHECKED_BYTES])


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _padded(size: int) -> int:
    return size + -size % BLOCK


def _number(field: bytes, status: int = BAD_HEADER) -> int:
    """Read octal digits, or the base 256 that GNU tar writes where they would not fit."""
    if field[0] in (0x80, 0xFF):
        sign = b"\xff" if field[0] == 0xFF else b"\0"
        number = int.from_bytes(sign + field[1:], "big", signed=True)
        if not -LARGEST_SIZE <= number < LARGEST_SIZE:
            raise _Stop(status)
        return number
    match = _OCTAL.match(field)
    if not match:
        raise _Stop(status)
    return int(match[1] or b"0", 8)


def _size(field: bytes) -> int:
    size = _number(field)
    if size < 0:
        raise _Stop(BAD_HEADER)
    return size


def _nanoseconds(seconds: int) -> int:
    return _SECOND * max(-_LATEST_SECOND, min(seconds, _LATEST_SECOND))


def _verify(header: bytes) -> None:
    """Some old programs summed a header's bytes as signed."""
    summed = header[:148] + b" " * 8 + header[156:]
    stated = _number(header[148:156], BAD_CHECKSUM)
    if stated != sum(summed) and stated != sum(array("b", summed)):
        raise _Stop(BAD_CHECKSUM)


def _parse_pax(data: bytes, said: Dict[str, Any]) -> None:
    """Each record is "LENGTH KEY=VALUE" and a newline, where the length counts the whole record."""
    at = 0
    while at < len(data) and data[at]:
        length = _PAX_LENGTH.match(data, at)
        if not length or not length.end() < at + int(length[1]) <= len(data):
            raise _Stop(BAD_HEADER)
        at += int(length[1])
        key, equals, value = data[length.end() : at - 1].partition(b"=")
        if not equals or data[at - 1 : at] != b"\n":
            raise _Stop(BAD_HEADER)
        if key in _PAX_SIZES:
            if not value.isdigit() or len(value) > 18:
                raise _Stop(BAD_HEADER)
            said[_PAX_SIZES[key]] = int(value)
        elif key in _PAX_TEXTS:
            said[_PAX_TEXTS[key]] = _text(value)
        elif key == b"mtime":
            time = _PAX_TIME.fullmatch(value)
            if time:
                whole = _nanoseconds(int(time[2])) + int((time[3] or b"")[:9].ljust(9, b"0"))
                said["mtime"] = -whole if time[1] else whole


class _Scan:
    def __init__(
        self, descriptor: int, window: Bytes, base: int, position: int, end: int, beats: memoryview
    ) -> None:
        self._descriptor = descriptor
        self._window = window
        self._base = base
        self._end = end
        self._beats = beats[:8].cast("q")
        self.position = position
        self.wanted = 0
        self.paths, self.kinds, self.targets = bytearray(), bytearray(), bytearray()
        self.numbers: List[array[int]] = [array(code) for code in "qqqqI"]

    def _fetch(self, at: int, size: int) -> bytes:
        if at + size > self._end:
            raise _Stop(CUT_SHORT)
        if not self._base <= at <= self._base + len(self._window) - size:
            self.wanted = at + size
            if self._descriptor < 0:
                raise _Stop(MORE)
            window = b""
            while len(window) < size:
                more = os.pread(self._descriptor, size - len(window), at + len(window))
                if not more:
                    raise _Stop(CUT_SHORT)
                window += more
            self._beats[0] += 1
            self._base, self._window = at, window
        return bytes(self._window[at - self._base : at - self._base + size])

    def _read_headers(self, said: Dict[str, Any]) -> Tuple[Optional[bytes], int]:
        """Return the member's own header, or None after a global one, and the position after it."""
        at = self.position
        while True:
            header = self._fetch(at, BLOCK)
            if not header.strip(b"\0"):
                raise _Stop(END if at == self.position else BAD_HEADER)
            _verify(header)
            size, flag = _size(header[124:136]), header[156:157]
            at += BLOCK
            if flag not in b"LKxXg":
                return header, at
            if at + size - self.position > LONGEST_EXTENSION:
                raise _Stop(TOO_LONG)
            # A header must follow, so one call reads both.
            data = self._fetch(at, _padded(size) + BLOCK)[:size]
            at += _padded(size)
            if flag in b"LK":
                said["path" if flag == b"L" else "target"] = _text(data)
            else:
                _parse_pax(data, said)
            if flag == b"g":
                # One path or size for all members would make no sense. A time is passed over.
                if any(value != b"" for key, value in said.items() if key != "mtime"):
                    raise _Stop(UNSUPPORTED)
                return None, at

    def _skip_sparse_map(self, header: bytes, at: int) -> int:
        goes_on = header[482]
        while goes_on:
            if at - self.position > LONGEST_EXTENSION:
                raise _Stop(TOO_LONG)
            goes_on = self._fetch(at, BLOCK)[504]
            at += BLOCK
        return at

    def read_entry(self) -> None:
        said: Dict[str, Any] = {}
        header, at = self._read_headers(said)
        if header is None:
            self.position = at
            return
        name, size, seconds, _, flag, target, magic, prefix = _HEADER.unpack_from(header)
        if flag == b"M":  # the rest of a file that began in another volume
            raise _Stop(UNSUPPORTED)
        mtime = said.get("mtime", _nanoseconds(_number(seconds)))
        if flag == b"S":
            said["sparse"] = _size(header[483:495])
            at = self._skip_sparse_map(header, at)
        size = 0 if flag in b"123456" else said.get("size", _number(size))
        following = at + _padded(size)
        if following > self._end:
            raise _Stop(CUT_SHORT)

        folder = _text(prefix) + b"/" if magic == b"ustar\0" and prefix[0] else b""
        path = said.get("sparse_path") or said.get("path") or folder + _text(name)
        target = said.get("target") or _text(target)
        if max(len(path), len(target)) > LONGEST_PATH:
            raise _Stop(TOO_LONG)
        kind = _KINDS.get(flag[0], _DIRECTORY if path.endswith(b"/") else _FILE)
        row = size, mtime, at, 0
        if "sparse" in said and kind == _FILE:
            row = said["sparse"], mtime, self.position, following - self.position
        self.paths += path + b"\0"
        self.kinds.append(kind)
        for column, number in zip(self.numbers, (*row, header_check(header))):
            column.append(number)
        if flag in b"12":
            self.targets += target + b"\0"
        self.position = following


def scan_tar(
    descriptor: int, window: Bytes, base: int, position: int, end: int, heartbeat: memoryview
) -> Tuple[Tuple[bytes, ...], int, int, int]:
    """Read entries from ``position`` until the end marker, a fault or the end of the window.

    ``window`` holds the file's bytes from ``base``. What it lacks is read from the descriptor,
    headers only, unless that is -1. Nothing is read past ``end``.

    Return the members' columns, the status, the position of the first entry that was not taken,
    and, for MORE, how far the next window must reach. The columns are paths, kinds, sizes, mtimes,
    offsets, lengths, checks (uint32), and the packed targets of the members that are links. An
    offset is that of the contents, and the length is 0. For a sparse file the two cover the entry.
    """
    scan = _Scan(descriptor, window, base, position, end, heartbeat)
    try:
        while True:
            scan.read_entry()
    except _Stop as stop:
        columns = (scan.paths, scan.kinds, *scan.numbers, scan.targets)
        return tuple(map(bytes, columns)), stop.args[0], scan.position, scan.wanted
