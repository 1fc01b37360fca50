"""A regular file is a DAOS array. These are the two ways to open one.

The public way is a blocking lookup. The fast way fetches the directory's entry asynchronously, and
so must know how DFS lays entries and arrays out, which no public header says. It is used only for
the layout versions that have been compared with DAOS's source.
"""

from __future__ import generator_stop

import ctypes
import errno
import stat
import struct
from typing import NamedTuple, Optional

from ...errors import system_error
from ...system.clock import SECOND
from ..reader import Version
from .driver import check
from .event_queue import Steps
from .handles import READ_OBJECT, Container, Node
from .library import check_daos
from .slot import NOW, Slot
from .structures import ObjectId, nanoseconds

CHECKED_LAYOUTS = {3}  # that of DAOS 2.6 and 2.8

_ENTRY_AKEY = b"DFS_INODE"
_CONTAINER_LINK_AKEY = b"x:user.daos"
# Left out are the object class, the owner, the group and a link's length.
_ENTRY = struct.Struct("=I16sQQQ4xQQ16xQ")
_FIRST_CHUNK_DKEY, _DATA_AKEY = struct.pack("=Q", 1), b"0"


class Entry(NamedTuple):
    mode: int
    object_id: bytes
    mtime_seconds: int
    ctime_seconds: int
    chunk_size: int  # 0 for the container's default
    mtime_nanoseconds: int
    ctime_nanoseconds: int
    mtime_epoch: int  # the array's last write, as of when a user set the mtime


def knows_layout(directory: Node) -> bool:
    return directory.container.layout in CHECKED_LAYOUTS


def fetch_entry(slot: Slot, directory: Node, name: bytes) -> Steps[Entry]:
    slot.fetch_record(directory.object_handle(), name, _ENTRY_AKEY, _ENTRY.size)
    yield None
    if not slot.found_anything:
        raise system_error(errno.ENOENT)
    return Entry._make(_ENTRY.unpack_from(slot.scratch))


def links_to_container(slot: Slot, directory: Node, name: bytes) -> Steps[bool]:
    slot.fetch_value(directory.object_handle(), name, _CONTAINER_LINK_AKEY)
    yield None
    return slot.found_anything and bool(slot.scratch.value)


class Array:
    container: Container
    handle: int
    chunk_size: int

    def version(self, slot: Slot) -> Steps[Version]:
        """Return the size and mtime that ``stat`` would."""
        raise NotImplementedError

    def find_again(self, slot: Slot) -> Steps[int]:
        """Return the ctime, or raise FileNotFoundError if the name no longer leads here."""
        raise NotImplementedError

    def read_at_once(self, slot: Slot, size: int) -> Steps[Optional[bytes]]:
        """Return the file if one request can both read it and show that it still has this size."""
        yield from ()
        return None

    def close(self) -> None:
        pass


class LookedUpArray(Array):
    def __init__(self, node: Node) -> None:
        if node.kind == stat.S_IFDIR:
            raise system_error(errno.EISDIR)
        handle, chunk_size = ctypes.c_uint64(), ctypes.c_uint64()
        check(node.container.calls.dfs_get_file_oh(node.pointer, ctypes.byref(handle)))
        check(node.container.calls.dfs_get_chunk_size(node.pointer, ctypes.byref(chunk_size)))
        self.container, self.handle = node.container, handle.value
        self.chunk_size = chunk_size.value
        self._node = node

    def version(self, slot: Slot) -> Steps[Version]:
        yield from ()
        status = self._node.status()
        return Version(status.size, nanoseconds(status.mtime))

    def find_again(self, slot: Slot) -> Steps[int]:
        yield from ()
        return nanoseconds(self._node.status().ctime)


class FetchedArray(Array):
    def __init__(self, directory: Node, name: bytes, entry: Entry) -> None:
        self.container = container = directory.container
        self.chunk_size = entry.chunk_size or container.chunk_size
        self._directory, self._name, self._entry = directory, name, entry
        self._id = ObjectId.from_buffer_copy(entry.object_id)
        handle, shape = ctypes.c_uint64(), (READ_OBJECT, 1, self.chunk_size)
        check_daos(
            container.calls.daos_array_open_with_attr(
                container.handle, self._id, NOW, *shape, ctypes.byref(handle), None
            )
        )
        self.handle = handle.value

    def version(self, slot: Slot) -> Steps[Version]:
        slot.stat_array(self.handle)
        yield None
        entry, time_of = self._entry, self.container.calls.d_hlc2unixnsec
        mtime = time_of(slot.status.epoch)
        # The entry's own mtime holds if the file was never written, or not since a user set it.
        if not slot.status.epoch or (entry.mtime_epoch and mtime == time_of(entry.mtime_epoch)):
            seconds = ctypes.c_int64(entry.mtime_seconds).value  # it may be before 1970
            mtime = seconds * SECOND + entry.mtime_nanoseconds
        return Version(slot.status.size, mtime)

    def find_again(self, slot: Slot) -> Steps[int]:
        entry = yield from fetch_entry(slot, self._directory, self._name)
        if entry.object_id != self._entry.object_id:
            raise system_error(errno.ENOENT)
        return entry.ctime_seconds * SECOND + entry.ctime_nanoseconds

    def read_at_once(self, slot: Slot, size: int) -> Steps[Optional[bytes]]:
        if size >= self.chunk_size:
            return None
        # One byte more shows a file that has grown. The array's own read would answer that with a
        # second size query, and take bytes that were appended in between for a hole.
        handle = self.container.open_object(self._id)
        try:
            slot.fetch_with_extents(handle, _FIRST_CHUNK_DKEY, _DATA_AKEY, size + 1)
            yield None
        finally:
            self.container.close_object(handle)
        return slot.take_buffer(size) if slot.found_exactly(size) else None

    def close(self) -> None:
        self.container.calls.daos_array_close(self.handle, None)
