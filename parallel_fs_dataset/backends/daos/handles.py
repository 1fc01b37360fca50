"""libdfs's handles as objects. Each is released once nothing uses it.

A container is opened step by step, and not with ``dfs_connect``. That shares its handles with
pydaos, so a read-only connection would make a later ``Checkpoint`` read-only too.
"""

import contextlib
import ctypes
import errno
import os
import stat
import struct
from ctypes import byref, c_uint32, c_uint64, c_void_p
from typing import Any, Callable, Optional, Tuple

from ...errors import system_error
from . import library
from .driver import SharedHandles, check, not_connected
from .finalizers import disconnect_after, release_with
from .library import check_daos
from .structures import (
    DIRENT_NAME_AT,
    DIRENT_SIZE,
    Anchor,
    MountAttributes,
    ObjectId,
    Status,
    Vector,
    Vectors,
)

LONGEST_NAME = 255
READ_OBJECT = 2

_READ_ONLY, _READ_WRITE = 1, 2  # for pools and containers alike
_LINK_ATTRIBUTE = (ctypes.c_char_p * 1)(b"user.daos")
_LONGEST_ATTRIBUTE = 256
# No call returns a container's layout version, but a shared mount begins with this and the version.
_SHARED_MOUNT_START, _SHARED_MOUNT_MAGIC = struct.Struct("=I2xH"), 0xDA05DF50


class Container:
    def __init__(
        self, pool: str, name: str, writable: bool, borrowed: Optional[SharedHandles] = None
    ) -> None:
        self.calls = library.started()
        self.flags = os.O_RDWR if writable else os.O_RDONLY
        self.handle, self.pointer = c_uint64(), c_void_p()
        with contextlib.ExitStack() as undo:
            self.shared = self._borrow(borrowed, undo) if borrowed else self._open(pool, name, undo)
            disconnect_after(self, undo.pop_all().close, serves_children=not (borrowed or writable))
        self.uuid = self.shared.uuid
        magic, layout = _SHARED_MOUNT_START.unpack_from(self.shared.mount)
        self.layout: Optional[int] = layout if magic == _SHARED_MOUNT_MAGIC else None
        attributes = MountAttributes()
        check(self.calls.dfs_query(self.pointer, byref(attributes)))
        self.chunk_size: int = attributes.chunk_size

    def _open(self, pool: str, name: str, undo: contextlib.ExitStack) -> SharedHandles:
        calls, in_pool = self.calls, c_uint64()
        access = _READ_WRITE if self.flags == os.O_RDWR else _READ_ONLY
        details = ctypes.create_string_buffer(1024)  # daos_cont_info_t, and room for it to grow
        what = f"container {name!r} in pool {pool!r}"
        code = calls.daos_pool_connect2(pool.encode(), None, access, byref(in_pool), None, None)
        if code:
            raise not_connected(library.errno_of(code), f"pool {pool!r}")
        undo.callback(calls.daos_pool_disconnect, in_pool, None)
        opened = byref(self.handle)
        code = calls.daos_cont_open2(in_pool, name.encode(), access, opened, details, None)
        if code:
            raise not_connected(library.errno_of(code), what)
        undo.callback(calls.daos_cont_close, self.handle, None)
        code = calls.dfs_mount(in_pool, self.handle, self.flags, byref(self.pointer))
        if code:
            raise not_connected(code, what)
        undo.callback(calls.dfs_umount, self.pointer)
        return SharedHandles(
            os.getpid(),
            details.raw[:16],
            _exported(calls.daos_pool_local2global, in_pool, check_daos),
            _exported(calls.daos_cont_local2global, self.handle, check_daos),
            _exported(calls.dfs_local2global, self.pointer, check),
        )

    def _borrow(self, shared: SharedHandles, undo: contextlib.ExitStack) -> SharedHandles:
        """This asks no server, and neither does closing what it opens."""
        calls, in_pool = self.calls, c_uint64()
        check_daos(calls.daos_pool_global2local(_vector(shared.pool), byref(in_pool)))
        undo.callback(calls.daos_pool_disconnect, in_pool, None)
        opened = byref(self.handle)
        check_daos(calls.daos_cont_global2local(in_pool, _vector(shared.container), opened))
        undo.callback(calls.daos_cont_close, self.handle, None)
        mount = _vector(shared.mount), byref(self.pointer)
        check(calls.dfs_global2local(in_pool, self.handle, self.flags, *mount))
        undo.callback(calls.dfs_umount, self.pointer)
        return shared

    def open_object(self, object_id: ObjectId) -> int:
        handle = c_uint64()
        code = self.calls.daos_obj_open(self.handle, object_id, READ_OBJECT, byref(handle), None)
        check_daos(code)
        return handle.value

    def close_object(self, handle: int) -> None:
        self.calls.daos_obj_close(handle, None)

    def release(self, pointer: c_void_p) -> None:
        self.calls.dfs_release(pointer)

    def top(self, parent: "Optional[Node]" = None) -> "Node":
        pointer = c_void_p()
        check(self.calls.dfs_lookup(self.pointer, b"/", self.flags, byref(pointer), None, None))
        return Node(self, pointer, stat.S_IFDIR, parent)


class Node:
    """An open file, directory or symbolic link."""

    def __init__(
        self, container: Container, pointer: c_void_p, kind: int, parent: "Optional[Node]"
    ) -> None:
        self.container = container
        self.pointer = pointer
        self.kind = kind
        self.parent = parent  # where ".." leads
        self._calls = container.calls
        self._object_handle = 0
        release_with(self, container.release, pointer)  # which keeps the container open

    @property
    def identity(self) -> bytes:
        return self.container.uuid + bytes(self._object_id())

    def _object_id(self) -> ObjectId:
        object_id = ObjectId()
        check(self._calls.dfs_obj2id(self.pointer, byref(object_id)))
        return object_id

    def object_handle(self) -> int:
        """Return libdaos's handle of a directory, whose keys are the names in it."""
        if not self._object_handle:
            self._object_handle = self.container.open_object(self._object_id())
            release_with(self, self.container.close_object, self._object_handle)
        return self._object_handle

    def open(self, name: bytes) -> "Tuple[Node, bytes]":
        """Return an entry, and its target if it is a link to another container."""
        if len(name) > LONGEST_NAME:
            raise system_error(errno.ENAMETOOLONG)
        pointer, mode, size = c_void_p(), c_uint32(), c_uint64(_LONGEST_ATTRIBUTE)
        value = ctypes.create_string_buffer(_LONGEST_ATTRIBUTE)
        entry = self.container.pointer, self.pointer, name, self.container.flags | os.O_NOFOLLOW
        attribute = 1, _LINK_ATTRIBUTE, (c_void_p * 1)(ctypes.addressof(value)), byref(size)
        check(self._calls.dfs_lookupx(*entry, byref(pointer), byref(mode), None, *attribute))
        node = Node(self.container, pointer, stat.S_IFMT(mode.value), self)
        return node, value.raw[: size.value].rstrip(b"\0") if node.kind == stat.S_IFDIR else b""

    def look_up(self, name: bytes, status: Optional[Status]) -> int:
        """Return an entry's file type. That takes one request, or two with a status."""
        pointer, mode = c_void_p(), c_uint32()
        entry = self.container.pointer, self.pointer, name, self.container.flags | os.O_NOFOLLOW
        wanted = None if status is None else byref(status)
        check(self._calls.dfs_lookup_rel(*entry, byref(pointer), byref(mode), wanted))
        self.container.release(pointer)
        return stat.S_IFMT(mode.value)

    def status(self) -> Status:
        status = Status()
        check(self._calls.dfs_ostat(self.container.pointer, self.pointer, byref(status)))
        return status

    def link_target(self) -> bytes:
        text, size = ctypes.create_string_buffer(4097), c_uint64(4097)
        check(self._calls.dfs_get_symlink_value(self.pointer, text, byref(size)))
        return text.value

    def shard_count(self) -> int:
        count = c_uint32()
        check(self._calls.dfs_obj_anchor_split(self.pointer, byref(count), None))
        return count.value

    def start_of(self, shard: int) -> Anchor:
        anchor = Anchor()
        check(self._calls.dfs_obj_anchor_set(self.pointer, shard, byref(anchor)))
        return anchor

    def next_names(self, anchor: Anchor, most: int) -> bytes:
        """Return packed names, and move the anchor past them."""
        size = DIRENT_SIZE
        entries, count = ctypes.create_string_buffer(most * size), c_uint32(most)
        arguments = self.container.pointer, self.pointer, byref(anchor), byref(count), entries
        check(self._calls.dfs_readdir(*arguments))
        raw = ctypes.string_at(entries, count.value * size)
        starts = range(DIRENT_NAME_AT, len(raw), size)
        return b"".join([raw[start : raw.index(0, start) + 1] for start in starts])

    def make_directory(self, name: bytes, object_class: int) -> None:
        dfs = self.container.pointer
        check(self._calls.dfs_mkdir(dfs, self.pointer, name, 0o755, object_class))

    def write_file(self, name: bytes, data: bytes) -> None:
        dfs, file = self.container.pointer, c_void_p()
        how = stat.S_IFREG | 0o644, os.O_RDWR | os.O_CREAT | os.O_TRUNC
        check(self._calls.dfs_open(dfs, self.pointer, name, *how, 0, 0, None, byref(file)))
        try:
            vectors = Vectors(1, 0, ctypes.pointer(_vector(data)))
            check(self._calls.dfs_write(dfs, file, byref(vectors), 0, None))
        finally:
            self.container.release(file)


def _vector(data: bytes) -> Vector:
    """The caller keeps the bytes alive."""
    return Vector(ctypes.cast(ctypes.c_char_p(data), c_void_p).value, len(data), len(data))


def _exported(local2global: Any, handle: Any, check_result: Callable[[int], None]) -> bytes:
    vector = Vector()
    check_result(local2global(handle, byref(vector)))  # which gives the size
    buffer = ctypes.create_string_buffer(vector.capacity)
    vector.buffer = ctypes.addressof(buffer)
    check_result(local2global(handle, byref(vector)))
    return buffer.raw
