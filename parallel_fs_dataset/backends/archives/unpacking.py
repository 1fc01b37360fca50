"""Read ranges of compressed tars, without decompressing one again for each member.

While the ranges of a tar come in order, it is read in one pass and nothing is written. Otherwise it
is unpacked once, into a temporary file that has a place for every tar. That file has no name, so
nothing is left behind after a crash, and a DataLoader's workers inherit it, so one unpacks for all.

An archive on a storage that serves no ranges is copied into the same file, and so is fetched once.
"""

import collections
import errno
import fcntl
import itertools
import math
import os
import struct
import tempfile
import time
import weakref
from multiprocessing import context, reduction
from typing import Any, BinaryIO, Dict, Mapping, Optional, Set, Tuple, Union

from ...errors import Message, explain
from ...system import kernel
from ...system.per_process import PerProcess
from ..base import Storage
from ..reader import Progress, Range, Reader, Request, no_progress
from .compression import Decompressed
from .members import Archive, not_as_indexed
from .source import Source

_OPEN_PASSES = 8
# A pass may be repeated if it served half of its tar, or this many ranges and this share of it, as
# each of several workers does. Either way, what is decompressed stays in step with what is read.
_ORDERLY_RANGES, _ORDERLY_SHARE = 16, 1 / 32
_PIECE = 1 << 22
_POLL_SECONDS = 0.005
_COUNTER = struct.Struct("q")
_ADVICE = "set TMPDIR to a larger disk, or decompress the tar"


class _TemporaryFile:
    """A process that is being started inherits it. Any other pickle gets a new one."""

    def __init__(self, passed: Any = None) -> None:
        if passed is None:
            with tempfile.TemporaryFile(dir=kernel.temporary_folder()) as file:
                self.descriptor = os.dup(file.fileno())
        else:
            self.descriptor = passed.detach()
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def __reduce__(self) -> Tuple[Any, ...]:
        is_starting = context.get_spawning_popen() is not None
        return _TemporaryFile, (reduction.DupFd(self.descriptor) if is_starting else None,)

    def read(self, offset: int, length: int) -> bytes:
        data = os.pread(self.descriptor, length, offset)
        if data and len(data) < length:  # Linux cuts a read short near 2 GiB
            return data + self.read(offset + len(data), length - len(data))
        return data

    def write(self, offset: int, data: bytes) -> None:
        while data:
            written = os.pwrite(self.descriptor, data, offset)
            offset, data = offset + written, data[written:]


class _Pass:
    def __init__(self, stream: Decompressed) -> None:
        self.stream = stream
        self.ranges = self.bytes = 0


class _Passes:
    """One process's passes, by the number of the tar."""

    def __init__(self) -> None:
        self.open: Dict[int, _Pass] = collections.OrderedDict()
        self.spent: Set[int] = set()  # tars that may not be started again


class SequentialArchives(Reader):
    """Make one before workers start. A request's path is a key of ``archives``, in decimal."""

    concurrency = 1

    def __init__(self, storage: Storage, archives: Mapping[int, Archive]) -> None:
        self._storage = storage
        self._archives = archives
        # A tar's place starts with a count of the bytes that have been unpacked into it.
        sizes = [_COUNTER.size + each.unpacked_size for each in archives.values()]
        ends = itertools.accumulate(size + -size % _COUNTER.size for size in sizes)
        self._places = dict(zip(archives, [0, *ends]))
        self._file = _TemporaryFile()
        self._passes: PerProcess[_Passes] = PerProcess()

    def open(self, path: bytes) -> BinaryIO:
        raise NotImplementedError("this reader serves only ranges")

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> bytes:
        assert isinstance(request, Range)
        number = int(request.path)
        try:
            with self._passes.lock:
                data = self._read(number, request, progress)
            if len(data) != request.length:
                raise not_as_indexed()
        except OSError as error:
            raise explain(error, self._storage.path(self._archives[number].path)) from None
        return data

    def is_transient(self, error: Exception) -> bool:
        return self._storage.reader.is_transient(error)

    def close(self) -> None:
        self._passes.drop()

    def _read(self, number: int, request: Range, progress: Progress) -> bytes:
        end = request.offset + request.length
        if end > self._archives[number].unpacked_size:
            raise not_as_indexed()
        if self._unpacked(number) < end:
            is_compressed = self._archives[number].compression
            data = self._read_in_a_pass(number, request, progress) if is_compressed else None
            if data is not None:
                return data
            self._wait_until_unpacked(number, end, request, progress)
        return self._file.read(
            self._places[number] + _COUNTER.size + request.offset, request.length
        )

    def _stream(self, number: int, request: Range, progress: Progress) -> Decompressed:
        archive = self._archives[number]
        stored = Range(archive.path, archive.start, archive.size, request.version)
        return Decompressed(Source(self._storage.reader, stored, progress), archive.compression)

    def _read_in_a_pass(self, number: int, request: Range, progress: Progress) -> Optional[bytes]:
        """Return None if that would mean decompressing the tar yet again."""
        passes = self._passes.get(_Passes)
        current = passes.open.pop(number, None)  # and so it is dropped after an error
        if current is not None and request.offset < current.stream.position:
            self._end_pass(number, current, passes)
            current = None
        if current is None and number in passes.spent:
            return None
        current = current or _Pass(self._stream(number, request, progress))
        current.stream.source.progress = progress
        data = current.stream.read(request.offset, request.length)
        current.ranges, current.bytes = current.ranges + 1, current.bytes + len(data)
        passes.open[number] = current
        if len(passes.open) > _OPEN_PASSES:
            oldest = next(iter(passes.open))
            self._end_pass(oldest, passes.open.pop(oldest), passes)
        return data

    def _end_pass(self, number: int, ended: _Pass, passes: _Passes) -> None:
        share = _ORDERLY_SHARE if ended.ranges >= _ORDERLY_RANGES else 1 / 2
        if ended.bytes < share * self._archives[number].unpacked_size:
            passes.spent.add(number)

    def _unpacked(self, number: int) -> int:
        counter = self._file.read(self._places[number], _COUNTER.size)
        return int(_COUNTER.unpack(counter)[0]) if counter else 0

    def _wait_until_unpacked(
        self, number: int, end: int, request: Range, progress: Progress
    ) -> None:
        """The kernel drops the lock of a process that dies, and then another takes over."""
        descriptor, place, seen = self._file.descriptor, self._places[number], 0
        while seen < end:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
            except (BlockingIOError, PermissionError):
                time.sleep(_POLL_SECONDS)
            else:
                try:
                    self._unpack(number, request, progress)
                finally:
                    fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, place)
            before, seen = seen, self._unpacked(number)
            if seen > before:
                progress()

    def _unpack(self, number: int, request: Range, progress: Progress) -> None:
        place, archive = self._places[number], self._archives[number]
        size = archive.unpacked_size
        done, disk = self._unpacked(number), os.fstatvfs(self._file.descriptor)
        if 2 * (size - done) > disk.f_bavail * disk.f_frsize:
            cause = (
                f"reading it out of order means unpacking {size:,} bytes, which is past the limit"
                f" of half the free space in {tempfile.gettempdir()!r}"
            )
            raise OSError(errno.ENOSPC, Message(cause, _ADVICE))
        stream: Union[Source, Decompressed]
        if archive.compression:
            stream = self._stream(number, request, progress)
        else:
            file = Range(archive.path, 0, size, request.version)
            stream = Source(self._storage.reader, file, progress, whole=True)
        while done < size:
            piece = stream.read(done, min(_PIECE, size - done))
            if not piece:
                raise not_as_indexed()
            try:
                self._file.write(place + _COUNTER.size + done, piece)
                done += len(piece)
                self._file.write(place, _COUNTER.pack(done))
            except OSError as error:
                cause = f"{error.strerror} while unpacking it into {tempfile.gettempdir()!r}"
                raise OSError(error.errno, Message(cause, _ADVICE)) from None
