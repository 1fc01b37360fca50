"""Hold blocks until the listing ends: in memory up to a budget, then in a temporary file."""

import contextlib
import mmap
from typing import IO, List, Optional, Tuple

from ...errors import Message
from ...system import kernel
from ...system.shared_memory import Bytes
from .block import Block

MEMORY_BUDGET = 128 << 20
_MAP_FROM = 1 << 16
_ALL_PAGES_AT_ONCE = getattr(mmap, "MAP_POPULATE", 0)  # far cheaper than a fault for each


def size_of(block: Block) -> int:
    return sum(
        map(len, [block.directories, block.counts, block.lengths, *block.columns, block.stamps])
    )


def _mapped(column: Bytes) -> Bytes:
    """Move a large column off the heap, which would not give freed memory back to the system."""
    if not isinstance(column, bytes) or len(column) < _MAP_FROM:
        return column
    memory = mmap.mmap(-1, len(column), mmap.MAP_PRIVATE | _ALL_PAGES_AT_ONCE)
    memory.write(column)
    return memoryview(memory)


class Spool:
    def __init__(self) -> None:
        self._held: List[Block] = []
        self._held_size = 0
        self._spilled: List[Tuple[Block, List[slice]]] = []
        self._file: Optional[IO[bytes]] = None

    def add(self, block: Block) -> None:
        size = sum(map(len, block.columns))
        if size and self._held_size + size > MEMORY_BUDGET:
            self._spill(block)
        else:
            self._held.append(block.with_columns([*map(_mapped, block.columns)]))
            self._held_size += size

    def _spill(self, block: Block) -> None:
        import tempfile

        try:
            if self._file is None:
                folder = kernel.temporary_folder()
                self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - see close
            places = []
            for column in block.columns:
                start = self._file.tell()
                places.append(slice(start, start + self._file.write(column)))
            self._file.flush()
        except OSError as error:
            cause = Message(
                f"{error.strerror} while spilling a large listing", "set TMPDIR to a larger disk"
            )
            raise OSError(error.errno, cause, tempfile.gettempdir()) from error
        self._spilled.append((block.with_columns([b""]), places))

    def drain(self) -> List[Block]:
        """Hand over every block. Spilled files are mapped, not read."""
        blocks, self._held, self._held_size = self._held, [], 0
        if self._file is not None:
            size = self._file.tell()  # libpil4dfs would fail the fstat by which mmap finds it
            view = memoryview(mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ))
            for block, places in self._spilled:
                blocks.append(block.with_columns([view[place] for place in places]))
        self.close()
        return blocks

    def close(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):  # closing repeats a write that already raised
                self._file.close()
        self._file, self._spilled = None, []
