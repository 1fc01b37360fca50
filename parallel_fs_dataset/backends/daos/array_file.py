"""An open file of the libdfs driver. It may grow, but a read raises once it has shrunk or gone."""

from __future__ import generator_stop

from typing import Tuple

from .arrays import Array
from .driver import OpenFile, changed_while_read
from .event_queue import Steps, run
from .operations import read_bytes, size_and_epoch
from .slot import Slot


class ArrayFile(OpenFile):
    def __init__(self, array: Array) -> None:
        self._array = array
        self.size = run(size_and_epoch, array)[0]

    def read(self, offset: int, most: int) -> bytes:
        length = min(most, self.size - offset)
        contents: bytes = run(self._read, (offset, length)) if length > 0 else b""
        return contents

    def _read(self, slot: Slot, wanted: Tuple[int, int]) -> Steps[bytes]:
        array, (offset, length) = self._array, wanted
        contents = yield from read_bytes(slot, array, offset, length)
        if len(contents) != length:
            raise changed_while_read()
        # Within a chunk the read was one request, so its length shows that the data was there.
        is_one_request = offset % array.chunk_size + length <= array.chunk_size
        if not is_one_request or offset + length == self.size:
            size, _ = yield from size_and_epoch(slot, array)
            if size < self.size:
                raise changed_while_read()
            self.size = size
        return contents
