"""Start a batch of reads in C. ``scanner/reads.h`` says how they are made."""

import array
import errno
import itertools
import os
import stat
import sys
import time
from typing import Any, Iterable, List, Optional, Sequence, Tuple

from ... import scanner
from ...system import kernel
from ...system.mounts import mount_of
from ...system.per_process import PerProcess
from ..reader import STALLED, Outcome, Reads, Request, Version, file_changed, path_of

# As in scanner/reads.h and scanner/reads_module.c.
_STALLED, _CHANGED, _DEFERRED = -1, -2, -3
_WHOLE_FILE, _VERSION_ONLY = -1, -2
_NOT_AT_ALL, _FROM_PAGE_CACHE, _FROM_MEMORY = range(3)

_ANY_VERSION = Version(-1, -1)
# An overlay's lower layer may be remote, and ZFS cannot say whether a read would wait.
_WITHOUT_THREADS = {b"tmpfs": _FROM_MEMORY, b"overlay": _NOT_AT_ALL, b"zfs": _NOT_AT_ALL}
_NOT_LOCAL = 0, _NOT_AT_ALL
_EXIT_SECONDS = 0.5

_native: Any = scanner.native
_exit_hook: PerProcess[Any] = PerProcess()


class NativeRoot:
    """A folder, and what this process has learned about its mount."""

    def __init__(self, base: bytes) -> None:
        self.base = base
        self._disk: Optional[Tuple[int, int]] = None  # its device, and how to read without waiting

    def __reduce__(self) -> Tuple[Any, ...]:
        return NativeRoot, (self.base,)

    def path(self, relative: bytes) -> bytes:
        """The empty path is the root itself, which may be a file."""
        return self.base + relative if relative else self.base[:-1] or self.base

    def start(self, requests: Sequence[Any], limit: float, tags: bytes = b"") -> Optional[Reads]:
        try:
            paths, extents = b"\0".join(requests), b""
        except TypeError:  # there is a range
            paths = b"\0".join(map(path_of, requests))
            extents = array.array("q", itertools.chain(*map(_extent, requests))).tobytes()
        return self._start(requests, paths, extents, tags, limit * len(requests))

    def start_versions(self, paths: Sequence[bytes]) -> Optional[Reads]:
        extent = array.array("q", [0, _VERSION_ONLY, -1, -1]).tobytes()
        return self._start(paths, b"\0".join(paths), extent * len(paths), b"", 0, in_threads=True)

    def _start(
        self,
        requests: Sequence[Request],
        paths: bytes,
        extents: bytes,
        tags: bytes,
        allowance: float,
        in_threads: bool = False,
    ) -> Optional[Reads]:
        if _native is None:
            return None
        device, how = self._disk or self._find_disk()
        how = _NOT_AT_ALL if in_threads else how
        size = int(allowance) if allowance < sys.maxsize else sys.maxsize
        # On a local disk the base is opened by a raw call that refuses to follow links in /proc.
        base = self.base if device else kernel.path(self.base)
        try:
            outcomes, batch = _native.start_reads(
                base, device, how, paths + b"\0", extents, tags, size
            )
        except OSError:  # no thread could be started
            return None
        if batch is not None:
            _exit_hook.get(_end_helper_at_exit)
        return _NativeReads(self, requests, outcomes, batch, on_disk=bool(device))

    def read_cached(self, path: bytes) -> Optional[bytes]:
        device, how = self._disk or _NOT_LOCAL
        if _native is None or how == _NOT_AT_ALL:
            return None
        contents: Optional[bytes] = _native.read_cached(self.base, device, how, path)
        return contents

    def is_cached(self, path: bytes) -> bool:
        """Say whether this is a regular file that a local disk can open without waiting."""
        if _native is None or (self._disk or self._find_disk())[1] == _NOT_AT_ALL:
            return False
        root = _native.open_cached(self.base)
        if root < 0:
            return False
        file = _native.open_cached(path, root)
        os.close(root)
        if file < 0:
            return False
        try:
            return stat.S_ISREG(kernel.fstat(file).st_mode)
        finally:
            os.close(file)

    def note_other_mount(self) -> None:
        self._disk = _NOT_LOCAL

    def _find_disk(self) -> Tuple[int, int]:
        descriptor = _native.open_cached(self.base)
        if descriptor < 0:  # the first read will have cached the path, if the kernel is new enough
            return _NOT_LOCAL
        try:
            mount = mount_of(descriptor)
            how = _WITHOUT_THREADS.get(mount.kind, _FROM_PAGE_CACHE)
            self._disk = (kernel.fstat(descriptor).st_dev, how) if mount.is_local else _NOT_LOCAL
            return self._disk
        finally:
            os.close(descriptor)


def _extent(request: Request) -> Iterable[int]:
    if isinstance(request, bytes):
        return 0, _WHOLE_FILE, -1, -1
    size, mtime, _ = request.version or _ANY_VERSION
    return request.offset, request.length, size, mtime


class _NativeReads(Reads):
    def __init__(
        self,
        root: NativeRoot,
        requests: Sequence[Request],
        outcomes: List[Any],
        batch: Any,
        on_disk: bool,
    ) -> None:
        self.complete = batch is None
        self._root = root
        self._requests = requests
        self._outcomes = outcomes
        self._batch = batch  # dropping it abandons the reads
        self._on_disk = on_disk

    def wait(self, seconds: float) -> bool:
        return bool(_native.wait_for_reads(self._batch, seconds) < 0)

    def progress(self) -> int:
        return int(_native.wait_for_reads(self._batch, 0))

    def cancel(self) -> None:
        self._batch = None

    def finish(self) -> List[Outcome]:
        outcomes, batch, self._batch = self._outcomes, self._batch, None
        if batch is None:
            return outcomes
        _native.finish_reads(batch, outcomes)
        return [
            self._failure(outcome, request) if type(outcome) is int else outcome
            for outcome, request in zip(outcomes, self._requests)
        ]

    give_up = finish

    def _failure(self, code: int, request: Request) -> Outcome:
        if code == _STALLED:
            return STALLED
        if code == _DEFERRED or (code == errno.EMFILE and len(self._requests) > 1):
            return None
        if code == errno.EXDEV and self._on_disk:  # a link or a mount leads off the local disk
            self._root.note_other_mount()
            code = errno.EINTR
        path = os.fsdecode(self._root.path(path_of(request)))
        return file_changed(path) if code == _CHANGED else OSError(code, os.strerror(code), path)


def stop_idle_threads() -> bool:
    """Return True while the helper process has yet to end."""
    return _native is not None and bool(_native.stop_idle_threads())


def _end_helper_at_exit() -> Any:
    """An orphaned helper would stay a zombie in a container whose first process reaps none."""
    from multiprocessing.util import Finalize  # unlike atexit, it runs in DataLoader workers

    def end_helper() -> None:
        deadline = time.monotonic() + _EXIT_SECONDS
        while stop_idle_threads() and time.monotonic() < deadline:
            time.sleep(0.001)

    return Finalize(None, end_helper, exitpriority=0)
