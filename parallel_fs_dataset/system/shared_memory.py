"""Memory that child processes share with their parent, under any start method.

It is a file with no name, so nothing is left behind after a crash. On Linux it is a memfd, which
the size of /dev/shm does not limit. A child being started gets the descriptor; any other pickle
gets the bytes, and so stands alone.
"""

import mmap
import os
import weakref
from multiprocessing import context, reduction
from typing import Any, Tuple, Union

from ..errors import LIMIT_ADVICE, explaining_limits

Bytes = Union[bytes, bytearray, memoryview]

# Sharing holds two descriptors. Below this size a copy is cheaper, and a ConcatDataset of
# thousands of small indexes stays within the limit on open files.
SHARE_FROM = 1 << 20


@explaining_limits()
def nameless_file() -> int:
    """Return the descriptor of a new, empty file in memory, or failing that on disk."""
    try:
        if hasattr(os, "memfd_create"):
            return os.memfd_create("pfsd")
        import ctypes

        close_on_exec = 1
        descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"pfsd", close_on_exec)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return descriptor
    except (AttributeError, ImportError, OSError) as error:
        if getattr(error, "errno", None) in LIMIT_ADVICE:
            raise  # tempfile would meet the same limit, and blame the temporary folder
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


@explaining_limits()
def write_at(descriptor: int, data: Bytes, offset: int) -> None:
    rest = memoryview(data).cast("B")
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


class SharedBytes:
    """The whole of an open file, mapped. Takes over the descriptor."""

    def __init__(self, descriptor: int, writable: bool = False) -> None:
        self.descriptor = descriptor
        self._writable = writable
        self._close_descriptor = weakref.finalize(self, os.close, descriptor)
        self._close_descriptor.atexit = False
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        with explaining_limits():
            self.memory = mmap.mmap(descriptor, 0, access=access)

    @classmethod
    def zeros(cls, size: int) -> "SharedBytes":
        descriptor = nameless_file()
        os.ftruncate(descriptor, size)
        return cls(descriptor, writable=True)

    @classmethod
    def holding(cls, data: Bytes, writable: bool = False) -> "SharedBytes":
        descriptor = nameless_file()
        write_at(descriptor, data, 0)
        return cls(descriptor, writable)

    def close(self) -> None:
        """Release the descriptors now. No view of the memory may be alive."""
        self.memory.close()
        self._close_descriptor()

    def __reduce__(self) -> Tuple[Any, ...]:
        if context.get_spawning_popen() is None:
            return SharedBytes.holding, (self.memory[:], self._writable)
        return _inherit, (reduction.DupFd(self.descriptor), self._writable)


def _inherit(passed: Any, writable: bool) -> SharedBytes:
    return SharedBytes(passed.detach(), writable)


Frozen = Union[bytes, SharedBytes]


def freeze(data: Bytes) -> Frozen:
    """Return a read-only copy that is shared with child processes if it is large."""
    return SharedBytes.holding(data) if memoryview(data).nbytes >= SHARE_FROM else bytes(data)


def map_in(*frozen: Frozen) -> None:
    """Touch each page. Linux counts one that only a child has touched as that child's own."""
    for each in frozen:
        view_of(each)[:: mmap.PAGESIZE].tobytes()


def view_of(frozen: Frozen) -> memoryview:
    return memoryview(frozen if isinstance(frozen, bytes) else frozen.memory)
