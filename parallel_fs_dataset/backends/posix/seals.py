"""Files that end in a seal: the sum of their 64-bit words, their length and a stamp, as a uint64.

A seal shows a file that was cut short or zeroed in part, or that has another stamp. It is no
defence against forgery, so only files of the process's own user count.
"""

import array
import math
import os
import sys
from typing import List, Optional

from ... import scanner
from ..reader import Progress, Reads, Request, file_changed, no_progress, path_of
from .reader import PosixReader

SEAL_SIZE = 8


def seal_of(contents: bytes, stamp: int) -> bytes:
    return ((scanner.checksum(contents) + stamp) % (1 << 64)).to_bytes(SEAL_SIZE, sys.byteorder)


class SealedReader(PosixReader):
    """Gives a sealed file's contents without the seal, or an error if the seal does not hold."""

    def start_sealed(self, names: List[bytes], stamps: List[int], limit: float) -> Optional[Reads]:
        return self._root.start(names, limit, array.array("Q", stamps).tobytes())

    def requests(self, names: List[bytes], stamps: List[int]) -> List[bytes]:
        """Return what ``read`` takes: each name with its stamp."""
        return [b"%s\0%d" % pair for pair in zip(names, stamps)]

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        name, stamp = path_of(request).split(b"\0")
        with self.open(name) as file:
            status = os.fstat(file.fileno())
            if status.st_size > limit + SEAL_SIZE:
                return None
            contents, seal = file.read(max(0, status.st_size - SEAL_SIZE)), file.read()
        if status.st_uid != os.geteuid() or seal != seal_of(contents, int(stamp)):
            raise file_changed(self._path(name))
        return contents
