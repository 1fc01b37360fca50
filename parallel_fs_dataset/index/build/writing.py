"""Write blocks into a table, and free each block once it is copied."""

import itertools
import os
from array import array
from typing import Dict, Iterable, List, Set

from ...packed import name_offsets, numbers_in, pack_numbers
from ...system.shared_memory import SHARE_FROM, Bytes, Frozen, SharedBytes, nameless_file, write_at
from ..table import MARK_EVERY, MEMBER_WIDTHS, Layout, Table
from .block import Block
from .merging import in_index_order, without_subtrees

_COLUMNS = ("sizes", "mtimes")


def build_table(blocks: List[Block], stat: bool = False, dropped: Iterable[bytes] = ()) -> Table:
    """Make a table of the blocks, without the ``dropped`` subtrees. Empties the list.

    The table has a column only if every file has a value. An empty table has them with ``stat``.
    """
    subtrees: Set[bytes] = set(dropped)
    if subtrees:
        blocks[:] = without_subtrees(blocks, subtrees)
    file_count = sum(block.file_count for block in blocks)
    room = {
        "names": sum(len(block.files.names) for block in blocks),
        "name_marks": 8 * -(-file_count // MARK_EVERY),
    }
    if any(block.archive for block in blocks):
        _reserve_for_members(blocks, room, file_count)
    for column in _COLUMNS:
        size = sum(len(getattr(block.files, column)) for block in blocks)
        if size == 8 * file_count and (file_count or stat):
            room[column] = size
    stamp_size = max((8 * len(block.stamps) // len(block.counts) for block in blocks), default=0)
    descriptor = nameless_file()
    try:
        writer = _Writer(descriptor, room, stamp_size)
        for block in in_index_order(blocks):
            writer.add(block)
        return writer.finish()
    finally:
        os.close(descriptor)


def _reserve_for_members(blocks: List[Block], room: Dict[str, int], file_count: int) -> None:
    """Members cannot be read without their sizes, so a file beside them that has none gets -1."""
    for at, block in enumerate(blocks):
        if not block.files.sizes:
            unknown = pack_numbers([-1]) * block.file_count
            blocks[at] = block._replace(files=block.files._replace(sizes=unknown))
    room["sizes"] = 8 * file_count
    for column, width in MEMBER_WIDTHS.items():
        if column != "lengths" or any(block.members.lengths for block in blocks):
            room[column] = width * file_count


class _Writer:
    """Writes files at once. Directories are far fewer, so they are buffered and written last."""

    def __init__(self, descriptor: int, room: Dict[str, int], stamp_size: int) -> None:
        self._descriptor = descriptor
        self._stamp_size = stamp_size
        self._layout: Layout = {}
        self._end = 0
        for section, size in room.items():
            self._reserve(section, size)
        self._file_count = 0
        self._directories = bytearray()
        self._stamps = bytearray()
        self._archives = {b"": 0}  # the number of each record
        self._directory_archives = array("q")
        self._counts = array("q", [0])
        self._last_directory = b"\0"  # equal to no path

    def _reserve(self, section: str, size: int) -> None:
        self._layout[section] = (self._end, 0)
        self._end += size + -size % 8

    def _append(self, section: str, data: Bytes) -> None:
        offset, size = self._layout[section]
        write_at(self._descriptor, data, offset + size)
        self._layout[section] = (offset, size + len(data))

    def add(self, block: Block) -> None:
        names, offset = block.files.names, self._layout["names"][1]
        self._append("name_marks", name_offsets(names, MARK_EVERY, self._file_count, offset))
        self._append("names", names)
        for column in _COLUMNS:
            if column in self._layout:
                self._append(column, getattr(block.files, column))
        for (column, width), data in zip(MEMBER_WIDTHS.items(), block.members):
            if column in self._layout:
                self._append(column, data or bytes(width * block.file_count))
        self._file_count += block.file_count
        if block.last_directory == self._last_directory:
            self._counts[-1] += block.file_count
            return
        self._last_directory = block.last_directory
        self._directories += block.directories
        self._counts.frombytes(block.counts)
        if "offsets" in self._layout:
            number = self._archives.setdefault(block.archive, len(self._archives))
            self._directory_archives += array("q", [number]) * (len(block.counts) // 8)
        self._stamps += block.stamps or bytes(self._stamp_size * len(numbers_in(block.counts)))

    def finish(self) -> Table:
        sections: Dict[str, Bytes] = {
            "directories": self._directories,
            "directory_marks": name_offsets(self._directories, MARK_EVERY, 0, 0),
            "starts": pack_numbers(itertools.accumulate(self._counts)),
        }
        if self._stamp_size:
            sections["stamps"] = self._stamps
        if "offsets" in self._layout:
            sections["archives"] = b"".join(self._archives)
            sections["archive_ends"] = pack_numbers(itertools.accumulate(map(len, self._archives)))
            sections["directory_archives"] = self._directory_archives.tobytes()
        for section, data in sections.items():
            self._reserve(section, len(data))
            self._append(section, data)
        buffer: Frozen
        if self._end < SHARE_FROM:
            buffer = os.pread(self._descriptor, self._end, 0)
        else:
            buffer = SharedBytes(os.dup(self._descriptor))
        return Table(buffer, self._layout)
