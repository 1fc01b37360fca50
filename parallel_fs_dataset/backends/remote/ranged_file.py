"""A remote file that can seek, fetched by ranges that grow while it is read in order."""

import errno
import io
from typing import Any, BinaryIO, Callable, cast

from ..reader import file_changed

FIRST_BLOCK = 1 << 18
_LARGEST_BLOCK = 1 << 24


class _RangedFile(io.RawIOBase):
    def __init__(self, name: str, size: int, start: bytes, fetch: Callable[[int, int], bytes]):
        self.name = name
        self._size, self._fetch = size, fetch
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
            ahead = min(2 * len(self._block), _LARGEST_BLOCK) if in_order else 0
            length = min(max(count, ahead, FIRST_BLOCK), self._size - self._position)
            self._block = self._fetch(self._position, length)
            if len(self._block) != length:
                raise file_changed(self.name)
            self._block_at, offset = self._position, 0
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


def ranged_file(name: str, size: int, start: bytes, fetch: Callable[[int, int], bytes]) -> BinaryIO:
    """``start`` has been fetched already. ``fetch`` takes an offset and a length."""
    return cast(BinaryIO, io.BufferedReader(_RangedFile(name, size, start, fetch)))
