"""Files that end in a seal: the sum of their 64-bit words, their length and a tag, as a uint64.

A seal shows a file that was cut short or zeroed in part, or that has another tag. It is no
defence against forgery, so only files of the process's own user count.
"""

import array
import math
import os
import sys
from typing import List, Optional

from ... import scanner
from ...system import kernel
from ..reader import Progress, Reads, Request, file_changed, no_progress, path_of
from .reader import PosixReader

SEAL_SIZE = 8


def seal_of(contents: bytes, tag: int) -> bytes:
    return ((scanner.checksum(contents) + tag) % (1 << 64)).to_bytes(SEAL_SIZE, sys.byteorder)


class SealedReader(PosixReader):
    """Gives a sealed file's contents without the seal, or an error if the seal does not hold."""

    def start_sealed(self, names: List[bytes], tags: List[int], limit: float) -> Optional[Reads]:
        return self._root.start(names, limit, array.array("Q", tags).tobytes())

    def requests(self, names: List[bytes], tags: List[int]) -> List[bytes]:
        """Return what ``read`` takes: each name with its tag."""
        return [b"%s\0%d" % pair for pair in zip(names, tags)]

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        name, tag = path_of(request).split(b"\0")
        with self.open(name) as file:
            status = kernel.fstat(file.fileno())
            if status.st_size > limit + SEAL_SIZE:
                return None
            contents, seal = file.read(max(0, status.st_size - SEAL_SIZE)), file.read()
        if status.st_uid != os.geteuid() or seal != seal_of(contents, int(tag)):
            raise file_changed(self._path(name))
        return contents
