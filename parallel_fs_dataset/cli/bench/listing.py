"""Time listings. Only the first can find caches cold, so it has the default settings."""

import statistics
import time
from typing import Iterator, List, NamedTuple, Optional, Sequence, Tuple

from ...backends.base import Storage
from ...index import IndexView
from ...index.stats import Stats
from ...listing.options import Options
from ...listing.run import list_with
from ...listing.worker_counts import walkers_and_threads
from ...system.cpus import usable_cpus
from ..ranks import Rank
from . import Result, rate
from .memory import PeakMemory

_MOST_REPEATS = 3


class Timing(NamedTuple):
    files: int
    seconds: float
    is_complete: bool
    megabytes: Optional[float]
    fewest_files: Optional[int] = None  # that one rank found, where ranks shared the work


class _TimeIsUpError(Exception):
    pass


def default_walker_counts() -> List[int]:
    """Return powers of two up to twice the CPUs: waiting walkers need none."""
    return [1 << power for power in range(min(2 * usable_cpus(), 64).bit_length())]


class ListingBenchmark:
    """Every rank makes the same calls."""

    def __init__(self, storage: Storage, options: Options, seconds: float, rank: Rank) -> None:
        self._storage = storage
        self._options = options
        self._seconds = seconds
        self._rank = rank

    def first(self) -> Tuple[IndexView, Result]:
        """List once, to the end however long that takes."""
        index, run = self._timed(self._options, self._rank)
        assert index is not None
        return index, self._result("default", "first", self._options, self._rank, [run])

    def repeats(self, walker_counts: Sequence[int]) -> Iterator[Result]:
        options, rank = self._options._replace(progress=False), self._rank
        yield self._repeat("default", options, rank)
        for walkers in walker_counts:
            yield self._repeat(f"walkers={walkers}", options._replace(walkers=walkers), rank)
        if rank.number == 0:
            alone = options._replace(distributed=False)
            if rank.of > 1:
                yield self._repeat("one rank alone", alone, Rank())
            yield self._repeat("serial", alone._replace(walkers=1, concurrency=1), Rank())

    def _repeat(self, name: str, options: Options, rank: Rank) -> Result:
        if rank.of == 1:  # one rank that stops would fail the others
            options = options._replace(progress=self._stop_in_time)
        runs = [self._timed(options, rank)[1]]
        # The seconds are the slowest rank's, so all ranks decide alike.
        while len(runs) < _MOST_REPEATS and (len(runs) + 1) * runs[-1].seconds < self._seconds:
            runs.append(self._timed(options, rank)[1])
        return self._result(name, "repeat", options, rank, runs)

    def _stop_in_time(self, stats: Stats) -> None:
        if stats.seconds >= self._seconds and stats.files and stats.directories_pending:
            raise _TimeIsUpError(stats)

    def _timed(self, options: Options, rank: Rank) -> Tuple[Optional[IndexView], Timing]:
        index, own = None, [0]
        options = options._replace(count_own_files=own.append)
        rank.wait_for_all()
        with PeakMemory() as memory:
            started = time.perf_counter()
            try:
                index = list_with(self._storage, options)
                files, seconds = len(index), time.perf_counter() - started
            except _TimeIsUpError as stop:
                files, seconds = stop.args[0].files, stop.args[0].seconds
        share = own[-1] if rank.of > 1 else None
        runs = rank.from_all(Timing(files, seconds, index is not None, memory.megabytes, share))
        return index, _worst(runs, max(run.seconds for run in runs))

    def _result(
        self, name: str, label: str, options: Options, rank: Rank, runs: List[Timing]
    ) -> Result:
        runs = [run for run in runs if run.is_complete] or runs
        run = _worst(runs, statistics.median(run.seconds for run in runs))
        walkers = walkers_and_threads(self._storage, options)[0]
        return listing_result(name, label, run, len(runs), rank.of, walkers)


def listing_result(
    name: str, label: str, run: Timing, runs: int = 1, ranks: int = 1, walkers: Optional[int] = None
) -> Result:
    fewest = run.files if run.fewest_files is None else run.fewest_files
    return {
        "name": name,
        "run": label,
        "runs": runs,
        "ranks": ranks,
        "walkers": walkers,
        "complete": run.is_complete,
        "files": run.files,
        "seconds": round(run.seconds, 6),
        "files_per_second": rate(run.files, run.seconds),
        "slowest_rank_files_per_second": rate(fewest, run.seconds),
        "peak_memory_mb": run.megabytes,
    }


def _worst(runs: List[Timing], seconds: float) -> Timing:
    megabytes = max(run.megabytes or 0 for run in runs) or None
    fewest = min((run.fewest_files for run in runs if run.fewest_files is not None), default=None)
    return runs[0]._replace(seconds=seconds, megabytes=megabytes, fewest_files=fewest)
