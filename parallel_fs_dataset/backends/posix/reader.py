"""Read the files of a local or mounted file system.

The C extension takes whole batches. The methods that read here are its Python twin, which runs in
the engine's threads and likewise asks the kernel for several files at once where opens are quick.
"""

import contextlib
import errno
import functools
import math
import os
from time import perf_counter
from typing import BinaryIO, List, Optional, Sequence, Tuple

from ...system import kernel
from ..reader import (
    Progress,
    Range,
    Reader,
    Reads,
    Request,
    Version,
    file_changed,
    no_progress,
    path_of,
    read_in_pieces,
)
from .native_reads import NativeRoot, stop_idle_threads

_SLOW_OPEN_SECONDS = 100e-6
_OPEN_AT_ONCE = 4  # by each of 32 threads, which must stay well under a limit of 256 descriptors
_LARGEST_ADVICE = 32 << 20


class PosixReader(Reader):
    def __init__(self, prefix: str) -> None:
        self._root = NativeRoot(os.fsencode(prefix))

    def _path(self, relative: bytes) -> str:
        return os.fsdecode(self._root.path(relative))

    def start(self, requests: Sequence[Request], limit: float) -> Optional[Reads]:
        return self._root.start(requests, limit)

    def start_versions(self, paths: Sequence[bytes]) -> Optional[Reads]:
        return self._root.start_versions(paths)

    def stop_threads(self) -> None:
        stop_idle_threads()

    def open(self, path: bytes) -> BinaryIO:
        return open(self._path(path), "rb", opener=kernel.opener)

    def read_at_once(self, path: bytes) -> Optional[bytes]:
        return self._root.read_cached(path)

    def local_path(self, path: bytes) -> bytes:
        return self._root.path(path)

    def opens_at_once(self, path: bytes) -> bool:
        return self._root.is_cached(path)

    def version(self, path: bytes) -> Version:
        status = kernel.call(os.stat, self._path(path))
        return Version(status.st_size, status.st_mtime_ns)

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        try:
            with contextlib.ExitStack() as stack:
                return self._read_file(
                    request, *self._open_file(request, stack, progress), progress, limit
                )
        except OSError as error:
            path = self._path(path_of(request))
            raise OSError(error.errno or errno.EIO, error.strerror, path) from None

    def read_batch(
        self, requests: Sequence[Request], progress: Progress, limit: float = math.inf
    ) -> List[Optional[bytes]]:
        with contextlib.ExitStack() as stack:
            files = []
            for request in requests:
                descriptor, size = self._open_file(request, stack, progress)
                files.append((request, descriptor, size))
                if hasattr(os, "posix_fadvise") and 0 < size <= min(limit, _LARGEST_ADVICE):
                    offset = request.offset if isinstance(request, Range) else 0
                    os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_WILLNEED)
            return [self._read_file(*file, progress, limit) for file in files]

    def _open_file(
        self, request: Request, stack: contextlib.ExitStack, progress: Progress
    ) -> Tuple[int, int]:
        """Return a descriptor at the first byte to read, and the number of bytes."""
        # A file object would make three more system calls. On a mount most are round trips.
        started = perf_counter()
        descriptor = kernel.opener(self._root.path(path_of(request)), os.O_RDONLY)
        stack.callback(os.close, descriptor)
        self.batch_size = 1 if perf_counter() - started > _SLOW_OPEN_SECONDS else _OPEN_AT_ONCE
        progress()
        status = kernel.fstat(descriptor)
        if isinstance(request, bytes):
            return descriptor, status.st_size
        if request.version and request.version[:2] != (status.st_size, status.st_mtime_ns):
            raise file_changed(self._path(request.path))
        os.lseek(descriptor, request.offset, os.SEEK_SET)
        return descriptor, request.length

    def _read_file(
        self, request: Request, descriptor: int, size: int, progress: Progress, limit: float
    ) -> Optional[bytes]:
        read = functools.partial(os.read, descriptor)
        if isinstance(request, bytes):
            return None if size > limit else read_in_pieces(read, progress, expected=size)
        contents = read_in_pieces(read, progress, most=size)
        if len(contents) != size:
            raise file_changed(self._path(request.path))
        return contents
