"""A block is consecutive directories with their files. Walkers send blocks to build a table."""

import itertools
from typing import Iterator, List, NamedTuple, Optional, Sequence

from ...packed import Files, directory_key, join_paths, numbers_in, pack, pack_numbers, unpack
from ...system.shared_memory import Bytes
from ..table import MEMBER_WIDTHS, MemberColumns


class Block(NamedTuple):
    """At least one directory, in index order, each with some or all of its files, sorted."""

    directories: bytes
    counts: bytes  # files in each directory
    lengths: bytes  # bytes of names in each directory
    files: Files
    stamps: bytes = b""  # empty, or a record for each directory
    archive: bytes = b""  # the record of the archive that all these directories are in, if any
    members: MemberColumns = MemberColumns()

    @property
    def columns(self) -> List[Bytes]:
        """All that grows with the number of files."""
        return [*self.files, *self.members]

    def with_columns(self, columns: Sequence[Bytes]) -> "Block":
        return self._replace(files=Files(*columns[:3]), members=MemberColumns(*columns[3:]))

    @property
    def file_count(self) -> int:
        return sum(numbers_in(self.counts))

    @property
    def first_directory(self) -> bytes:
        return self.directories[: self.directories.index(0)]

    @property
    def last_directory(self) -> bytes:
        return self.directories[self.directories.rfind(0, 0, -1) + 1 : -1]

    def one_by_one(self) -> Iterator["Block"]:
        """Yield a block for each directory, without copying its files."""
        names, sizes, mtimes = (memoryview(column) for column in self.files)
        places = list(zip((memoryview(one) for one in self.members), MEMBER_WIDTHS.values()))
        stamp_size = len(self.stamps) * 8 // len(self.counts)
        row = offset = 0
        for at, (directory, count, length) in enumerate(
            zip(unpack(self.directories), numbers_in(self.counts), numbers_in(self.lengths))
        ):
            rows, own = slice(8 * row, 8 * (row + count)), slice(8 * at, 8 * at + 8)
            files = Files(names[offset : offset + length], sizes[rows], mtimes[rows])
            stamp = self.stamps[stamp_size * at : stamp_size * (at + 1)]
            block = Block(directory + b"\0", self.counts[own], self.lengths[own], files, stamp)
            if self.archive:
                members = (column[width * row : width * (row + count)] for column, width in places)
                block = block._replace(archive=self.archive, members=MemberColumns(*members))
            yield block
            row, offset = row + count, offset + length

    def packed_paths(self, prefix: bytes = b"") -> bytes:
        stops = pack_numbers(itertools.accumulate(numbers_in(self.counts)))
        return join_paths(prefix, self.directories, stops, 0, self.files.names)


class BlockMaker:
    """Gathers directories into blocks, and starts a new block when one comes out of order."""

    def __init__(self) -> None:
        self._blocks: List[Block] = []
        self._last_key: Optional[bytes] = None
        self._directories: List[bytes] = []
        self._files: List[Files] = []
        self._stamps: List[bytes] = []

    def add(self, directory: bytes, files: Files, stamp: bytes = b"") -> None:
        """Add a directory whose files are sorted."""
        key = directory_key(directory)
        if self._last_key is not None and key <= self._last_key:
            self._flush()
        self._last_key = key
        self._directories.append(directory)
        self._files.append(files)
        self._stamps.append(stamp)

    def add_block(self, block: Block) -> None:
        self._flush()
        self._blocks.append(block)

    def finish(self) -> List[Block]:
        self._flush()
        return self._blocks

    def _flush(self) -> None:
        if not self._directories:
            return
        counts = [bytes(files.names).count(0) for files in self._files]
        names, *columns = map(b"".join, zip(*self._files))
        whole = [column if len(column) == 8 * sum(counts) else b"" for column in columns]
        stamp_size = max(map(len, self._stamps))
        self._blocks.append(
            Block(
                pack(self._directories),
                pack_numbers(counts),
                pack_numbers(len(files.names) for files in self._files),
                Files(names, *whole),
                b"".join(stamp.ljust(stamp_size, b"\0") for stamp in self._stamps),
            )
        )
        self._last_key, self._directories, self._files, self._stamps = None, [], [], []
