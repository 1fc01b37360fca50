"""The scanner in Python, for machines with no compiler. ``forms`` describes the packed forms."""

from __future__ import generator_stop

import errno
import functools
import itertools
import os
import re
import stat
import struct
from typing import Any, Iterator, List, Sequence, Tuple

from ..system import kernel
from ..system.heartbeat import Heartbeat
from ..system.shared_memory import Bytes
from .forms import (
    BROKEN_LINK,
    DIRECTORY,
    FAILED,
    FILE,
    GONE,
    HIDDEN,
    LINK,
    LINKED_DIRECTORY,
    OTHER,
    REJECTED,
    UNKNOWN,
    Files,
    NameRules,
    numbers_in,
    pack,
    pack_numbers,
    unpack,
)
from .portable_status import clamped
from .portable_status import handle_hash as handle_hash
from .portable_status import keep_readdirplus as keep_readdirplus
from .portable_status import status as status

Columns = Tuple[bytes, bytes, bytes]  # names, sizes, mtimes

DOTS = (b".", b"..")
_PAGE_SIZE = 1 << 15
_DIRENT = struct.Struct("=8xqHB")  # struct dirent64, up to the name
_KIND_OF_FORMAT = {0: UNKNOWN, stat.S_IFREG: FILE, stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: LINK}
_KIND_OF_D_TYPE = [_KIND_OF_FORMAT.get(d_type << 12, OTHER) for d_type in range(256)]


def _beat(heartbeat: memoryview) -> None:
    heartbeat[:8].cast("q")[0] += 1


@functools.lru_cache(maxsize=None)
def _getdirentries() -> Any:
    # os.scandir hides an unknown type behind a stat. EL8's glibc has no getdents64 wrapper.
    try:
        import ctypes

        function = ctypes.CDLL(None, use_errno=True).getdirentries64
    except (AttributeError, ImportError, OSError):
        return None
    function.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p]
    function.restype = ctypes.c_ssize_t
    return function


def can_read_raw() -> bool:
    return _getdirentries() is not None


def raw_pages(descriptor: int, heartbeat: memoryview) -> Iterator[List[Tuple[bytes, int, int]]]:
    """Yield what each system call gives: name, kind and the cookie of the entry that follows."""
    import ctypes

    buffer, position = ctypes.create_string_buffer(_PAGE_SIZE), ctypes.create_string_buffer(8)
    header, header_size = _DIRENT.unpack_from, _DIRENT.size
    while True:
        size = _getdirentries()(descriptor, buffer, _PAGE_SIZE, position)
        _beat(heartbeat)
        if size < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if size == 0:
            return
        raw, page, at = ctypes.string_at(buffer, size), [], 0
        while at < size:
            cookie, length, d_type = header(raw, at)
            start = at + header_size
            page.append((raw[start : raw.index(0, start)], _KIND_OF_D_TYPE[d_type], cookie))
            at += length
        yield page


def read_entries(
    descriptor: int, at_least: int, stop: int, heartbeat: memoryview
) -> Tuple[bytes, bytes, int]:
    """Read whole pages until there are ``at_least`` entries; return names, kinds and a cookie.

    Unless ``stop`` is negative, end with the first entry that is followed by a cookie that high.
    """
    names, kinds, cookie = [], bytearray(), 0
    for page in raw_pages(descriptor, heartbeat):
        for name, kind, cookie in page:
            if name not in DOTS:
                names.append(name)
                kinds.append(kind)
            if 0 <= stop <= cookie:
                return pack(names), bytes(kinds), cookie
        if len(names) >= at_least:
            break
    return pack(names), bytes(kinds), cookie


def scandir_pages(
    descriptor: int, heartbeat: Heartbeat, size: int
) -> Iterator[Tuple[bytes, bytes, int]]:
    """Read a directory where the C library is not glibc."""
    with os.scandir(descriptor if os.scandir in os.supports_fd else f"/dev/fd/{descriptor}") as it:
        while True:
            names, kinds = [], bytearray()
            for entry in itertools.islice(it, size):
                names.append(os.fsencode(entry.name))
                if entry.is_symlink():
                    kinds.append(LINK)
                else:
                    kinds.append(
                        FILE if entry.is_file() else DIRECTORY if entry.is_dir() else OTHER
                    )
                heartbeat.beat()
            if not names:
                return
            yield pack(names), bytes(kinds), 0


def stat_entries(
    descriptor: int, names: bytes, kinds: bytes, follow: bool, room: int, heartbeat: memoryview
) -> Tuple[bytes, bytes, bytes, bytes]:
    """Stat each name in order; return kinds, sizes, mtimes and errnos.

    A name of ``room`` bytes or more fails, as its full path would.
    """
    rows = []
    for name, kind in zip(unpack(names), kinds):
        fits = len(name) < room
        rows.append(
            _inspect_one(descriptor, name, kind, follow)
            if fits
            else (FAILED, 0, 0, errno.ENAMETOOLONG)
        )
        _beat(heartbeat)
    found, sizes, mtimes, codes = zip(*rows) if rows else ((), (), (), ())
    return bytes(found), pack_numbers(sizes), pack_numbers(mtimes), pack_numbers(codes)


def _inspect_one(directory: int, name: bytes, kind: int, follow: bool) -> Tuple[int, int, int, int]:
    path, through_link = kernel.path(name, directory), follow and kind == LINK
    try:
        found = os.stat(path, dir_fd=directory, follow_symlinks=through_link)
    except OSError as error:
        code = error.errno or errno.EIO
        if through_link:
            return BROKEN_LINK, 0, 0, code
        return GONE if code == errno.ENOENT else FAILED, 0, 0, code
    kind = _KIND_OF_FORMAT.get(stat.S_IFMT(found.st_mode), OTHER)
    if kind == LINK and follow:
        return _inspect_one(directory, name, LINK, follow)
    if kind == DIRECTORY and through_link:
        kind = LINKED_DIRECTORY
    return kind, found.st_size, clamped(found.st_mtime_ns), 0


def screen(names: bytes, kinds: bytes, rules: NameRules) -> bytes:
    """Return the kinds, with HIDDEN, REJECTED or a trusted FILE where the name decides."""
    suffixes = tuple(unpack(rules.suffixes))
    screened = bytearray(kinds)
    if suffixes:
        for at, name in enumerate(unpack(names.lower())):
            if not name.endswith(suffixes):
                if kinds[at] == FILE:
                    screened[at] = REJECTED
            elif rules.trust_suffixes and kinds[at] == UNKNOWN:
                screened[at] = FILE
    if not rules.keep_hidden and (names[:1] == b"." or b"\0." in names or b"__MACOSX" in names):
        for at, name in enumerate(unpack(names)):
            if name[:1] == b"." or name == b"__MACOSX":
                screened[at] = HIDDEN
    return bytes(screened)


def take(files: Files, mask: bytes) -> Columns:
    """Keep the files whose byte in the mask is not zero."""
    return (
        pack(itertools.compress(unpack(files.names), mask)),
        pack_numbers(itertools.compress(numbers_in(files.sizes), mask)),
        pack_numbers(itertools.compress(numbers_in(files.mtimes), mask)),
    )


def gather(column: Bytes, width: int, rows: Bytes) -> bytes:
    """Return a column's values, each of this many bytes, at these rows (int64)."""
    values = bytes(column)
    return b"".join([values[width * row : width * row + width] for row in numbers_in(rows)])


def scan_tar(
    descriptor: int, window: Bytes, base: int, position: int, end: int, heartbeat: memoryview
) -> Tuple[Tuple[bytes, ...], int, int, int]:
    """See ``portable_tar``, which is imported only if it is needed."""
    from . import portable_tar

    return portable_tar.scan_tar(descriptor, window, base, position, end, heartbeat)


def sort(files: Files, unique: bool = False) -> Columns:
    """Sort files by name, as bytes. With ``unique``, keep only the first of equal names."""
    names = unpack(files.names)
    if not files.sizes and not files.mtimes:
        names.sort()
        return pack(dict.fromkeys(names) if unique else names), b"", b""
    order = sorted(range(len(names)), key=names.__getitem__)
    if unique:
        order = [next(rows) for _, rows in itertools.groupby(order, names.__getitem__)]
    sizes, mtimes = (
        pack_numbers(map(numbers_in(column).__getitem__, order)) if column else b""
        for column in (files.sizes, files.mtimes)
    )
    return pack(map(names.__getitem__, order)), sizes, mtimes


def merge(pieces: Sequence[Files]) -> Columns:
    """Merge sorted files. A column is in every piece or in none."""
    return sort(Files(*map(b"".join, zip(*pieces))))


def marks(names: Bytes, every: int, first: int, offset: int) -> bytes:
    """Return where each name starts whose number is a multiple of ``every``.

    The names are numbered from ``first``, and begin at ``offset``.
    """
    lead = re.compile(b"(?:[^\0]*\0){%d}" % (-first % every)).match(names)
    if lead is None:
        return b""
    groups = re.compile(b"(?:[^\0]*\0){1,%d}" % every).finditer(names, lead.end())
    return pack_numbers(offset + group.start() for group in groups)


def paths(prefix: bytes, directories: Bytes, stops: Bytes, first: int, names: Bytes) -> bytes:
    """Put the prefix and its directory before each name.

    The names are numbered from ``first``. Each directory has those up to its stop.
    """
    each, pieces, start = unpack(names), [], first
    for directory, stop in zip(unpack(directories), numbers_in(stops)):
        lead, own = prefix + directory, each[start - first : stop - first]
        if own:
            pieces.append(lead + (b"\0" + lead).join(own))
        start = stop
    return pack(pieces)


def checksum(data: bytes) -> int:
    """Add up the length and the 64-bit words, the last padded with zeros, modulo 2**64."""
    import numpy as np

    words, rest = divmod(len(data), 8)
    total = int(np.frombuffer(data, np.uint64, words).sum()) if words else 0
    last: int = struct.unpack("Q", data[len(data) - rest :].ljust(8, b"\0"))[0]
    return (total + last + len(data)) % (1 << 64)
