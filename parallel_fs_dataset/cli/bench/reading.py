"""Time reading whole files in shuffled order, through a DataLoader and without one.

Each run continues the order where the last run stopped. So a large dataset is read cold throughout,
and a run knows whether its files had been read before. The cold and warm runs come last: they drop
some files from the page cache, and read those twice.
"""

import collections
import contextlib
import errno
import functools
import itertools
import math
import os
import time
from typing import Callable, Counter, Generator, Iterator, List, NamedTuple, Optional, Tuple

from ...api import wrap
from ...backends.base import Storage
from ...backends.posix.storage import PosixStorage
from ...errors import Message, message_of
from ...index import IndexView
from ...listing.options import Options
from ...pool import Job, start_workers
from ...pool.calls import results_of
from ...reading import FileReader, read_options
from ...system.cpus import usable_cpus
from ...system.heartbeat import Heartbeat
from ..ranks import Rank
from . import Result, rate
from .memory import PeakMemory

_THREADS = 16
_MOST_COLD_FILES = 20_000

Batches = Iterator[List[int]]  # of positions
Sizes = Generator[List[int], None, None]  # of the files of each batch that has been read
Action = Callable[[Storage, bytes], int]  # on one file; returns the bytes that it read

PLAIN_LOOP = "plain loop"


class ReadResult(NamedTuple):
    samples: int
    size: int
    first_batch_seconds: float
    seconds: float
    waits: Counter[float]  # for each batch after the first, to three digits so that they are few


def consume(read: Callable[[Batches], Sizes], batches: Batches, seconds: float) -> ReadResult:
    """Ask for batches until ``seconds`` after the first one has arrived.

    Batches in flight are waited for: dropping them would count their time but not their files.
    """
    started, first, samples, size = time.perf_counter(), math.inf, 0, 0
    elapsed = 0.0
    waits: Counter[float] = collections.Counter()

    def in_time() -> Batches:
        for batch in batches:
            yield batch
            if elapsed >= first + seconds:
                return

    with contextlib.closing(read(in_time())) as sizes:
        for batch in sizes:
            before, elapsed = elapsed, time.perf_counter() - started
            if samples:
                waits[float(f"{elapsed - before:.3g}")] += 1
            first = min(first, elapsed)
            samples, size = samples + len(batch), size + sum(batch)
    return ReadResult(samples, size, min(first, elapsed), elapsed, waits)


def shuffled(count: int, steps: range, batch_size: int) -> Batches:
    """Visit each position once in ``count`` steps, with neighbours far apart."""
    stride = round(count * 0.618) or 1
    while math.gcd(stride, count) != 1:
        stride += 1
    for start in range(0, len(steps), batch_size):
        yield [step * stride % count for step in steps[start : start + batch_size]]


def percentile(waits: Counter[float], percent: int) -> Optional[float]:
    """Return the shortest wait that so many in a hundred do not exceed."""
    left = percent * sum(waits.values())
    for seconds in sorted(waits):
        left -= 100 * waits[seconds]
        if left <= 0:
            return seconds
    return None


def result_of(name: str, run: str, results: List[ReadResult], memory: Optional[float]) -> Result:
    """Add up the ranks' results, which ran side by side."""
    samples, size = sum(one.samples for one in results), sum(one.size for one in results)
    seconds = max(one.seconds for one in results)
    waits: Counter[float] = collections.Counter()
    for one in results:
        waits.update(one.waits)
    # With fewer files than ranks, some have nothing to read.
    rates = [rate(one.samples, one.seconds) for one in results if one.samples]
    return {
        "name": name,
        "run": run,
        "samples": samples,
        "bytes": size,
        "seconds": round(seconds, 6),
        "first_batch_seconds": round(max(one.first_batch_seconds for one in results), 6),
        "samples_per_second": rate(samples, seconds),
        "mb_per_second": rate(size / 1e6, seconds),
        "slowest_rank_samples_per_second": min(rates, default=0.0),
        "batch_seconds_median": percentile(waits, 50),
        "batch_seconds_p99": percentile(waits, 99),
        "peak_memory_mb": memory,
    }


class ReadBenchmark:
    """Every rank makes the same calls, and reads its own share."""

    def __init__(self, index: IndexView, options: Options, seconds: float, rank: Rank) -> None:
        self._index = index
        self._options = options
        self._seconds = seconds
        self._rank = rank
        self._steps_taken = 0

    def through_loader(self, workers: int, batch_size: int) -> Result:
        from ...datasets.loading import loaded_batches
        from ...datasets.map_style import Dataset

        options = self._options

        def read(batches: Batches) -> Sizes:
            dataset = Dataset(wrap(self._index), len)
            return loaded_batches(
                dataset, batches, workers, options.start_method, options.stall_timeout
            )

        return self._measure(f"DataLoader, workers={workers}", read, batch_size)

    def in_parallel(self, batch_size: int) -> Result:
        processes = min(usable_cpus(), _THREADS)
        threads = self._options.concurrency or _THREADS
        if not self._index.storage.threads_help:
            threads = min(threads, processes)
        read = functools.partial(self._in_workers, _read_once, min(processes, threads), threads)
        return self._measure(f"plain, {threads} at once", read, batch_size)

    def serially(self, batch_size: int) -> Result:
        return self._measure(
            "serial", functools.partial(self._in_workers, _read_once, 1, 1), batch_size
        )

    def through_engine(self, batch_size: int, files: int) -> Iterator[Result]:
        """Time ``read_many``. On a file system, time it cold and warm beside ``open().read()``."""
        if not (isinstance(self._index.storage, PosixStorage) and hasattr(os, "posix_fadvise")):
            yield self._measure("read_many", self._read_in_engine, batch_size)
            return
        count, rank = len(self._index), self._rank
        steps = range(rank.number, min(count, files, _MOST_COLD_FILES), rank.of)
        plain_loop = functools.partial(self._in_workers, _open_and_read, 0, 1)
        read: Callable[[Batches], Sizes]
        for name, read in (("read_many", self._read_in_engine), (PLAIN_LOOP, plain_loop)):
            batches = list(shuffled(count, steps, batch_size))
            list(self._in_workers(_drop_from_cache, 0, _THREADS, iter(batches)))
            result, parts = self._time(name, "cold", read, iter(batches))
            yield result
            were_read = itertools.islice(batches, -(-parts[rank.number].samples // batch_size))
            yield self._time(name, "warm", read, were_read)[0]

    def _read_in_engine(self, batches: Batches) -> Sizes:
        reader = FileReader([self._index], read_options(self._options.stall_timeout))
        ours, theirs = itertools.tee(batches)
        for positions, files in zip(ours, reader.read_groups(theirs)):
            for position, contents in zip(positions, files):
                if isinstance(contents, Exception):
                    raise _unreadable(contents, self._index.path(position))
            yield [len(contents) for contents in files if isinstance(contents, bytes)]

    def _in_workers(self, action: Action, processes: int, threads: int, batches: Batches) -> Sizes:
        storage, options = self._index.storage, self._options
        handler = functools.partial(_handler, action, self._index)
        job = Job(handler, storage.path, threads, options.stall_timeout)
        method = options.start_method or storage.start_method
        with contextlib.closing(start_workers(job, processes, method)) as workers:
            workers.widen()
            yield from results_of(workers, batches)

    def _measure(self, name: str, read: Callable[[Batches], Sizes], batch_size: int) -> Result:
        count, rank, start = len(self._index), self._rank, self._steps_taken
        batches = shuffled(count, range(start + rank.number, start + count, rank.of), batch_size)
        result, parts = self._time(name, "", read, batches)
        self._steps_taken += min(count, max(one.samples for one in parts) * rank.of)
        run = "first" if self._steps_taken <= count else "mixed" if start < count else "repeat"
        return {**result, "run": run}

    def _time(
        self, name: str, run: str, read: Callable[[Batches], Sizes], batches: Batches
    ) -> Tuple[Result, List[ReadResult]]:
        """Return the row, and each rank's part of it."""
        self._rank.wait_for_all()
        with PeakMemory() as memory:
            reading = consume(read, batches, self._seconds)
        results, peaks = zip(*self._rank.from_all((reading, memory.megabytes or 0)))
        return result_of(name, run, list(results), max(peaks) or None), list(results)


def _read_once(storage: Storage, path: bytes) -> int:
    return len(storage.reader.read(path) or b"")


def _open_and_read(storage: Storage, path: bytes) -> int:
    with open(storage.path(path), "rb") as file:
        return len(file.read())


def _drop_from_cache(storage: Storage, path: bytes) -> int:
    with open(storage.path(path), "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return 0


def _unreadable(error: Exception, path: str) -> Exception:
    if not isinstance(error, OSError):
        return error
    cause = Message(message_of(error).cause, "exclude it with -E, or add --no-read")
    return OSError(error.errno or errno.EIO, cause, path)


def _handler(
    action: Action, index: IndexView, heartbeat: Heartbeat
) -> Callable[[List[int]], List[int]]:
    def size_of(position: int) -> int:
        path = index.relative(position)
        heartbeat.start(path)
        try:
            return action(index.storage, path)
        except OSError as error:
            raise _unreadable(error, index.path(position)) from error

    return lambda positions: [size_of(position) for position in positions]
