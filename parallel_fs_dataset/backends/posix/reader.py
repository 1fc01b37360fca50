"""Read the files of a local or mounted file system."""

import errno
import math
import os
from typing import BinaryIO, List, Optional, Sequence

from ..reader import Reader

_ONE_READ = 1 << 30  # Linux cuts a read short near 2 GiB


class PosixReader(Reader):
    def __init__(self, prefix: str) -> None:
        self._base = os.fsencode(prefix)

    def _path(self, relative: bytes) -> str:
        return os.fsdecode(self._base + relative).rstrip("/") or "/"  # the root may be a file

    def read(self, paths: Sequence[bytes]) -> List[bytes]:
        return [self.read_within(path, math.inf) or b"" for path in paths]

    def read_within(self, path: bytes, limit: float) -> Optional[bytes]:
        # Four system calls, where a file object makes seven. On a mount most are round trips.
        try:
            descriptor = os.open(self._base + path, os.O_RDONLY)
            try:
                size = os.fstat(descriptor).st_size
                if size > limit:
                    return None
                # Asking for one byte more shows whether the size was true.
                contents = os.read(descriptor, size + 1) if size < _ONE_READ else b""
                if len(contents) != size:
                    with open(descriptor, "rb", buffering=0, closefd=False) as file:
                        contents += file.readall()
                return contents
            finally:
                os.close(descriptor)
        except OSError as error:
            raise OSError(error.errno or errno.EIO, error.strerror, self._path(path)) from None

    def open(self, path: bytes) -> BinaryIO:
        return open(self._path(path), "rb")
