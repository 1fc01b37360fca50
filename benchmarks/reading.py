"""The read engine beside open().read().

Each rival goes through a shuffled epoch in a real DataLoader, in batches of 128. Nothing is
decoded, so a dataset's own cost shows in full. For a cold epoch the files' contents are first
dropped from the page cache; their inodes stay.
"""

import os
import random
import resource
import subprocess
import tempfile
import warnings
from typing import Any, Dict, List, Optional, Tuple

import parallel_fs_dataset as pfs

from .figures import OURS, Figures, amount, beside_each, ratio
from .loading import PLAIN, RIVALS, checksum, ends, loader_of
from .peers import compiled
from .processes import private_bytes
from .settings import scaled
from .timing import Rival, Timed, race
from .trees import even, kept, slow_mount, workspace

LIMIT = "64 C threads"
SMALL, LARGE = 8_000, 110_000


def filled_tree(count: int, size: int) -> str:
    """Return the root of 16 folders of random files."""

    def write(root: str) -> None:
        for directory, files in even(16, scaled(count // 16)):
            os.makedirs(f"{root}/{directory}", exist_ok=True)
            for number in range(files):
                with open(f"{root}/{directory}/img_{number:012d}.bin", "wb") as file:
                    file.write(os.urandom(size))
        os.sync()  # Only clean pages can be dropped.

    return kept(f"filled-{count}-{size}", write)


def _make_cold(paths: List[str]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def _epoch_of(dataset: Any, workers: int = 0) -> Rival:
    options = {"collate_fn": checksum, "multiprocessing_context": "fork" if workers else None}
    return lambda: sum(loader_of(dataset, workers, **options))


def _limit_of(paths: List[str]) -> Rival:
    command = [compiled("read_limit"), "64"]
    packed = b"".join(os.fsencode(path) + b"\0" for path in random.sample(paths, len(paths)))
    return lambda: Timed(float(subprocess.check_output(command, input=packed)))


def _on_disk(count: int, size: int, is_cold: bool, target: Optional[float]) -> Figures:
    root = filled_tree(count, size)
    paths = list(pfs.list_files(root))
    datasets = {name: make(root, ends, read="bytes") for name, make in RIVALS.items()}
    limit, dropped = _limit_of(paths), paths if is_cold else []
    limit()  # warms the page cache
    for workers in (0, 2):
        epochs = {name: _epoch_of(dataset, workers) for name, dataset in datasets.items()}
        if not workers:
            epochs[LIMIT] = limit
        seconds = race(epochs, 3, before=lambda: _make_cold(dropped))
        rates = {name: len(paths) / taken for name, taken in seconds.items()}
        plain, title = rates.pop(PLAIN), f"{'cold' if is_cold else 'warm'} {size // 1000} kB"
        for name, rate in rates.items():
            least = None if workers or name == LIMIT else target
            measure = f"{title}, {name}{', 2 workers' if workers else ''}"
            yield ratio(measure, rate, PLAIN, plain, "/s", least)


def cold() -> Figures:
    yield from _on_disk(20_000, SMALL, True, 4)
    yield from _on_disk(4_096, LARGE, True, 2.5)


def warm() -> Figures:
    return _on_disk(20_000, SMALL, False, 1.3)


def mount() -> Figures:
    """The plain dataset would take half a minute, so the peer is the storage's limit."""
    for size in (SMALL, LARGE):
        with slow_mount(filled_tree(2_048, size), latency_ms=2) as mounted:
            index = pfs.list_files(mounted.path)
            epochs = {LIMIT: _limit_of(list(index))}
            for name in [name for name in RIVALS if name != PLAIN]:
                epochs[name] = _epoch_of(RIVALS[name](index, ends, read="bytes"))
            rates = {name: len(index) / taken for name, taken in race(epochs, 3).items()}
        limit = rates.pop(LIMIT)
        for name, rate in rates.items():
            yield ratio(f"2 ms mount, {size // 1000} kB, {name}", rate, LIMIT, limit, "/s")


def local_cache() -> Figures:
    warnings.filterwarnings("ignore", "local_cache .* is full")
    for count, size in [(8_192, SMALL), (2_048, LARGE)]:
        root, title = filled_tree(count, size), f"local_cache, {size // 1000} kB"
        with slow_mount(root, 2) as mounted, tempfile.TemporaryDirectory(dir=workspace()) as folder:
            index = pfs.list_files(mounted.path, stat=True)
            options: Dict[str, Any] = {"transform": ends, "target": "folder"}
            cached = _epoch_of(pfs.Dataset(index, local_cache=folder + "/all", **options))
            cached()
            os.sync()
            mounted.requests()
            epochs = {OURS: cached, "local files": _epoch_of(pfs.Dataset(root, **options))}
            yield from beside_each(title, race(epochs, 9), {"local files": 0.8}, len(index))
            yield amount(f"{title}: requests", sum(mounted.requests().values()), most=0)

            room = {"local_cache": folder + "/half", "local_cache_size": len(index) * size // 2}
            half = _epoch_of(pfs.Dataset(index, **room, **options), workers=2)
            half(), mounted.requests(), half()
            hits = 100 - 100 * mounted.requests()["open"] / len(index)
            yield amount(f"{title}: hits in half the room", hits, "%", least=45)


def _limit_descriptors(worker: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def _holdings(batch: List[Any]) -> Tuple[int, int]:
    return private_bytes(), len(os.listdir("/proc/self/fd"))


def long_epoch() -> Figures:
    """Watch one worker, from the first fifth to the last of an epoch that begins cold."""
    index = pfs.list_files(filled_tree(20_000, SMALL))
    long = index[list(range(len(index))) * 5]
    for name, kind in {"Dataset": pfs.Dataset, "stream": pfs.IterableDataset}.items():
        _make_cold(list(index))
        options = {"collate_fn": _holdings, "worker_init_fn": _limit_descriptors}
        loader = loader_of(kind(long, len), 1, multiprocessing_context="fork", **options)
        sizes, descriptors = zip(*loader)
        fifth = len(sizes) // 5 or 1
        growth = max(sizes[-fifth:]) - max(sizes[:fifth])
        yield amount(f"reading worker's growth, {name}", growth / 1e6, "MB", most=5)
        yield amount(f"reading worker's descriptors, {name}", max(descriptors), most=256)
