"""Time reads from S3 against obstore, and listings on GCS: python -m benchmarks.clouds [CASE ...]

The servers are tests/tools/slow_s3.py and cloud_mocks.py, on loopback. Reading needs torch and
obstore. Each line gives the median of the rounds, which the rivals take in turns.
"""

import argparse
import asyncio
import os
import resource
import statistics
import time
from typing import Any, Callable, Dict, List

import parallel_fs_dataset as pfs
from tests.support.clouds import mock_server
from tests.support.s3 import KEY, SECRET, slow_server

from .s3 import OURS, isolate_from_accounts, keys_in
from .timing import print_ratios, race


class ObstoreDataset:
    """A batch's objects by ``get_async``, all at once. Only workers use it: it cannot fork."""

    def __init__(self, keys: List[str], endpoint: str) -> None:
        from obstore.store import S3Store

        self._keys, self._endpoint, self._store_class = keys, endpoint, S3Store
        self._store: Any = None

    def __len__(self) -> int:
        return len(self._keys)

    async def _get(self, position: int) -> bytes:
        result = await self._store.get_async(self._keys[position])
        return bytes(await result.bytes_async())

    async def _get_all(self, positions: List[int]) -> List[bytes]:
        return await asyncio.gather(*map(self._get, positions))

    def __getitems__(self, positions: List[int]) -> List[bytes]:
        if self._store is None:
            self._loop = asyncio.new_event_loop()
            self._store = self._store_class(
                "bucket",
                endpoint=self._endpoint,
                access_key_id=KEY,
                secret_access_key=SECRET,
                region="us-east-1",
                client_options={"allow_http": True},
            )
        return self._loop.run_until_complete(self._get_all(positions))


def _cpu_seconds() -> float:
    """Count this process and the workers that have ended. The server is still running."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _epochs(title: str, files: int, batch: int, streams: bool, rounds: int) -> None:
    from torch.utils.data import DataLoader

    with slow_server() as bucket:
        keys = keys_in(10, files)
        bucket.serve(keys, latency_ms=20)
        index = pfs.list_files(bucket.url, storage_options=bucket.options, progress=False)
        ours = pfs.IterableDataset(index, shuffle=True) if streams else pfs.Dataset(index)
        loaders = {
            OURS: DataLoader(ours, batch, shuffle=not streams, num_workers=2),
            "obstore": DataLoader(
                ObstoreDataset(keys, bucket.endpoint), batch, shuffle=True, num_workers=2
            ),
        }
        cpu: Dict[str, List[float]] = {name: [] for name in loaders}

        def epoch(name: str) -> Callable[[], int]:
            def run() -> int:
                if streams:
                    ours.set_epoch(len(cpu[OURS]))
                before = _cpu_seconds()
                samples = {sample for samples in loaders[name] for sample in samples}
                cpu[name].append((_cpu_seconds() - before) / files)
                return len(samples)

            return run

        seconds = race({name: epoch(name) for name in loaders}, rounds)
    print_ratios(f"{title}: {files:,} objects, 2 workers, 20 ms a request", seconds, OURS)
    for name, taken in seconds.items():
        each = statistics.median(cpu[name]) * 1e6
        print(f"  {name:<34} {files / taken:8,.0f} files/s {each:6.0f} us of CPU a file")


def shuffled(rounds: int) -> None:
    _epochs("A shuffled epoch in batches of 64", 20_000, 64, False, rounds)


def stream(rounds: int) -> None:
    _epochs("A shuffled stream in batches of 16", 10_000, 16, True, rounds)


def gcs(rounds: int) -> None:
    with mock_server("gs") as make:
        bucket = make(keys_in(1), latency_ms=100)
        requests: Dict[str, int] = {}

        def listing(name: str, **options: Any) -> Callable[[], int]:
            def run() -> int:
                options.update(storage_options=bucket.options, progress=False)
                count = len(pfs.list_files(bucket.url, **options))
                requests[name] = max(bucket.requests()["list"], requests.get(name, 0))
                return count

            return run

        serial = "its pages in turn"
        rivals = {OURS: listing(OURS), serial: listing(serial, walkers=0, concurrency=1)}
        seconds = race(rivals, rounds, once=[serial])
    print_ratios("200,000 keys under one prefix, 100 ms a page", seconds, OURS)
    print(f"  most requests: {requests}", flush=True)


def gcs_past_the_cap(rounds: int) -> None:
    """gcsfs's own listing stops at ten million."""
    count = 10_000_500
    with mock_server("gs") as make:
        bucket, started = make(count), time.perf_counter()
        index = pfs.list_files(bucket.url, storage_options=bucket.options, progress=False)
    if (len(index), index.relpath(-1)) != (count, f"{count - 1:09d}"):
        raise SystemExit(f"listed {len(index):,} of {count:,} keys")
    print(f"\nAll {count:,} keys of one folder, in {time.perf_counter() - started:.0f} s")


def main() -> None:
    cases = {case.__name__: case for case in (shuffled, stream, gcs, gcs_past_the_cap)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if set(arguments.cases) - set(cases):
        parser.error(f"the cases are {', '.join(cases)}")
    isolate_from_accounts()
    os.environ.update(NO_GCE_CHECK="true", GCSFS_NO_TELEMETRY="1")
    for name in arguments.cases or cases:
        cases[name](arguments.rounds)


if __name__ == "__main__":
    main()
