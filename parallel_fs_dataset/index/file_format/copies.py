"""Copy a file into memory once for all of a user's processes on a node.

The copy is a file with no name, so it is freed when its last process exits or is killed. Each
process notes its descriptor in a small registry file, and later processes open that through /proc.
The registry's lock makes ranks that start together wait for the first. If any of this fails, a
process makes a copy of its own.
"""

import contextlib
import fcntl
import os
import time
from typing import Iterator, List, Optional

from ...system import kernel
from ...system.shared_memory import nameless_file, write_at
from .frame import TRAILER, Beat, CorruptIndexError

_CHUNK = 1 << 22
_LINES_KEPT = 64
_WAIT_SECONDS = 10  # how long to wait for another process's copy, plus the time to copy
_BYTES_A_SECOND = 20_000_000  # the slowest copying that is waited for


def shared_copy(source: int, size: int, beat: Beat) -> int:
    """Return a new descriptor of the file's content."""
    status = kernel.fstat(source)
    checksum = os.pread(source, 4, size - TRAILER.size).hex()
    version = f"{status.st_dev}-{status.st_ino}-{status.st_ctime_ns}-{size}-{checksum}"
    with _registry(_WAIT_SECONDS + size / _BYTES_A_SECOND, beat) as lines:
        adopted = (_adopt(line, version) for line in reversed(lines))
        copy = next((found for found in adopted if found is not None), None)
        if copy is None:
            copy = _copy(source, size, beat)
        lines.append(f"{version} /proc/{os.getpid()}/fd/{copy} {_identity(os.fstat(copy))}")
    return copy


def _identity(status: os.stat_result) -> str:
    return f"{status.st_dev}-{status.st_ino}-{status.st_mtime_ns}"


def _adopt(line: str, wanted: str) -> Optional[int]:
    """Open another's copy, unless its process or descriptor has since become something else."""
    with contextlib.suppress(OSError, ValueError):
        version, path, identity = line.split()
        if version == wanted and os.readlink(path).startswith("/memfd:pfsd"):
            copy = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            if _identity(os.fstat(copy)) == identity:
                return copy
            os.close(copy)
    return None


def _copy(source: int, size: int, beat: Beat) -> int:
    copy, done = nameless_file(), 0
    try:
        while done < size:
            chunk = os.pread(source, min(_CHUNK, size - done), done)
            if not chunk:
                raise CorruptIndexError("it was cut short while it was read")
            write_at(copy, chunk, done)
            done += len(chunk)
            beat()
    except BaseException:
        os.close(copy)
        raise
    return copy


@contextlib.contextmanager
def _registry(timeout: float, beat: Beat) -> Iterator[List[str]]:
    """Yield the registry's lines for the caller to add to, or no lines if it cannot be locked."""
    with contextlib.ExitStack() as cleanup:
        lines: List[str] = []
        locked = None
        with contextlib.suppress(OSError):
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            registry = os.open(f"/dev/shm/.pfsd-copies-{os.geteuid()}", flags, 0o600)
            cleanup.callback(os.close, registry)
            if os.fstat(registry).st_uid == os.geteuid() and _lock(registry, timeout, beat):
                # Closing would not unlock it if another thread forked in the meantime.
                cleanup.callback(fcntl.flock, registry, fcntl.LOCK_UN)
                lines = os.pread(registry, 1 << 16, 0).decode("ascii", "ignore").splitlines()
                locked = registry
        yield lines
        if locked is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(locked, 0)
                write_at(locked, "\n".join(lines[-_LINES_KEPT:]).encode(), 0)


def _lock(registry: int, timeout: float, beat: Beat) -> bool:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(registry, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.01)
        beat()
    return False
