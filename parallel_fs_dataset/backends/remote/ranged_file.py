"""A file that can seek, fetched by ranges that grow while it is read in order."""

import errno
import io
from typing import Any, BinaryIO, Callable, Optional, cast

from ..reader import file_changed

RANGE_NOT_SATISFIABLE = 416  # HTTP's answer to a range that starts past the end
FIRST_BLOCK = 1 << 18
_LARGEST_BLOCK = 1 << 24

ReadRange = Callable[[int, int], Optional[bytes]]  # from an offset and a length


class _RangedFile(io.RawIOBase):
    def __init__(self, name: str, size: int, fetch: ReadRange, start: bytes, largest: int):
        self.name = name
        self._size, self._fetch, self._largest = size, fetch, largest
        self._block, self._block_at = start, 0
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "cannot seek before the start", self.name)
        self._position = position
        return position

    def _take(self, count: int) -> memoryview:
        """Return up to ``count`` bytes from the position, after one request at most."""
        if self._position >= self._size:
            return memoryview(b"")
        offset = self._position - self._block_at
        if not 0 <= offset < len(self._block):
            in_order = offset == len(self._block)
            ahead = min(2 * len(self._block), self._largest) if in_order else 0
            length = min(max(count, ahead, FIRST_BLOCK), self._size - self._position)
            block = self._fetch(self._position, length) or b""
            if len(block) != length:
                raise file_changed(self.name)
            self._block, self._block_at, offset = block, self._position, 0
        data = memoryview(self._block)[offset : offset + count]
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join([self._take(self._size), self._take(self._size)])

    def close(self) -> None:
        self._block = b""
        super().close()


def ranged_file(
    name: str, size: int, fetch: ReadRange, start: bytes = b"", largest: int = _LARGEST_BLOCK
) -> BinaryIO:
    """``start`` has been fetched already. No more than ``largest`` bytes are read ahead."""
    return cast(BinaryIO, io.BufferedReader(_RangedFile(name, size, fetch, start, largest)))
