"""The contract between a storage's reader and the read engine.

A reader makes one attempt at a request, and fails with an ``OSError`` that names the file and holds
no secret. Threads, deadlines, retries, read-ahead and the local cache are left to ``reading``.
"""

import abc
import errno
import io
import math
import os
import threading
import time
from typing import (
    TYPE_CHECKING,
    Any,
    BinaryIO,
    Callable,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Union,
)

from ..errors import Message, system_error

if TYPE_CHECKING:
    import asyncio

DEFAULT_TIMEOUT = 300.0  # seconds that a read may go without progress

TRANSIENT = frozenset(
    {
        errno.EAGAIN,
        errno.EBUSY,  # throttling
        errno.ECONNABORTED,
        errno.ECONNRESET,
        errno.EINTR,
        errno.ENETRESET,
        errno.EPIPE,
        errno.ESTALE,
        errno.ETIMEDOUT,
    }
)

_FIRST_PIECE, _LARGEST_PIECE = 128 << 10, 32 << 20
_QUICK_PIECE_SECONDS = 0.01


class Version(NamedTuple):
    """What tells one state of a file from the next, as a listing with ``stat=True`` records it."""

    size: int
    mtime: int  # in nanoseconds
    etag: str = ""  # where there is one, it alone decides whether a range's file has changed


class Range(NamedTuple):
    """Exactly ``length`` bytes of a file. A shorter file, or another version, is an error."""

    path: bytes
    offset: int
    length: int
    version: Optional[Version] = None


Request = Union[bytes, Range]  # a relative path asks for the whole file
Contents = Union[bytes, Exception]
Outcome = Optional[Contents]  # None: not read, and to be asked for again
STALLED = Exception("the outcome of a request that has begun and not ended")
Progress = Callable[[], None]  # call it whenever bytes arrive: the deadline times the gaps


def path_of(request: Request) -> bytes:
    return request if isinstance(request, bytes) else request.path


def no_progress() -> None:
    """The ``Progress`` of a read that has no deadline."""


def file_changed(path: str) -> OSError:
    return OSError(errno.EIO, Message("it has changed since it was indexed", "list it again"), path)


def read_in_pieces(
    read: Callable[[int], bytes], progress: Progress, most: float = math.inf, expected: int = -1
) -> bytes:
    """Read to the end, or ``most`` bytes, in pieces that grow only while they arrive quickly.

    A short piece that brings the size to ``expected`` shows the end without another call.
    """
    whole, piece = io.BytesIO(), _FIRST_PIECE
    while whole.tell() < most:
        started, size = time.monotonic(), whole.tell()
        wanted = int(min(piece, most - size, expected + 1 - size if size <= expected else piece))
        data = read(wanted)
        if not data:
            break
        progress()
        is_last = size + len(data) == most or (size + len(data) == expected and len(data) < wanted)
        if is_last and not size:
            return bytes(data)
        whole.write(data)
        if is_last:
            break
        quick = time.monotonic() - started < _QUICK_PIECE_SECONDS
        piece = min(4 * piece, _LARGEST_PIECE) if quick else max(piece // 4, _FIRST_PIECE)
    return whole.getvalue()


class Reads(abc.ABC):
    """Requests that other threads are working on."""

    complete = False  # True if all were answered at once, and none failed

    @abc.abstractmethod
    def wait(self, seconds: float) -> bool:
        """Return True once all have ended. After that only ``finish`` may be called."""

    @abc.abstractmethod
    def progress(self) -> int:
        """Return a number that changes whenever they advance."""

    @abc.abstractmethod
    def finish(self) -> List[Outcome]: ...

    @abc.abstractmethod
    def give_up(self) -> List[Outcome]:
        """Cancel them after a stall, and return the outcomes so far."""

    @abc.abstractmethod
    def cancel(self) -> None:
        """Begin no more of them."""


class ReadsOnThreads(Reads):
    """Requests whose outcomes are filled in by Python threads, which do not survive a fork."""

    def __init__(self, count: int) -> None:
        self.outcomes: List[Any] = [None] * count
        self.begun = 0
        self.unfinished = count
        self.cancelled = False
        self._process = os.getpid()
        self._running = threading.Lock()
        if count:
            self._running.acquire()

    @property
    def was_forked(self) -> bool:
        return self._process != os.getpid()

    def count_finished(self, count: int) -> None:
        """Only one thread at a time may call this."""
        self.unfinished -= count
        if not self.unfinished:
            self._running.release()

    def wait(self, seconds: float) -> bool:
        return self.was_forked or self._running.acquire(timeout=seconds)

    def finish(self) -> List[Any]:
        if not self.was_forked:
            return self.outcomes
        return [one if type(one) is bytes else system_error(errno.EINTR) for one in self.outcomes]

    def give_up(self) -> List[Any]:
        outcomes = list(self.outcomes)
        self.cancel()
        return outcomes

    def cancel(self) -> None:
        self.cancelled = True


class Reader(abc.ABC):
    """A reader whose calls block. It may be called from several threads."""

    concurrency = 32  # requests in flight; 1 where calls hold the GIL or share one connection
    batch_size = 1  # above 1 where ``read_batch`` overlaps or groups its requests

    @abc.abstractmethod
    def open(self, path: bytes) -> BinaryIO:
        """Return a seekable file."""

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        """Return the bytes, or None if they show at no extra cost to be more than ``limit``.

        The limit is for whole files, not for ranges.
        """
        with self.open(path_of(request)) as file:
            if isinstance(request, bytes):
                return read_in_pieces(file.read, progress)
            file.seek(request.offset)
            contents = read_in_pieces(file.read, progress, request.length)
            name = str(getattr(file, "name", os.fsdecode(request.path)))
        is_current = request.version is None or self.version(request.path) in (
            None,
            request.version,
        )
        if len(contents) != request.length or not is_current:
            raise file_changed(name)
        return contents

    def read_batch(
        self, requests: Sequence[Request], progress: Progress, limit: float = math.inf
    ) -> List[Optional[bytes]]:
        """Return the bytes of each request. After an error the engine reads them one by one."""
        return [self.read(request, progress, limit) for request in requests]

    def version(self, path: bytes) -> Optional[Version]:
        """Ask the storage about one file. None where it cannot say."""
        return None

    def serves_ranges(self, path: bytes) -> bool:
        """Say whether a range of this file can be had without fetching all of it."""
        return True

    def local_path(self, path: bytes) -> Optional[bytes]:
        """Return the name by which ``os.open`` can open a file, if there is one."""
        return None

    def is_transient(self, error: Exception) -> bool:
        """Say whether another attempt may succeed."""
        return isinstance(error, OSError) and error.errno in TRANSIENT

    def read_at_once(self, path: bytes) -> Optional[bytes]:
        """Return a whole file if that is sure not to wait. None leaves it to the engine."""
        return None

    def opens_at_once(self, path: bytes) -> bool:
        """Say whether ``open`` is sure not to wait, so that it needs no thread."""
        return False

    def start(self, requests: Sequence[Request], limit: float) -> Optional[Reads]:
        """Begin the requests in the reader's own threads. None leaves them to the engine's."""
        return None

    def start_versions(self, paths: Sequence[bytes]) -> Optional[Reads]:
        """Like ``start``. Each outcome is a size and an mtime, as two int64."""
        return None

    def stop_threads(self) -> None:  # noqa: B027
        """End those of its own threads that are idle."""


class AsyncReader(Reader):
    """A reader that keeps many requests in flight on one event loop."""

    concurrency = 128

    @abc.abstractmethod
    def event_loop(self) -> "Optional[asyncio.AbstractEventLoop]":
        """Return the running loop that ``fetch`` needs. The first call may block to connect.

        None means that the driver has turned out to block, and that ``read`` is to be used.
        """

    @abc.abstractmethod
    async def fetch(self, request: Request, progress: Progress, limit: float) -> Optional[bytes]:
        """Like ``read``. The engine cancels it when it times out or is no longer wanted."""

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        import asyncio

        loop = self.event_loop()
        if loop is None:
            return super().read(request, progress, limit)
        return asyncio.run_coroutine_threadsafe(self.fetch(request, progress, limit), loop).result()
