"""The read engine beside open().read(): python -m benchmarks.reading [CASE...] [--release DIR]

Each rival goes through a shuffled epoch in a real DataLoader, in batches of 128. Nothing is
decoded, so a dataset's own cost shows in full. For a cold epoch the files' contents are first
dropped from the page cache; their inodes stay. The mount needs root and /dev/fuse.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Set, Tuple

import parallel_fs_dataset as pfs
from tests.tools import slowfs

from .loading import PLAIN, RIVALS, checksum, ends, loader_of, private_bytes
from .trees import even, workspace

Epoch = Callable[[], Tuple[float, Optional[int]]]  # returns its seconds, and a checksum

LIMIT = "64 threads of C"
SMALL, LARGE = (20_000, 8_000), (4_096, 110_000)  # files, and bytes in each

# Imports another copy of the package, and then times an epoch for each line that it is sent.
RELEASE = """
import sys
sys.path.insert(0, sys.argv[1])
import parallel_fs_dataset
del sys.path[0]
from benchmarks.reading import RIVALS, ends, epoch_of
for line in sys.stdin:
    name, root, workers = line.split("\\0")
    print(*epoch_of(RIVALS[name](root, ends, read="bytes"), int(workers))(), flush=True)
"""


def filled_tree(count: int, size: int) -> str:
    """Return the root of 16 folders of random files, making it if need be."""
    root = os.path.join(workspace(), f"filled-{count}-{size}")
    if not os.path.isdir(root):
        for directory, files in even(16, count // 16):
            os.makedirs(f"{root}.partial/{directory}", exist_ok=True)
            for number in range(files):
                with open(f"{root}.partial/{directory}/img_{number:012d}.bin", "wb") as file:
                    file.write(os.urandom(size))
        os.rename(root + ".partial", root)
        os.sync()  # only clean pages can be dropped
    return root


def make_cold(paths: List[str]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def epoch_of(dataset: Any, workers: int = 0) -> Epoch:
    options = {"collate_fn": checksum, "multiprocessing_context": "fork" if workers else None}

    def epoch() -> Tuple[float, int]:
        started = time.perf_counter()
        total = sum(loader_of(dataset, workers, **options))
        return time.perf_counter() - started, total

    return epoch


def limit_of(paths: List[str]) -> Epoch:
    built = os.path.join(workspace(), "read_limit")
    source = os.path.join(os.path.dirname(__file__), "read_limit.c")
    subprocess.run(["cc", "-O2", "-pthread", "-o", built, source], check=True)
    packed = b"".join(os.fsencode(path) + b"\0" for path in random.sample(paths, len(paths)))
    return lambda: (float(subprocess.check_output([built, "64"], input=packed)), None)


def compare(
    title: str,
    epochs: Mapping[str, Epoch],
    files: int,
    rounds: int,
    before: Callable[[], Any] = lambda: None,
) -> None:
    """Run the epochs in turn, and print each one's median rate and its ratio to the first's."""
    seconds: Dict[str, List[float]] = {name: [] for name in epochs}
    checksums: Set[Optional[int]] = set()
    for _ in range(rounds):
        for name, epoch in epochs.items():
            before()
            taken, total = epoch()
            seconds[name].append(taken)
            checksums.add(total)
    if len(checksums - {None}) != 1:
        raise SystemExit(f"the samples differ in {title}")
    print(f"\n{title}")
    medians = [statistics.median(times) for times in seconds.values()]
    for name, taken in zip(epochs, medians):
        print(f"  {name:<30} {files / taken:9,.0f} files/s {medians[0] / taken:6.2f}x", flush=True)


def on_disk(shape: Tuple[int, int], is_cold: bool, rounds: int) -> None:
    root = filled_tree(*shape)
    paths = list(pfs.list_files(root))
    datasets = {name: RIVALS[name](root, ends, read="bytes") for name in [PLAIN, *RIVALS]}
    limit = limit_of(paths)
    limit()  # warms the page cache
    for workers in (0, 2):
        epochs = {name: epoch_of(dataset, workers) for name, dataset in datasets.items()}
        title = f"{'cold' if is_cold else 'warm'}, {shape[1] // 1000} kB, num_workers={workers}"
        dropped = paths if is_cold else []
        compare(title, {**epochs, LIMIT: limit}, len(paths), rounds, lambda: make_cold(dropped))  # noqa: B023


def cold(_: argparse.Namespace) -> None:
    for shape in (SMALL, LARGE):
        on_disk(shape, True, rounds=3)


def warm(_: argparse.Namespace) -> None:
    on_disk(SMALL, False, rounds=5)


@contextlib.contextmanager
def slow_mount(root: str) -> Iterator[slowfs.Mount]:
    if slowfs.obstacle():
        raise SystemExit(slowfs.obstacle())
    with slowfs.mounted(slowfs.build(workspace()), root, latency_ms=2) as mounted:
        yield mounted


@contextlib.contextmanager
def release_in(folder: str) -> Iterator[Callable[[str, str, int], Epoch]]:
    command, pipe = [sys.executable, "-c", RELEASE, folder], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, universal_newlines=True) as child:

        def epoch(*request: Any) -> Tuple[float, int]:
            print(*request, sep="\0", file=child.stdin, flush=True)
            seconds, total = child.stdout.readline().split()
            return float(seconds), int(total)

        yield lambda *request: lambda: epoch(*request)


def mount(arguments: argparse.Namespace) -> None:
    """The plain dataset would take half a minute, so the peer is another release, or C."""
    with contextlib.ExitStack() as stack:
        released = arguments.release and stack.enter_context(release_in(arguments.release))
        for count, size in [(2_048, SMALL[1]), (2_048, LARGE[1])]:
            root = stack.enter_context(slow_mount(filled_tree(count, size))).path
            for workers in (0, 2):
                epochs = {}
                for name in [name for name in RIVALS if name != PLAIN]:
                    if released:
                        epochs[name + ", release"] = released(name, root, workers)
                    epochs[name] = epoch_of(RIVALS[name](root, ends, read="bytes"), workers)
                epochs[LIMIT] = limit_of(list(pfs.list_files(root)))
                compare(f"2 ms mount, {size // 1000} kB, num_workers={workers}", epochs, count, 3)


def cache(_: argparse.Namespace) -> None:
    warnings.filterwarnings("ignore", "local_cache .* is full")
    for count, size in [(8_192, SMALL[1]), (2_048, LARGE[1])]:
        root = filled_tree(count, size)
        with slow_mount(root) as mounted, tempfile.TemporaryDirectory(dir=workspace()) as folder:
            index = pfs.list_files(mounted.path, stat=True)
            options: Dict[str, Any] = {"transform": ends, "target": "folder"}
            cached = epoch_of(pfs.Dataset(index, local_cache=folder + "/all", **options))
            cached()
            os.sync()
            mounted.requests()
            epochs = {"local files": epoch_of(pfs.Dataset(root, **options)), "local_cache": cached}
            compare(f"later epochs from a 2 ms mount, {size // 1000} kB", epochs, count, 9)
            print(f"  requests at the server: {sum(mounted.requests().values())}")

            room = {"local_cache": folder + "/half", "local_cache_size": count * size // 2}
            half = epoch_of(pfs.Dataset(index, **room, **options), workers=2)
            half(), mounted.requests(), half()
            print(f"  hits with room for half: {1 - mounted.requests()['open'] / count:.1%}")


class Watcher:
    """Collates a batch into its worker's private memory, under a limit of 256 descriptors."""

    def begin(self, worker: int) -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    def __call__(self, batch: List[Any]) -> Tuple[int, int]:
        return private_bytes(), len(os.listdir("/proc/self/fd"))


def worker(_: argparse.Namespace) -> None:
    index = pfs.list_files(filled_tree(*SMALL))
    long = index[list(range(len(index))) * 5]
    print(f"\none worker, in an epoch of {len(long):,} files that begins cold")
    for kind in (pfs.Dataset, pfs.IterableDataset):
        make_cold(list(index))
        watcher, fork = Watcher(), multiprocessing.get_context("fork")
        options = {"collate_fn": watcher, "worker_init_fn": watcher.begin}
        loader = loader_of(kind(long, len), 1, multiprocessing_context=fork, **options)
        sizes, descriptors = zip(*loader)
        fifth = len(sizes) // 5
        print(
            f"  {kind.__name__:<16} {max(sizes[:fifth]) / 1e6:.1f} MB in the first fifth,"
            f" {max(sizes[-fifth:]) / 1e6:.1f} MB in the last; {max(descriptors)} descriptors"
        )


def main() -> None:
    cases = {case.__name__: case for case in (cold, warm, mount, cache, worker)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--release", metavar="DIR", help="a built checkout to race on the mount")
    arguments = parser.parse_args()
    if set(arguments.cases) - set(cases):
        parser.error(f"the cases are {', '.join(cases)}")
    for name in arguments.cases or cases:
        cases[name](arguments)


if __name__ == "__main__":
    main()
