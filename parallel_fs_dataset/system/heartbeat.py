"""How a working thread shows which task it has, and that it is making progress.

A heartbeat is plain shared memory, so it can be read from a process that is stopped, stuck or
dead, and written from C without the GIL. ``struct heartbeat`` in scanner.h is the same layout.
"""

import struct
from typing import Any, NamedTuple, Optional

_BEATS, _LABEL_SIZE, _THREAD_IDENT, _KERNEL_THREAD = range(4)
_HEADER = struct.Struct("4q")
_LABEL_LIMIT = 4096
_IDLE = -1

HEARTBEAT_SIZE = _HEADER.size + _LABEL_LIMIT


class Heartbeat:
    """The writing side. Each belongs to one thread."""

    def __init__(self, memory: Optional[memoryview] = None) -> None:
        self.memory = memoryview(bytearray(HEARTBEAT_SIZE)) if memory is None else memory
        self._numbers = self.memory[: _HEADER.size].cast("q")
        self.rest()

    def sign(self, thread_ident: int, kernel_thread: int) -> None:
        self._numbers[_THREAD_IDENT] = thread_ident
        self._numbers[_KERNEL_THREAD] = kernel_thread

    def start(self, label: bytes) -> None:
        """Record the path that the next storage calls are for."""
        label = label[:_LABEL_LIMIT]
        self.memory[_HEADER.size : _HEADER.size + len(label)] = label
        self._numbers[_LABEL_SIZE] = len(label)
        self.beat()

    def beat(self) -> None:
        """Record that a storage call has returned."""
        self._numbers[_BEATS] += 1

    def rest(self) -> None:
        self._numbers[_LABEL_SIZE] = _IDLE
        self.beat()


class HeartbeatSample(NamedTuple):
    beats: int  # 0 until the thread has started
    label: Optional[bytes]  # None while it has no task
    thread_ident: int
    kernel_thread: int


def read_heartbeat(memory: Any, offset: int) -> HeartbeatSample:
    beats, size, thread_ident, kernel_thread = _HEADER.unpack_from(memory, offset)
    start = offset + _HEADER.size
    label = bytes(memory[start : start + size]) if beats and size != _IDLE else None
    return HeartbeatSample(beats, label, thread_ident, kernel_thread)
