"""Read a file as it was at one moment, or raise: never cut, and never padded.

DAOS erases a file's data as soon as it is unlinked or replaced, and then answers reads of it with
success: with nothing past the end, and with zeros before it. Only a query to each of the file's
targets gives its size, since it may be sparse. So the size is asked first, and a read that takes
more than one request is believed only if the file shows no change after it.
"""

from __future__ import generator_stop

import ctypes
import errno
import stat
from typing import Optional, Tuple

from ...packed import DIRECTORY, FILE, LINK, LINKED_DIRECTORY
from ...system.clock import SECOND, now
from ..reader import Range, Version, file_changed
from .arrays import (
    Array,
    FetchedArray,
    LookedUpArray,
    fetch_entry,
    knows_layout,
    links_to_container,
)
from .driver import changed_while_read
from .event_queue import Steps
from .handles import LONGEST_NAME, Node
from .library import check_daos
from .path_resolution import Tree, split
from .slot import Slot

NO_VERSION = Version(0, 0)

_PIECE = 8 << 20
_RECENT_SECONDS = 5
_UNLINK_SECONDS = 0.1  # how long an unlink may take from erasing the data to removing the name


def describe(
    slot: Slot, directory: Node, name: bytes, with_version: bool
) -> Steps[Tuple[int, Version]]:
    """Return an entry's kind, without following a link. The layout must be known."""
    entry = yield from fetch_entry(slot, directory, name)
    if stat.S_ISDIR(entry.mode):
        is_link = yield from links_to_container(slot, directory, name)
        return LINKED_DIRECTORY if is_link else DIRECTORY, NO_VERSION
    if not stat.S_ISREG(entry.mode):
        return LINK, NO_VERSION
    if not with_version:
        return FILE, NO_VERSION
    array = FetchedArray(directory, name, entry)
    try:
        return FILE, (yield from array.version(slot))
    finally:
        array.close()


def _open(slot: Slot, tree: Tree, path: bytes) -> Steps[Array]:
    parent, name = split(path)
    try:
        directory = tree.directory(parent)
        if knows_layout(directory) and name.strip(b".") and len(name) <= LONGEST_NAME:
            entry = yield from fetch_entry(slot, directory, name)
            if stat.S_ISREG(entry.mode):
                return FetchedArray(directory, name, entry)
    except FileNotFoundError:
        pass  # The lookup finds out whether a directory has been replaced.
    return LookedUpArray(tree.entry(path))


def version_of(slot: Slot, tree: Tree, path: bytes) -> Steps[Version]:
    array = yield from _open(slot, tree, path)
    try:
        return (yield from array.version(slot))
    finally:
        array.close()


def read_whole(slot: Slot, tree: Tree, path: bytes, limit: float) -> Steps[Optional[bytes]]:
    """Return None for a file of more than ``limit`` bytes."""
    array = yield from _open(slot, tree, path)
    try:
        size, epoch = yield from size_and_epoch(slot, array)
        if size > limit:
            return None
        if not size:
            return b""
        contents = yield from array.read_at_once(slot, size)
        if contents is None:
            contents = yield from read_bytes(slot, array, 0, size)
            if len(contents) != size or (yield from size_and_epoch(slot, array)) != (size, epoch):
                raise changed_while_read()
        return contents
    finally:
        array.close()


def read_range(slot: Slot, tree: Tree, wanted: Range) -> Steps[bytes]:
    array = yield from _open(slot, tree, wanted.path)
    try:
        before = wanted.version or (yield from array.version(slot))
        if wanted.offset + wanted.length > before.size:
            raise file_changed("")
        contents = yield from read_bytes(slot, array, wanted.offset, wanted.length)
        after = yield from array.version(slot)
    finally:
        array.close()
    # An index that the pydaos driver made has no mtimes.
    is_same = after.size == before.size and before.mtime in (0, after.mtime)
    if len(contents) != wanted.length or not is_same:
        raise file_changed("") if wanted.version else changed_while_read()
    return contents


def read_bytes(slot: Slot, array: Array, offset: int, length: int) -> Steps[bytes]:
    """Return what DAOS gives, which may be short, and may be padded if the file has changed."""
    if not length:
        return b""
    slot.new_buffer(length)
    for at in range(0, length, _PIECE):
        piece = min(_PIECE, length - at)
        slot.read_array(array.handle, offset + at, piece, at)
        yield None
        if slot.bytes_read != piece:
            return slot.take_buffer(at + slot.bytes_read)
    return slot.take_buffer(length)


def size_and_epoch(slot: Slot, array: Array) -> Steps[Tuple[int, int]]:
    """The epoch is that of the last write. Raises ESTALE for a file that has been erased."""
    slot.stat_array(array.handle)
    yield None
    size, epoch = slot.status.size, slot.status.epoch
    if not size:
        try:
            yield from _confirm_empty(slot, array)
        except FileNotFoundError as error:
            raise changed_while_read() from error
    return size, epoch


def _recently() -> int:
    return now() - _RECENT_SECONDS * SECOND


def _confirm_empty(slot: Slot, array: Array) -> Steps[None]:
    """An erased file looks like an empty one, and keeps its name for a moment longer.

    Waiting that moment would slow a dataset of many empty files. So it is spent only on a file
    that is new, or that had data a few seconds ago.
    """
    calls, recently = array.container.calls, _recently()
    past, epoch = ctypes.c_uint64(), calls.d_unixnsec2hlc(recently)
    check_daos(calls.daos_tx_open_snap(array.container.handle, epoch, ctypes.byref(past), None))
    try:
        slot.stat_array(array.handle, past.value)
        yield None
        had_data = bool(slot.status.size)
    except OSError as error:
        if error.errno == errno.ETIMEDOUT:
            raise
        had_data = True  # The server need not answer for a moment that has no snapshot.
    finally:
        calls.daos_tx_close(past, None)
    if (yield from array.find_again(slot)) > recently or had_data:
        yield _UNLINK_SECONDS
        yield from array.find_again(slot)
