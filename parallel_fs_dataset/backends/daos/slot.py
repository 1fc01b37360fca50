"""An event, and the memory that an asynchronous call reads and writes until it completes.

A slot has at most one call in flight. It is never freed, and it holds that call's buffer, so no
error, timeout or cancellation can free memory that DAOS may still write to.
"""

import ctypes
import io
import itertools
from ctypes import addressof, pointer
from typing import Any, Optional

from .library import check_daos
from .structures import (
    ArrayDescriptor,
    ArrayRange,
    ArrayStatus,
    Descriptor,
    Event,
    Extent,
    ExtentMap,
    Key,
    Vector,
    Vectors,
)

NOW = 0  # in place of a transaction's handle

_DKEY_MUST_EXIST = 1 << 3
_SINGLE_VALUE, _ARRAY = 1, 2
_EVERY_EXTENT = 1
_MOST_EXTENTS = 256
_SCRATCH_SIZE = 256


class Slot:
    """Each method that starts a call raises only if the call is not in flight."""

    def __init__(self, calls: Any, queue: int) -> None:
        self.event = Event()
        self.scratch = ctypes.create_string_buffer(_SCRATCH_SIZE)
        self.status = ArrayStatus()
        self.buffer: Optional[io.BytesIO] = None
        self._calls = calls
        self._event = addressof(self.event)
        self._start = 0  # the buffer's address
        self._dkey, self._extent, self._vector = Key(), Extent(), Vector()
        self._descriptor = Descriptor(count=1)
        self._akey = self._descriptor.akey
        self._vectors = Vectors(1, 0, pointer(self._vector))
        self._extents = (ctypes.c_uint64 * (2 * _MOST_EXTENTS))()
        self._map = ExtentMap(_ARRAY, _MOST_EXTENTS, 0, _EVERY_EXTENT)
        self._map.extents = addressof(self._extents)
        self._range = ArrayRange()
        self._array_descriptor = ArrayDescriptor(1, pointer(self._range))
        check_daos(calls.daos_event_init(self._event, queue, None))

    def new_buffer(self, size: int) -> None:
        """It is zeroed, since DAOS leaves some holes of a sparse file untouched."""
        self.buffer = io.BytesIO(bytes(size))  # which gives its bytes back without a copy
        self._start = addressof(ctypes.c_char.from_buffer(self.buffer.getbuffer()))

    def take_buffer(self, size: int) -> bytes:
        assert self.buffer is not None
        buffer, self.buffer = self.buffer, None
        buffer.truncate(size)
        return buffer.getvalue()

    def fetch_record(self, handle: int, dkey: bytes, akey: bytes, size: int) -> None:
        """Fetch the start of an array of bytes into ``scratch``. The dkey must exist."""
        self._point_at(addressof(self.scratch), size)
        self._fetch(handle, _DKEY_MUST_EXIST, dkey, akey, _ARRAY, None)

    def fetch_value(self, handle: int, dkey: bytes, akey: bytes) -> None:
        """Fetch a single value into ``scratch``. The dkey must exist."""
        self._point_at(addressof(self.scratch), _SCRATCH_SIZE)
        self._fetch(handle, _DKEY_MUST_EXIST, dkey, akey, _SINGLE_VALUE, None)

    def fetch_with_extents(self, handle: int, dkey: bytes, akey: bytes, size: int) -> None:
        """Fetch the start of an array of bytes into a new buffer, and learn which bytes exist."""
        self.new_buffer(size)
        self._point_at(self._start, size)
        self._map.count = 0
        self._fetch(handle, 0, dkey, akey, _ARRAY, addressof(self._map))

    @property
    def found_anything(self) -> bool:
        return bool(self._descriptor.record_size and self._vectors.filled)

    def found_exactly(self, size: int) -> bool:
        """Say whether the extents that were fetched are the first ``size`` bytes, with no hole."""
        count = self._map.count
        if not 0 < count <= _MOST_EXTENTS:
            return False
        starts, lengths = self._extents[: 2 * count : 2], self._extents[1 : 2 * count : 2]
        return [*starts, size] == [0, *itertools.accumulate(lengths)]

    def stat_array(self, handle: int, transaction: int = NOW) -> None:
        """Fill in ``status``."""
        status = addressof(self.status)
        check_daos(self._calls.daos_array_stat(handle, transaction, status, self._event))

    def read_array(self, handle: int, offset: int, size: int, at: int) -> None:
        """Read into the buffer, at this place in it."""
        self._point_at(self._start + at, size)
        self._range.start, self._range.length = offset, size
        wanted, vectors = addressof(self._array_descriptor), addressof(self._vectors)
        check_daos(self._calls.daos_array_read(handle, NOW, wanted, vectors, self._event))

    @property
    def bytes_read(self) -> int:
        return int(self._array_descriptor.found)

    def _point_at(self, address: int, size: int) -> None:
        vector = self._vector
        vector.buffer = address
        vector.capacity = vector.length = self._extent.length = size
        self._vectors.filled = 0

    def _fetch(
        self, handle: int, flags: int, dkey: bytes, akey: bytes, kind: int, extents: Optional[int]
    ) -> None:
        key, descriptor = self._dkey, self._descriptor
        key.text, self._akey.text = dkey, akey
        key.capacity = key.length = len(dkey)
        self._akey.capacity = self._akey.length = len(akey)
        descriptor.type = kind
        if kind == _ARRAY:
            descriptor.record_size, descriptor.extents = 1, addressof(self._extent)
        else:
            descriptor.record_size, descriptor.extents = self._vector.length, None
        what = addressof(key), 1, addressof(descriptor), addressof(self._vectors), extents
        check_daos(self._calls.daos_obj_fetch(handle, NOW, flags, *what, self._event))
