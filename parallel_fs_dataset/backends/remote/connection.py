"""Keep a forked child from using or closing what fsspec and its drivers hold for its parent."""

import os
import sys
import threading
import uuid
import weakref
from typing import Any

import fsspec

from ...system.per_process import inherited

_detached_in = [os.getpid()]


def detach_from_parent() -> None:
    """Call this before making a file system."""
    if _detached_in[0] != os.getpid():
        _detached_in[0] = os.getpid()
        # fsspec empties a class's cache of instances when a child first makes one.
        for driver in list(fsspec.registry.values()):
            inherited.extend(getattr(driver, "_cache", {}).values())
        smb = sys.modules.get("smbclient._pool")
        if smb is not None:  # it keeps one pool of connections for the whole process
            inherited.extend(smb._SMB_CONNECTIONS.values())
            smb._SMB_CONNECTIONS.clear()
            smb.ClientConfig().client_guid = uuid.uuid4()
    # Old versions of fsspec keep a loop whose thread did not survive the fork, and wait on it.
    asyn = sys.modules.get("fsspec.asyn")
    if asyn is not None and asyn.iothread[0] is not None and not asyn.iothread[0].is_alive():
        inherited.append(asyn.loop[0])
        asyn.loop[0] = asyn.iothread[0] = None


def is_event_loop_thread() -> bool:
    """The garbage collector can run in fsspec's loop, where a wait would hold up every read."""
    asyn = sys.modules.get("fsspec.asyn")
    return asyn is not None and threading.current_thread() is asyn.iothread[0]


def close_file_system(file_system: Any) -> None:
    """Run the driver's finalizers now, so that a forked child's garbage collector cannot."""
    if is_event_loop_thread():  # the finalizers wait for that loop
        loop = sys.modules["fsspec.asyn"].loop[0]
        loop.call_soon_threadsafe(loop.run_in_executor, None, close_file_system, file_system)
        return
    for reference in weakref.getweakrefs(file_system):
        if isinstance(reference.__callback__, weakref.finalize):
            reference.__callback__()
