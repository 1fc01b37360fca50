"""libdfs's handles as objects. Each is released once nothing uses it.

A container is opened step by step, and not with ``dfs_connect``. That shares its handles with
pydaos, so a read-only connection would make a later ``Checkpoint`` read-only too, and a child
would depend on handles that its parent may close.
"""

import contextlib
import ctypes
import errno
import os
import stat
from ctypes import byref, c_uint32, c_uint64, c_void_p
from typing import Hashable, Optional, Tuple

from ...errors import system_error
from . import library
from .driver import OpenFile, check, not_connected
from .finalizers import disconnect_after, release_with
from .library import Anchor, Status, Vector, Vectors

_READ_ONLY, _READ_WRITE = 1, 2  # for pools and containers alike
_LINK_ATTRIBUTE = (ctypes.c_char_p * 1)(b"user.daos")
_LONGEST_ATTRIBUTE = 256
_LONGEST_NAME = 255


class Container:
    def __init__(self, pool: str, name: str, writable: bool) -> None:
        self.calls = calls = library.started()
        self.flags = os.O_RDWR if writable else os.O_RDONLY
        self.pointer = c_void_p()
        access = _READ_WRITE if writable else _READ_ONLY
        in_pool, opened = c_uint64(), c_uint64()
        details = ctypes.create_string_buffer(1024)  # daos_cont_info_t, and room for it to grow
        what = f"container {name!r} in pool {pool!r}"
        with contextlib.ExitStack() as undo:
            code = calls.daos_pool_connect2(pool.encode(), None, access, byref(in_pool), None, None)
            if code:
                raise not_connected(library.errno_of(code), f"pool {pool!r}")
            undo.callback(calls.daos_pool_disconnect, in_pool, None)
            code = calls.daos_cont_open2(
                in_pool, name.encode(), access, byref(opened), details, None
            )
            if code:
                raise not_connected(library.errno_of(code), what)
            undo.callback(calls.daos_cont_close, opened, None)
            code = calls.dfs_mount(in_pool, opened, self.flags, byref(self.pointer))
            if code:
                raise not_connected(code, what)
            undo.callback(calls.dfs_umount, self.pointer)
            disconnect_after(self, undo.pop_all().close)
        self.uuid = details.raw[:16]

    def release(self, pointer: c_void_p) -> None:
        self.calls.dfs_release(pointer)

    def top(self, parent: "Optional[Node]" = None) -> "Node":
        pointer = c_void_p()
        check(self.calls.dfs_lookup(self.pointer, b"/", self.flags, byref(pointer), None, None))
        return Node(self, pointer, stat.S_IFDIR, parent)


class TypeLookup:
    """Finds the file types of a directory's entries: one request each, or two with a status."""

    def __init__(self, directory: "Node", status: Optional[Status]) -> None:
        self._directory = directory
        self._pointer, self._mode = c_void_p(), c_uint32()
        flags = directory.container.flags | os.O_NOFOLLOW
        wanted = None if status is None else byref(status)
        self._arguments = flags, byref(self._pointer), byref(self._mode), wanted

    def kind(self, name: bytes) -> int:
        container, parent = self._directory.container, self._directory.pointer
        check(container.calls.dfs_lookup_rel(container.pointer, parent, name, *self._arguments))
        container.release(self._pointer)
        return stat.S_IFMT(self._mode.value)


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
        release_with(self, container.release, pointer)  # which keeps the container open

    @property
    def identity(self) -> Hashable:
        number = ctypes.create_string_buffer(16)
        check(self._calls.dfs_obj2id(self.pointer, number))
        return self.container.uuid + number.raw

    def open(self, name: bytes) -> "Tuple[Node, bytes]":
        """Return an entry, and its target if it is a link to another container."""
        if len(name) > _LONGEST_NAME:
            raise system_error(errno.ENAMETOOLONG)
        pointer, mode, size = c_void_p(), c_uint32(), c_uint64(_LONGEST_ATTRIBUTE)
        value = ctypes.create_string_buffer(_LONGEST_ATTRIBUTE)
        entry = self.container.pointer, self.pointer, name, self.container.flags | os.O_NOFOLLOW
        attribute = 1, _LINK_ATTRIBUTE, (c_void_p * 1)(ctypes.addressof(value)), byref(size)
        check(self._calls.dfs_lookupx(*entry, byref(pointer), byref(mode), None, *attribute))
        node = Node(self.container, pointer, stat.S_IFMT(mode.value), self)
        return node, value.raw[: size.value].rstrip(b"\0") if node.kind == stat.S_IFDIR else b""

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
        size = library.DIRENT_SIZE
        entries, count = ctypes.create_string_buffer(most * size), c_uint32(most)
        arguments = self.container.pointer, self.pointer, byref(anchor), byref(count), entries
        check(self._calls.dfs_readdir(*arguments))
        raw = ctypes.string_at(entries, count.value * size)
        starts = range(library.DIRENT_NAME_AT, len(raw), size)
        return b"".join([raw[start : raw.index(0, start) + 1] for start in starts])

    def make_directory(self, name: bytes, object_class: int) -> None:
        dfs = self.container.pointer
        check(self._calls.dfs_mkdir(dfs, self.pointer, name, 0o755, object_class))

    def write_file(self, name: bytes, data: bytes) -> None:
        dfs, file = self.container.pointer, c_void_p()
        how = stat.S_IFREG | 0o644, os.O_RDWR | os.O_CREAT | os.O_TRUNC
        check(self._calls.dfs_open(dfs, self.pointer, name, *how, 0, 0, None, byref(file)))
        try:
            vectors = _vectors(ctypes.cast(data, c_void_p).value, len(data))  # type: ignore
            check(self._calls.dfs_write(dfs, file, byref(vectors), 0, None))
        finally:
            self.container.release(file)


class File(OpenFile):
    def __init__(self, node: Node) -> None:
        self._node = node
        size = c_uint64()
        check(node.container.calls.dfs_get_size(node.container.pointer, node.pointer, byref(size)))
        self.size = size.value

    def read_into(self, buffer: memoryview, offset: int) -> int:
        # Asking for more than there is would cost a further request.
        wanted, count = min(len(buffer), self.size - offset), c_uint64()
        if wanted > 0:
            container = self._node.container
            vectors = _vectors(ctypes.addressof(ctypes.c_char.from_buffer(buffer)), wanted)
            file = container.pointer, self._node.pointer
            check(container.calls.dfs_read(*file, byref(vectors), offset, byref(count), None))
        return count.value


def _vectors(address: Optional[int], size: int) -> Vectors:
    return Vectors(1, 0, ctypes.pointer(Vector(address, size, size)))
