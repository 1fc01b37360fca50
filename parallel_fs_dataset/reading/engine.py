"""Read files in a given order, ahead of the consumer, within a budget of bytes.

Files go to their source in chunks, so that little Python runs for each. Nothing is read ahead of a
chunk that needed no waiting, so a warm page cache pays nothing for it.

Where the index has no sizes, each file is taken to be as large as the largest recent one. One that
the storage shows to be larger is left out of its chunk, and is read when its turn comes.
"""

from __future__ import generator_stop

import collections
import contextlib
import itertools
import math
import weakref
from typing import (
    Any,
    BinaryIO,
    Deque,
    Generator,
    Generic,
    Iterable,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
)

from ..backends.base import Storage
from ..backends.reader import Contents, Outcome
from ..index.view import IndexView
from ..pool.calls import call_with_deadline
from .options import ReadOptions
from .pending import Pending, timed_out
from .sources import JoinedSource, PathSource, Source, ViewSource
from .threads import shared_threads

Key = TypeVar("Key")

BYTES_AHEAD = 64 << 20
_FILES_AHEAD = 128
_CHUNK_FILES = 32
_CONNECT_SECONDS = 20.0
_HEADROOM = 1.25  # how much larger than the largest recent file the next may be
_FADE = 0.99  # of the largest recent size, for each file since

_in_use: "weakref.WeakSet[_Engine[Any]]" = weakref.WeakSet()


class _Chunk(NamedTuple):
    keys: List[Any]
    size: float  # expected
    pending: Pending


class _Engine(Generic[Key]):
    """It learns how large the files are, so keep one for each dataset. It pickles and forks."""

    keeps_connection = True  # once it has read, closing another dataset does not disconnect

    def __init__(self, source: Source[Key], options: ReadOptions) -> None:
        self.options = options
        self.waited = False  # for the latest read
        self._source = source
        self._largest: Optional[float] = None

    def path(self, key: Key) -> str:
        return self._source.path(key)

    def open(self, key: Key, timeout: Optional[float] = None) -> BinaryIO:
        """Open a seekable file within the timeout, which does not cover reading from it."""
        self._note_use()
        return self._source.open(key, timeout or self.options.timeout)

    def read(self, keys: Sequence[Key], timeout: Optional[float] = None) -> List[Contents]:
        """Return these files' bytes, or the error that reading each one raised."""
        if len(keys) != 1:
            return list(self._stream(iter([list(keys)]), timeout or self.options.timeout))
        contents = None if self.waited else self._source.read_at_once(keys[0])
        if contents is not None:
            return [contents]
        self._note_use()
        return [self._read_alone(keys[0], timeout or self.options.timeout)]

    def read_each(self, keys: Iterable[Key]) -> Generator[Contents, None, None]:
        """Like ``read``, lazily. Closing the generator drops what was read ahead."""
        remaining, count = iter(keys), self._chunk_files()
        lists = iter(lambda: list(itertools.islice(remaining, count)), [])
        return self._stream(lists, self.options.timeout)

    def read_groups(self, groups: Iterable[Sequence[Key]]) -> Generator[List[Contents], None, None]:
        """Yield a list for each group. A group's files share a chunk unless they are too large."""
        ours, theirs = itertools.tee(groups)
        stream = self._stream(_joined(theirs, self._chunk_files()), self.options.timeout)
        try:
            for group in ours:
                yield list(itertools.islice(stream, len(group)))
        finally:
            stream.close()

    def connect_for_workers(self) -> None:
        """Make the connections that workers can share. Any failure is left for a read to meet."""
        for storage in self._source.storages:
            _try_to_connect(storage, min(self.options.timeout, _CONNECT_SECONDS))

    def close(self, disconnect: bool = False) -> None:
        """End idle threads and, if asked, each connection that no other dataset is using."""
        _in_use.discard(self)
        shared_threads().stop_idle()
        others = [storage for other in _in_use for storage in other._source.storages]
        self._source.close(lambda storage: disconnect and all(storage is not s for s in others))

    def _note_use(self) -> None:
        if self.keeps_connection:
            _in_use.add(self)

    def _chunk_files(self) -> int:
        return max(_CHUNK_FILES, *(storage.reader.batch_size for storage in self._source.storages))

    def _files_ahead(self) -> int:
        readers = [storage.reader for storage in self._source.storages]
        return max(_FILES_AHEAD, *(2 * max(one.concurrency, one.batch_size) for one in readers))

    def _stream(
        self, lists: Iterator[List[Key]], timeout: float
    ) -> Generator[Contents, None, None]:
        self._note_use()
        window: Deque[_Chunk] = collections.deque()
        files, size, files_ahead = 0, 0.0, self._files_ahead()
        upcoming: List[Key] = []
        try:
            while True:
                while not (window and (window[0].pending.ready or files >= files_ahead)):
                    upcoming = upcoming or next(lists, [])
                    if not upcoming:
                        break
                    count, expected, limit = self._next_chunk(upcoming, files_ahead)
                    if window and size + expected > BYTES_AHEAD:
                        break
                    if not window and count == 1:  # it is this file's turn, whatever its size
                        limit = math.inf
                    keys, upcoming = upcoming[:count], upcoming[count:]
                    window.append(_Chunk(keys, expected, self._source.start(keys, limit, timeout)))
                    files, size = files + count, size + expected
                if not window:
                    return
                yield from self._contents_of(window[0], timeout)
                files, size = files - len(window[0].keys), size - window.popleft().size
        finally:
            for chunk in window:
                chunk.pending.cancel()

    def _next_chunk(self, keys: List[Key], files_ahead: int) -> Tuple[int, float, float]:
        """Return how many of these files to start, their expected size, and the limit for each."""
        room = BYTES_AHEAD / 2
        sizes = self._source.sizes(keys)
        if sizes is not None:
            if sum(sizes) > room:
                count = sum(total <= room for total in itertools.accumulate(sizes))
                sizes = sizes[: count or 1]
            return len(sizes), sum(sizes), max(sizes)
        if self._largest is None:
            return 1, BYTES_AHEAD, BYTES_AHEAD
        each = max(self._largest * _HEADROOM, BYTES_AHEAD / files_ahead)
        count = max(1, min(len(keys), int(room / each)))
        return count, count * each, each

    def _contents_of(self, chunk: _Chunk, timeout: float) -> Iterable[Contents]:
        outcomes: List[Any] = chunk.pending.outcomes()
        self.waited = not chunk.pending.ready
        try:
            self._note_size(max(map(len, outcomes)), len(outcomes))
        except TypeError:  # not all are bytes
            return (self._settled(*pair, timeout) for pair in zip(chunk.keys, outcomes))
        return outcomes

    def _note_size(self, largest: int, files: int = 1) -> None:
        self._largest = max(largest, (self._largest or 0) * _FADE**files)

    def _settled(self, key: Key, outcome: Outcome, timeout: float) -> Contents:
        if outcome is None:
            return self._read_alone(key, timeout)
        if isinstance(outcome, bytes):
            self._note_size(len(outcome))
        elif isinstance(outcome, OSError) and timed_out(outcome) and outcome.filename is None:
            outcome.filename = self.path(key)
        return outcome

    def _read_alone(self, key: Key, timeout: float) -> Contents:
        pending = self._source.start([key], math.inf, timeout)
        self.waited = not pending.ready
        try:
            (outcome,) = pending.outcomes()
        except BaseException:
            pending.cancel()
            raise
        assert outcome is not None
        return self._settled(key, outcome, timeout)


def _joined(groups: Iterable[Sequence[Key]], count: int) -> Iterator[List[Key]]:
    keys: List[Key] = []
    for group in groups:
        keys += group
        if len(keys) >= count:
            yield keys
            keys = []
    yield keys


class FileReader(_Engine[int]):
    """Reads the files of indexes by number. View ``k`` begins at number ``starts[k]``."""

    def __init__(self, views: Sequence[IndexView], options: ReadOptions) -> None:
        self.views = list(views)
        self.starts = [0, *itertools.accumulate(map(len, self.views))]
        sources = [ViewSource(view, options.cache) for view in self.views]
        joined = sources[0] if len(sources) == 1 else JoinedSource(sources, self.starts)
        super().__init__(joined, options)


class PathReader(_Engine[bytes]):
    """Reads a storage's files by relative path, for callers whose list is not an index."""

    def __init__(self, storage: Storage, options: ReadOptions) -> None:
        super().__init__(PathSource(storage, options.cache), options)


def _try_to_connect(storage: Storage, timeout: float) -> None:
    with contextlib.suppress(OSError, RuntimeError):  # the latter at the limit on threads
        connect = storage.connector_for_children()
        if connect is not None:
            call_with_deadline(lambda _: connect(), storage.root, timeout)
