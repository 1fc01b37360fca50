"""The bytes of an archive, which may be a whole file or a part of one, on any storage."""

from __future__ import generator_stop

import contextlib
import io
import os
import time
from typing import Any, Callable, Iterator, Optional

from ...system import kernel
from ...system.retry import Retries
from ..reader import Progress, Range, Reader, Version, file_changed
from .members import not_as_indexed

_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


class Source:
    """Positions count from the start of the file. Every read is of the same version of it."""

    def __init__(self, reader: Reader, archive: Range, progress: Progress, whole: bool = False):
        """``whole`` says that the storage is already known to serve no ranges of the file."""
        self._reader = reader
        self.path = archive.path
        self.version = archive.version
        self.start = archive.offset
        self.end = archive.offset + archive.length
        self.progress = progress
        self.descriptor = -1  # of a local file, while ``open_source`` has it open
        self.is_fetched_whole = whole or not _retried(
            reader, lambda: reader.serves_ranges(self.path)
        )
        self._held_at, self._held = 0, b""
        if self.is_fetched_whole:
            self._held = _retried(reader, lambda: reader.read(self.path, progress))
            if len(self._held) < self.end or self.version not in (
                None,
                version_of(reader, self.path),
            ):
                raise not_as_indexed()

    def read(self, position: int, length: int) -> bytes:
        """Return these bytes, or as many of them as the archive has."""
        length = min(length, self.end - position)
        if length <= 0:
            return b""
        if not self._held_at <= position <= self._held_at + len(self._held) - length:
            self._held_at, self._held = position, self._fetch(position, length)
            self.progress()
        return self._held[position - self._held_at : position - self._held_at + length]

    def _fetch(self, position: int, length: int) -> bytes:
        if self.descriptor >= 0:
            data = os.pread(self.descriptor, length, position)
            if len(data) == length:
                return data
        request = Range(self.path, position, length, self.version)
        return _retried(self._reader, lambda: self._reader.read(request, self.progress)) or b""


def _retried(reader: Reader, action: Callable[[], Any]) -> Any:
    retries = Retries(_PAUSES, reader.is_transient)
    while True:
        with retries:
            return action()
        time.sleep(retries.pause)


def version_of(reader: Reader, path: bytes) -> Version:
    version: Optional[Version] = _retried(reader, lambda: reader.version(path))
    if version is not None:
        return version
    with reader.open(path) as file:
        return Version(file.seek(0, io.SEEK_END), 0)


@contextlib.contextmanager
def open_source(reader: Reader, archive: Range, progress: Progress) -> Iterator[Source]:
    source, local = Source(reader, archive, progress), reader.local_path(archive.path)
    if local is None:
        yield source
        return
    descriptor = kernel.opener(local, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = kernel.fstat(descriptor)
        if Version(status.st_size, status.st_mtime_ns) != archive.version:
            raise file_changed(os.fsdecode(local))
        source.descriptor = descriptor
        yield source
    finally:
        source.descriptor = -1  # a zip's links are read when they are followed, which may be later
        os.close(descriptor)
