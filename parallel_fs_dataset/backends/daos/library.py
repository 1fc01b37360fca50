"""Load libdfs, and start DAOS so that forks are safe.

A child that uses its parent's network context hangs both. ``daos_reinit`` gives it its own, but
resets only the thread that calls it, so it must run in the thread that forked. It is therefore a
fork handler, as in pydaos, installed only once DAOS runs in this process. DAOS is never shut down:
the handler would then crash every child.

The structures are those of 64-bit Linux, which is all that DAOS supports.
"""

import ctypes
import errno
import functools
import os
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, Dict, List

from ...errors import Message
from .driver import no_agent, process_lock

ANCHOR_END = 3
DIRENT_SIZE = 280
DIRENT_NAME_AT = 19


class Anchor(ctypes.Structure):
    _fields_ = (
        ("type", c_uint16),
        ("shard", c_uint16),
        ("flags", c_uint32),
        ("pointer", c_uint64),  # set for erasure-coded objects
        ("opaque", ctypes.c_uint8 * 104),
    )


class Status(ctypes.Structure):
    """``struct stat``. These fields have the same offsets on x86-64, arm64 and POWER."""

    _fields_ = (
        ("before", ctypes.c_int64 * 6),
        ("size", ctypes.c_int64),
        ("between", ctypes.c_int64 * 4),
        ("mtime", ctypes.c_int64 * 2),
        ("ctime", ctypes.c_int64 * 2),
        ("after", ctypes.c_int64 * 3),
    )


def nanoseconds(time: Any) -> int:
    return int(time[0] * 1_000_000_000 + time[1])


class Vector(ctypes.Structure):
    _fields_ = (("buffer", c_void_p), ("capacity", c_size_t), ("length", c_size_t))


class Vectors(ctypes.Structure):
    _fields_ = (("count", c_uint32), ("filled", c_uint32), ("first", ctypes.POINTER(Vector)))


_P = c_void_p
# The daos_ calls return a negative DER_ code, the dfs_ calls an errno.
_ARGUMENTS: Dict[str, List[Any]] = {
    "crt_context_num": [_P],
    "d_errstr": [c_int],
    "daos_init": [],
    "daos_oclass_name2id": [c_char_p],
    "daos_pool_connect2": [c_char_p, c_char_p, c_uint, _P, _P, _P],
    "daos_pool_disconnect": [c_uint64, _P],
    "daos_cont_open2": [c_uint64, c_char_p, c_uint, _P, _P, _P],
    "daos_cont_close": [c_uint64, _P],
    "dfs_mount": [c_uint64, c_uint64, c_int, _P],
    "dfs_umount": [_P],
    "dfs_lookup": [_P, c_char_p, c_int, _P, _P, _P],
    "dfs_lookup_rel": [_P, _P, c_char_p, c_int, _P, _P, _P],
    "dfs_lookupx": [_P, _P, c_char_p, c_int, _P, _P, _P, c_int, _P, _P, _P],
    "dfs_release": [_P],
    "dfs_obj2id": [_P, _P],
    "dfs_ostat": [_P, _P, _P],
    "dfs_get_symlink_value": [_P, _P, _P],
    "dfs_obj_anchor_split": [_P, _P, _P],
    "dfs_obj_anchor_set": [_P, c_uint32, _P],
    "dfs_readdir": [_P, _P, _P, _P, _P],
    "dfs_get_size": [_P, _P, _P],
    "dfs_read": [_P, _P, _P, c_uint64, _P, _P],
    "dfs_mkdir": [_P, _P, c_char_p, c_uint, c_uint32],
    "dfs_open": [_P, _P, c_char_p, c_uint, c_int, c_uint32, c_uint64, c_char_p, _P],
    "dfs_write": [_P, _P, _P, c_uint64, _P],
}

_ERRNOS = {
    "DER_NO_PERM": errno.EPERM,
    "DER_INVAL": errno.EINVAL,
    "DER_NONEXIST": errno.ENOENT,
    "DER_CONT_NONEXIST": errno.ENOENT,
    "DER_UNREACH": errno.EHOSTUNREACH,
    "DER_TIMEDOUT": errno.ETIMEDOUT,
    "DER_BUSY": errno.EBUSY,
}


@functools.lru_cache(maxsize=None)
def load() -> Any:
    """Raises OSError. The library has no SONAME, so ``find_library`` does not see it."""
    library = ctypes.CDLL("libdfs.so")
    try:
        for name, arguments in _ARGUMENTS.items():
            getattr(library, name).argtypes = arguments
    except AttributeError as error:
        raise OSError(str(error)) from None
    library.d_errstr.restype = c_char_p
    return library


@functools.lru_cache(maxsize=None)
def _start() -> int:
    """Return the process that started DAOS: this one, or one that it was forked from."""
    library = load()
    code = library.daos_init()
    if code:
        raise no_agent(library.d_errstr(code).decode())
    if hasattr(library, "daos_reinit"):  # since 2.6.4
        # glibc does not export pthread_atfork, and Python 3.6 has no os.register_at_fork.
        ctypes.CDLL(None)["__register_atfork"](None, None, library.daos_reinit, None)
    return os.getpid()


def started() -> Any:
    """Return the library, ready to connect."""
    with process_lock():
        starter = _start()
    if starter != os.getpid() and not hasattr(load(), "daos_reinit"):
        cause = "DAOS before 2.6.4 cannot be used in a fork of a process that has used it"
        advice = "upgrade it, or start walkers and DataLoader workers with spawn"
        raise OSError(errno.ENOTSUP, Message(cause, advice))
    return load()


def protect_forks() -> None:
    """If other code has started DAOS here, such as pydaos's dictionaries, make forks safe too."""
    try:
        library = load()
    except OSError:
        return
    contexts = c_int()
    library.crt_context_num(ctypes.byref(contexts))
    if contexts.value:
        with process_lock():
            _start()


def errno_of(code: int) -> int:
    return _ERRNOS.get(load().d_errstr(code).decode(), errno.EIO)
