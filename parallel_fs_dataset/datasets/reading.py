"""Read an index's files in a given order, several at once where that helps.

Reads are made one by one in the caller's thread, and timed. Threads start only when they prove
slow, so fast storage pays nothing. A back end that overlaps a batch itself is given batches.

What is read ahead is capped in bytes. Where the index has no sizes, each file is taken to be as
large as the largest recent one, and one that a file system shows to be larger waits for its turn.
A failure is yielded in its file's place, so it costs no other file and surfaces in order.
"""

from __future__ import generator_stop

import collections
import itertools
import math
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import Any, Deque, Generator, Iterable, Iterator, List, Optional, Tuple, Union

from ..index import IndexView
from ..packed import numbers_in
from ..system.per_process import PerProcess

Contents = Union[bytes, Exception]

BYTES_AHEAD = 64 << 20
_FILES_AHEAD = 64
_THREADS = 32
_HEADROOM = 1.25  # how much larger than the largest recent file the next may be

# A read is slow if it takes longer than a hand-over to a thread plus a copy from the page cache.
_SLOW_SECONDS = 250e-6
_SECONDS_A_BYTE = 1e-9
# Slowness is a count of slow reads that fades: three in a row pass the mark, as does one in four.
_FADE = 0.9
_SLOW_MARK = 2.5
# A thread's timings include waiting for the GIL, so only a direct read can show a warmed cache.
# The stints between direct reads grow while those stay slow, so a hiccup costs a short one.
_FIRST_STINT, _LONGEST_STINT = 256, 4096

_in_use: "weakref.WeakSet[Reader]" = weakref.WeakSet()


class Reader:
    """Keep one for each index: it learns how the storage behaves. It pickles and survives forks."""

    def __init__(self, index: IndexView, bytes_ahead: int = BYTES_AHEAD) -> None:
        self.index = index
        self._bytes_ahead = bytes_ahead
        self._largest: Optional[float] = None
        self._slowness = 0.0
        self._stint, self._reads_in_stint = _FIRST_STINT, 0
        self._threads: PerProcess[ThreadPoolExecutor] = PerProcess()

    def __reduce__(self) -> Tuple[Any, ...]:
        return Reader, (self.index, self._bytes_ahead)

    def each(self, positions: Iterable[int]) -> Generator[Contents, None, None]:
        """Yield each file's bytes, or the error that reading it raised. Positions may be lazy."""
        _in_use.add(self)
        storage, remaining = self.index.storage, iter(positions)
        if storage.reader.batches_reads:
            yield from self._in_batches(remaining)
            return
        for position in remaining:
            if self._slowness > _SLOW_MARK and storage.threads_help:
                yield from self._in_threads(itertools.chain([position], remaining))
                continue
            started = perf_counter()
            contents = self.one(position)
            over = perf_counter() - started - _SLOW_SECONDS
            slow = over > 0 and over > self._measure(contents) * _SECONDS_A_BYTE
            self._slowness = self._slowness * _FADE + slow
            if not slow:
                self._stint = _FIRST_STINT
            yield contents

    def one(self, position: int, limit: float = math.inf) -> Any:
        """Return the contents or the error, or None if the file is over a given limit."""
        try:
            return self.index.storage.reader.read_within(self.index.relative(position), limit)
        except Exception as error:
            return error

    def stop_threads(self, wait: bool = True) -> None:
        """End the threads. A later read starts new ones if it needs them."""
        threads = self._threads.drop()
        if threads:
            threads.shutdown(wait)

    def close(self, disconnect: bool = False) -> None:
        """End the threads and, if asked, the connection, unless another reader is using it."""
        self.stop_threads()
        _in_use.discard(self)
        storage = self.index.storage
        if disconnect and not any(other.index.storage is storage for other in _in_use):
            storage.close()

    def _measure(self, contents: Contents) -> int:
        if isinstance(contents, Exception):
            return 0
        size, faded = len(contents), (self._largest or 0) * 0.99
        self._largest = size if size > faded else faded
        return size

    def _expected_size(self, position: int) -> float:
        sizes = self.index.table.column("sizes")
        if sizes is not None:
            return max(numbers_in(sizes)[self.index.rows[position]], 0)
        if self._largest is None:
            return self._bytes_ahead
        return max(self._largest * _HEADROOM, self._bytes_ahead // _FILES_AHEAD)

    def _in_threads(self, positions: Iterator[int]) -> Iterator[Contents]:
        ahead: Deque[Tuple[int, float, Future[Optional[Contents]]]] = collections.deque()
        held = 0.0

        def oldest() -> Contents:
            nonlocal held
            position, size, future = ahead.popleft()
            held -= size
            contents = future.result()
            whole: Contents = self.one(position) if contents is None else contents
            self._measure(whole)
            return whole

        try:
            for position in positions:
                size = self._expected_size(position)
                while ahead and (len(ahead) >= _FILES_AHEAD or held + size > self._bytes_ahead):
                    yield oldest()
                    size = self._expected_size(position)
                future = self._executor().submit(self.one, position, size)
                ahead.append((position, size, future))
                held += size
                self._reads_in_stint += 1
                if self._reads_in_stint >= self._stint:
                    self._stint, self._reads_in_stint = min(4 * self._stint, _LONGEST_STINT), 0
                    self._slowness = _SLOW_MARK
                    break
            while ahead:
                yield oldest()
        finally:
            for _, _, future in ahead:
                future.cancel()

    def _executor(self) -> ThreadPoolExecutor:
        return self._threads.get(lambda: ThreadPoolExecutor(_THREADS, "pfsd-read"))

    def _in_batches(self, positions: Iterator[int]) -> Iterator[Contents]:
        batch: List[int] = []
        held = 0.0
        for position in positions:
            size = self._expected_size(position)
            if batch and (len(batch) >= _FILES_AHEAD or held + size > self._bytes_ahead):
                yield from self._batch(batch)
                batch, held, size = [], 0.0, self._expected_size(position)
            batch.append(position)
            held += size
        if batch:
            yield from self._batch(batch)

    def _batch(self, positions: List[int]) -> Iterator[Contents]:
        batch: Iterable[Contents]
        try:
            batch = self.index.storage.reader.read([self.index.relative(at) for at in positions])
        except Exception as error:
            # One bad file fails the whole batch. Reading singly finds it, and saves the others.
            batch = map(self.one, positions) if len(positions) > 1 else [error]
        for contents in batch:
            self._measure(contents)
            yield contents
