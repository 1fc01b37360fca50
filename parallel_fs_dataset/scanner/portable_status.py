"""The Python twin of status.c: what the kernel knows of an open directory."""

import contextlib
import functools
import os
import struct
from typing import Any, Tuple

from ..system import kernel
from ..system.clock import SECOND

_STATX = struct.Struct("=I4xQI12xQ24xqI4x16xqI4xqI4x8xII112x")
_EMPTY_PATH, _DONT_SYNC = 0x1000, 0x4000
_BASIC_FIELDS, _BIRTH_FIELD, _ENCRYPTED = 0x7FF, 0x800, 0x800
_LONGEST_HANDLE = 128
_READDIRPLUS_STATS = 9
_INT64_LIMIT = (1 << 63) - 1


@functools.lru_cache(maxsize=None)
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL("libc.so.6" if kernel.INTERCEPTED else None)  # libpil4dfs has its own statx


def _filled(function: str, descriptor: int, *arguments: Any) -> bool:
    """Call a C function that fills a bytearray. Return False if it fails, or does not exist."""
    with contextlib.suppress(AttributeError, ImportError, OSError):
        import ctypes

        passed = [
            (ctypes.c_char * len(each)).from_buffer(each) if isinstance(each, bytearray) else each
            for each in arguments
        ]
        return not getattr(_libc(), function)(descriptor, b"", *passed)
    return False


def clamped(nanoseconds: int) -> int:
    return max(-_INT64_LIMIT, min(nanoseconds, _INT64_LIMIT))


def status(descriptor: int, fresh: bool) -> Tuple[int, int, int, int, int, int, bool, bool]:
    """Return the fields of a ``forms.Status``. Unless ``fresh``, this asks no server."""
    raw, flags = bytearray(_STATX.size), _EMPTY_PATH | (0 if fresh else _DONT_SYNC)
    if _filled("statx", descriptor, flags, _BASIC_FIELDS | _BIRTH_FIELD, raw):
        mask, attributes, links, inode, *times, major, minor = _STATX.unpack(raw)
        atime, ctime, mtime = (clamped(times[at] * SECOND + times[at + 1]) for at in (0, 2, 4))
        has_birth, encrypted = bool(mask & _BIRTH_FIELD), bool(attributes & _ENCRYPTED)
        return os.makedev(major, minor), inode, links, atime, mtime, ctime, has_birth, encrypted
    basic = kernel.fstat(descriptor)
    atime, mtime, ctime = map(clamped, (basic.st_atime_ns, basic.st_mtime_ns, basic.st_ctime_ns))
    return basic.st_dev, basic.st_ino, basic.st_nlink, atime, mtime, ctime, False, False


def handle_hash(descriptor: int) -> int:
    """Hash the file handle, which on NFS is the server's own. Return 0 if there is none."""
    raw = bytearray(struct.pack(f"=Ii{_LONGEST_HANDLE}x", _LONGEST_HANDLE, 0))
    if not _filled("name_to_handle_at", descriptor, raw, bytearray(4), _EMPTY_PATH):
        return 0
    value = 0xCBF29CE484222325  # FNV-1a
    for byte in raw[8 : 8 + struct.unpack_from("=I", raw)[0]]:
        value = (value ^ byte) * 0x100000001B3 % (1 << 64)
    return value


def keep_readdirplus(descriptor: int, name: bytes) -> None:
    """Make Linux's NFS client fetch the directory's next page with types and attributes.

    After the first page it does so only if more than 8 stats of the directory's entries were made
    since the last ``getdents``. They may all be of one entry, which the client has just cached.
    """
    with contextlib.suppress(OSError):
        for _ in range(_READDIRPLUS_STATS):
            os.stat(name, dir_fd=descriptor, follow_symlinks=False)
