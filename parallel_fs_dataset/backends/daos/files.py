"""A seekable file on a driver. In a forked child it opens itself again."""

import errno
import io
import os
import sys
from typing import Any, Callable, ContextManager

from ...errors import system_error
from ...system.per_process import PerProcess
from .driver import OpenFile


class RawFile(io.RawIOBase):
    def __init__(
        self, name: str, opener: Callable[[], OpenFile], naming: Callable[[], ContextManager[None]]
    ) -> None:
        self.name = name
        self._opener = opener
        self._naming = naming
        self._position = 0
        self._opened: PerProcess[OpenFile] = PerProcess()
        self._file()

    def _file(self) -> OpenFile:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        with self._naming():
            return self._opened.get(self._opener)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file().size}
        if whence not in starts or starts[whence] + offset < 0:
            raise system_error(errno.EINVAL)
        self._position = starts[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        contents = self._read(len(view))
        view[: len(contents)] = contents
        return len(contents)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._read(sys.maxsize), b""))

    def _read(self, most: int) -> bytes:
        file = self._file()
        with self._naming():
            contents = file.read(self._position, most)
        self._position += len(contents)
        return contents

    def close(self) -> None:
        self._opened.drop()
        super().close()
