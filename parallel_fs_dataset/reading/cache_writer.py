"""Add copies to the local cache, as far as there is room.

A copy is written in place, with no temporary file and no fsync: its seal shows whether it is whole.
"""

import contextlib
import errno
import math
import os
import threading
from typing import List, NamedTuple, Optional

from ..backends.posix.seals import SEAL_SIZE, seal_of
from ..errors import Message
from ..system import kernel
from .ledger import Ledger

_KEPT_FREE = 0.1  # of the disk's blocks and inodes, where no size is given


class Copy(NamedTuple):
    name: bytes  # "ab/cdef..."
    contents: bytes
    tag: int


class CacheWriter:
    """Each process has its own."""

    def __init__(self, folder: bytes, size: Optional[int]) -> None:
        self._folder = folder
        self._size = size
        self._ledger = Ledger(kernel.path(folder))
        self._lock = threading.Lock()

    def exists(self) -> bool:
        return os.path.lexists(kernel.path(self._folder))

    def write(self, copies: List[Copy]) -> bool:
        """Return False if some did not fit."""
        with self._lock, contextlib.ExitStack() as stack:
            folder = self._open_folder()
            stack.callback(os.close, folder)
            stack.enter_context(self._ledger.opened(folder))
            growths = [len(copy.contents) + SEAL_SIZE - _size_of(copy, folder) for copy in copies]
            if self._size is not None and self._ledger.total() + sum(growths) > self._size:
                self._ledger.recount_if_cleaned()
            chosen = self._book(growths, folder)
            unwritten = sum(growths[at] for at in chosen)
            try:
                for at in chosen:
                    _write(copies[at], folder)
                    unwritten -= growths[at]
            except OSError:
                with contextlib.suppress(OSError):
                    self._ledger.book(-unwritten)
                raise
            return len(chosen) == len(copies)

    def _open_folder(self) -> int:
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        if not self.exists():
            kernel.call(os.makedirs, self._folder, 0o700, exist_ok=True)
        folder = kernel.opener(self._folder, flags)
        try:
            status = kernel.fstat(folder)
            if status.st_uid != os.geteuid():
                name = os.fsdecode(os.path.basename(self._folder))
                raise PermissionError(errno.EACCES, Message(f"{name} belongs to another user"))
            if status.st_mode & 0o077:
                os.fchmod(folder, 0o700)
        except OSError:
            os.close(folder)
            raise
        return folder

    def _book(self, growths: List[int], folder: int) -> List[int]:
        """Book as many copies as fit, and return their numbers."""
        while True:
            room = _free_room(folder) if self._size is None else self._size - self._ledger.total()
            chosen, growth = [], 0
            for at, more in enumerate(growths):
                if more <= 0 or growth + more <= room:
                    chosen.append(at)
                    growth += more
            if not growth:
                return chosen
            total = self._ledger.book(growth)
            if self._size is None or total <= self._size or growth < 0:
                return chosen
            self._ledger.book(-growth)  # another process took the room first


def _free_room(folder: int) -> float:
    disk = os.fstatvfs(folder)
    if 0 <= disk.f_favail < disk.f_files * _KEPT_FREE:  # dfuse gives -1 for both
        return 0
    return (
        (disk.f_bavail - disk.f_blocks * _KEPT_FREE) * disk.f_frsize if disk.f_blocks else math.inf
    )


def _size_of(copy: Copy, folder: int) -> int:
    try:
        return kernel.call(os.stat, copy.name, dir_fd=folder, follow_symlinks=False).st_size
    except FileNotFoundError:
        return 0


def _write(copy: Copy, folder: int) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
    try:
        descriptor = kernel.call(os.open, copy.name, flags, 0o600, dir_fd=folder)
    except FileNotFoundError:
        with contextlib.suppress(FileExistsError):
            kernel.call(os.mkdir, os.path.dirname(copy.name), 0o700, dir_fd=folder)
        descriptor = kernel.call(os.open, copy.name, flags, 0o600, dir_fd=folder)
    try:
        seal = seal_of(copy.contents, copy.tag)
        size = len(copy.contents) + SEAL_SIZE
        written = os.writev(descriptor, [copy.contents, seal])
        while written < size:  # a write stops at 2 GiB, and short of an error
            rest = memoryview(copy.contents)[written:] or seal[written - size :]
            written += os.write(descriptor, rest)
        if kernel.fstat(descriptor).st_size > size:
            os.ftruncate(descriptor, size)
    except OSError:
        with contextlib.suppress(OSError):
            kernel.call(os.unlink, copy.name, dir_fd=folder)
        raise
    finally:
        os.close(descriptor)
