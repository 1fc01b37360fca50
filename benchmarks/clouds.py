"""Epochs on S3 beside obstore, and listings on GCS. The servers are mocks on loopback."""

import asyncio
import resource
import statistics
from typing import Any, Dict, List

import parallel_fs_dataset as pfs
from tests.support.clouds import mock_server
from tests.support.s3 import KEY, SECRET, slow_server

from .figures import OURS, Figures, amount, beside_each, ratio
from .s3 import keys_in
from .settings import scaled
from .timing import Rival, race, require, timed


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


def _epochs(title: str, keys: List[str], batch: int, streams: bool, target: float) -> Figures:
    from torch.utils.data import DataLoader

    with slow_server() as bucket:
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

        def epoch(name: str) -> Rival:
            def run() -> int:
                if streams:
                    ours.set_epoch(len(cpu[OURS]))
                before = _cpu_seconds()
                samples = {sample for samples in loaders[name] for sample in samples}
                cpu[name].append(1e6 * (_cpu_seconds() - before) / len(keys))
                return len(samples)

            return run

        seconds = race({name: epoch(name) for name in loaders}, 3)
    yield from beside_each(title, seconds, {"obstore": target}, len(keys))
    mine, theirs = map(statistics.median, cpu.values())
    yield ratio(f"{title}: CPU a file", mine, "obstore", theirs, "us", least=0.5)


def shuffled() -> Figures:
    return _epochs("S3 epoch, batches of 64", keys_in(10, 20_000), 64, False, 1)


def stream() -> Figures:
    return _epochs("S3 stream, batches of 16", keys_in(10, 10_000), 16, True, 1.5)


def _listing(bucket: Any, **options: Any) -> pfs.FileIndex:
    return pfs.list_files(bucket.url, storage_options=bucket.options, progress=False, **options)


def gcs() -> Figures:
    serial = "page by page"
    with mock_server("gs") as make:
        bucket = make(keys_in(1), latency_ms=100)
        rivals = {
            OURS: lambda: len(_listing(bucket)),
            serial: lambda: len(_listing(bucket, walkers=0, concurrency=1)),
        }
        seconds = race(rivals, 3, once=[serial])
    yield from beside_each("list GCS, one prefix", seconds, {serial: 5})


def gcs_past_the_cap() -> Figures:
    """gcsfs's own listing stops at ten million."""
    count = scaled(10_000_500)

    def listed() -> int:
        index = _listing(bucket)
        is_whole = (len(index), index.relpath(-1)) == (count, f"{count - 1:09d}")
        require(is_whole, f"listed {len(index):,} of {count:,} keys")
        return count

    with mock_server("gs") as make:
        bucket = make(count)
        yield amount(f"list GCS, {count:,} keys", timed(listed).seconds, "s")
