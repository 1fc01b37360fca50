"""A driver's open file as an ordinary binary one, whose errors are guarded like any other call."""

import io
from typing import Any, BinaryIO, Callable, ContextManager, cast


class _GuardedFile(io.RawIOBase):
    def __init__(self, file: Any, name: str, guard: Callable[[], ContextManager[Any]]) -> None:
        self._file = file
        self._guard = guard
        self.name = name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._guard():
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        with self._guard():
            return bytes(self._file.read())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with self._guard():
            self._file.seek(offset, whence)  # not every driver returns the position
            return int(self._file.tell())

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._guard():
                self._file.close()


def guarded_file(file: Any, name: str, guard: Callable[[], ContextManager[Any]]) -> BinaryIO:
    """``guard`` also keeps the file's connection alive."""
    return cast(BinaryIO, io.BufferedReader(_GuardedFile(file, name, guard)))
