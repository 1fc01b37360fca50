"""Load libdfs, and start DAOS so that forks are safe.

A child that uses its parent's network context hangs both. ``daos_reinit`` gives it its own, but
resets only the thread that calls it, so it runs in the thread that forked, straight after the fork.
DAOS is never shut down: pydaos's fork handler would then crash every child.
"""

import ctypes
import errno
import functools
import os
from ctypes import c_char_p, c_int, c_int64, c_uint, c_uint32, c_uint64, c_void_p
from typing import Any, Dict, List, Optional

from ...errors import Message, system_error
from ...system.per_process import PerProcess
from .driver import no_agent, process_lock
from .forks import ForkGate
from .structures import ObjectId, Vector

_P, _HANDLE = c_void_p, c_uint64
# The daos_ calls return a negative DER_ code, the dfs_ calls an errno.
_CALLS_THAT_WAIT: Dict[str, List[Any]] = {
    "daos_pool_connect2": [c_char_p, c_char_p, c_uint, _P, _P, _P],
    "daos_pool_disconnect": [_HANDLE, _P],
    "daos_pool_global2local": [Vector, _P],
    "daos_cont_open2": [_HANDLE, c_char_p, c_uint, _P, _P, _P],
    "daos_cont_close": [_HANDLE, _P],
    "daos_cont_global2local": [_HANDLE, Vector, _P],
    "daos_eq_create": [_P],
    "daos_eq_poll": [_HANDLE, c_int, c_int64, c_uint, _P],
    "dfs_mount": [_HANDLE, _HANDLE, c_int, _P],
    "dfs_umount": [_P],
    "dfs_global2local": [_HANDLE, _HANDLE, c_int, Vector, _P],
    "dfs_lookup": [_P, c_char_p, c_int, _P, _P, _P],
    "dfs_lookup_rel": [_P, _P, c_char_p, c_int, _P, _P, _P],
    "dfs_lookupx": [_P, _P, c_char_p, c_int, _P, _P, _P, c_int, _P, _P, _P],
    "dfs_ostat": [_P, _P, _P],
    "dfs_readdir": [_P, _P, _P, _P, _P],
    "dfs_mkdir": [_P, _P, c_char_p, c_uint, c_uint32],
    "dfs_open": [_P, _P, c_char_p, c_uint, c_int, c_uint32, c_uint64, c_char_p, _P],
    "dfs_write": [_P, _P, _P, c_uint64, _P],
}
# These ask no server, or are only ever given an event. They keep the GIL, since getting it back
# from a busy thread takes far longer than the call.
_CALLS_THAT_RETURN_AT_ONCE: Dict[str, List[Any]] = {
    "crt_context_num": [_P],
    "d_errstr": [c_int],
    "d_hlc2unixnsec": [c_uint64],
    "d_unixnsec2hlc": [c_uint64],
    "daos_oclass_name2id": [c_char_p],
    "daos_pool_local2global": [_HANDLE, _P],
    "daos_cont_local2global": [_HANDLE, _P],
    "daos_event_init": [_P, _HANDLE, _P],
    "daos_obj_open": [_HANDLE, ObjectId, c_uint, _P, _P],
    "daos_obj_close": [_HANDLE, _P],
    "daos_obj_fetch": [_HANDLE, _HANDLE, c_uint64, _P, c_uint, _P, _P, _P, _P],
    "daos_array_open_with_attr": [_HANDLE, ObjectId, _HANDLE, c_uint, c_uint64, c_uint64, _P, _P],
    "daos_array_close": [_HANDLE, _P],
    "daos_array_stat": [_HANDLE, _HANDLE, _P, _P],
    "daos_array_read": [_HANDLE, _HANDLE, _P, _P, _P],
    "daos_tx_open_snap": [_HANDLE, c_uint64, _P, _P],
    "daos_tx_close": [_HANDLE, _P],
    "dfs_local2global": [_P, _P],
    "dfs_query": [_P, _P],
    "dfs_release": [_P],
    "dfs_obj2id": [_P, _P],
    "dfs_get_file_oh": [_P, _P],
    "dfs_get_chunk_size": [_P, _P],
    "dfs_get_symlink_value": [_P, _P, _P],
    "dfs_obj_anchor_split": [_P, _P, _P],
    "dfs_obj_anchor_set": [_P, c_uint32, _P],
}
_RESULTS = {"d_errstr": c_char_p, "d_hlc2unixnsec": c_uint64, "d_unixnsec2hlc": c_uint64}

_ERRNOS = {
    "DER_NO_PERM": errno.EPERM,
    "DER_INVAL": errno.EINVAL,
    "DER_NO_HDL": errno.EINVAL,  # as libdfs has it
    "DER_NONEXIST": errno.ENOENT,
    "DER_CONT_NONEXIST": errno.ENOENT,
    "DER_NOMEM": errno.ENOMEM,
    "DER_UNREACH": errno.EHOSTUNREACH,
    "DER_TIMEDOUT": errno.ETIMEDOUT,
    "DER_BUSY": errno.EBUSY,
    "DER_AGAIN": errno.EAGAIN,
    "DER_STALE": errno.ESTALE,
}

_loading: PerProcess[None] = PerProcess()  # not the lock for connecting, which an outage holds up


class _Library:
    """Has each call above as an attribute."""

    def __init__(self) -> None:
        # It has no SONAME, so find_library does not see it.
        self._waiting, at_once = ctypes.CDLL("libdfs.so"), ctypes.PyDLL("libdfs.so")
        self.can_fork = hasattr(at_once, "daos_reinit")  # since 2.6.4
        self._starter = 0  # the process that started DAOS: this one, or one that it was forked from
        calls = _declared(self._waiting, _CALLS_THAT_WAIT)
        vars(self).update(_declared(at_once, _CALLS_THAT_RETURN_AT_ONCE))
        self._gate = ForkGate(self._restart)
        vars(self).update({name: self._gate.guarding(call) for name, call in calls.items()})

    @property
    def is_started(self) -> bool:
        return bool(self._starter) or self._gate.is_spoiled

    def start(self) -> None:
        if self._gate.is_spoiled:
            cause = "this process was forked while a call to the DAOS servers had no answer"
            advice = "check them with `dmg system query`, and start the workers again"
            raise TimeoutError(errno.ETIME, Message(cause, advice))
        if not self._starter:
            with process_lock():
                code = 0 if self._starter else self._gate.call(self._initialize)
            if code:
                raise no_agent(name_of(code))
        if self._starter != os.getpid() and not self.can_fork:
            cause = "DAOS before 2.6.4 cannot be used in a fork of a process that has used it"
            advice = "upgrade it, or start walkers and DataLoader workers with spawn"
            raise OSError(errno.ENOTSUP, Message(cause, advice))

    def _initialize(self) -> int:
        code: int = self._waiting.daos_init()
        self._starter = 0 if code else os.getpid()
        return code

    def _restart(self) -> None:
        if self._starter and self.can_fork:
            self._waiting.daos_reinit()

    def api_version(self) -> Optional[str]:
        if not hasattr(self._waiting, "daos_version_get"):  # early releases of 2.6
            return None
        numbers = [c_int() for _ in range(3)]
        self._waiting.daos_version_get(*map(ctypes.byref, numbers))
        return ".".join(str(number.value) for number in numbers)


def _declared(library: ctypes.CDLL, calls: Dict[str, List[Any]]) -> Dict[str, Any]:
    try:
        functions = {name: library[name] for name in calls}
    except AttributeError as error:
        raise OSError(str(error)) from None
    for name, function in functions.items():
        function.argtypes, function.restype = calls[name], _RESULTS.get(name, c_int)
    return functions


@functools.lru_cache(maxsize=None)
def _load_once() -> _Library:
    return _Library()


def load() -> Any:
    """Raises OSError."""
    with _loading.lock:
        return _load_once()


def started() -> Any:
    """Return the library, ready to connect."""
    load().start()
    return load()


def protect_forks() -> None:
    """If other code has started DAOS here, such as pydaos's dictionaries, make forks safe too."""
    try:
        library = load()
    except OSError:
        return
    contexts = c_int()
    if not library.is_started:
        library.crt_context_num(ctypes.byref(contexts))
    if contexts.value:
        library.start()


def name_of(code: int) -> str:
    return str(load().d_errstr(code).decode())


def errno_of(code: int) -> int:
    return _ERRNOS.get(name_of(code), errno.EIO)


def error_of(code: int) -> OSError:
    """Return the error for what a ``daos_`` call or its event gave."""
    if name_of(code) in _ERRNOS:
        return system_error(errno_of(code))
    cause = f"DAOS failed with {name_of(code)}"
    return OSError(errno.EIO, Message(cause, "set D_LOG_FILE to see DAOS's reason"))


def check_daos(code: int) -> None:
    if code:
        raise error_of(code)
