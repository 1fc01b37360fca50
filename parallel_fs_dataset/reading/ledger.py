"""Count the bytes in a cache without listing it, and without a lock.

The ledger is a file of int64 changes, to which processes only append. Appends are atomic, so each
writer sees exactly the changes before its own. A writer books its bytes before it writes them, so
a killed one can only make the cache seem fuller than it is.
"""

from __future__ import generator_stop

import contextlib
import os
import struct
from typing import Iterator, List

from ..system import kernel

_CHANGE = struct.Struct("q")
_READ_AT_ONCE = 1 << 20
# A folder that changed this long after the last booking was changed by a cleaner, not a writer.
_WRITING_SECONDS = 2


class Ledger:
    """Remembers how far it has added up the changes. Only one thread may use it at a time."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._descriptor = -1
        self._nonce = b""  # the first change, which tells this ledger from one that was removed
        self._offset = self._total = 0

    @contextlib.contextmanager
    def opened(self, folder: int) -> Iterator[None]:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        self._descriptor = kernel.call(os.open, "ledger", flags, 0o600, dir_fd=folder)
        try:
            if not self._length():
                nonce = int.from_bytes(os.urandom(7), "big")
                found = self._bytes_on_disk()
                if not self._length():  # or else another process has counted them meanwhile
                    os.write(self._descriptor, struct.pack("3q", nonce, -nonce, found))
            first = os.pread(self._descriptor, _CHANGE.size, 0)
            if first != self._nonce:
                self._nonce, self._offset, self._total = first, 0, 0
            yield
        finally:
            os.close(self._descriptor)

    def total(self) -> int:
        return self._total_at(self._length())

    def book(self, change: int) -> int:
        """Record a change, and return the total that it brings the cache to."""
        os.write(self._descriptor, _CHANGE.pack(change))
        return self._total_at(os.lseek(self._descriptor, 0, os.SEEK_CUR))

    def recount_if_cleaned(self) -> None:
        status = kernel.fstat(self._descriptor)
        changed = max(os.stat(path).st_mtime for path in [self._folder, *self._subfolders()])
        if changed > status.st_mtime + _WRITING_SECONDS:
            found = self._bytes_on_disk()
            if self._length() == status.st_size:
                self.book(found - self.total())

    def _length(self) -> int:
        return kernel.fstat(self._descriptor).st_size

    def _subfolders(self) -> List[bytes]:
        return [one.path for one in os.scandir(self._folder) if one.is_dir(follow_symlinks=False)]

    def _bytes_on_disk(self) -> int:
        found = 0
        for folder in self._subfolders():
            with contextlib.suppress(FileNotFoundError), os.scandir(folder) as copies:
                found += sum(copy.stat(follow_symlinks=False).st_size for copy in copies)
        return found

    def _total_at(self, end: int) -> int:
        while end - self._offset >= _CHANGE.size:
            data = os.pread(self._descriptor, min(end - self._offset, _READ_AT_ONCE), self._offset)
            whole = len(data) - len(data) % _CHANGE.size
            if not whole:
                break
            self._total += sum(memoryview(data)[:whole].cast("q"))
            self._offset += whole
        return self._total
