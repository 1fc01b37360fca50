"""Time tar shards and zips against their peers: python -m benchmarks.shards [CASE ...]

The shards are 20 of 2,500 pairs of 8 kB and 60 bytes, half of them with pax headers. They and the
zips are made under $PFSD_BENCH_DIR, or the temporary folder, and kept. The case s3 needs minio.
"""

import argparse
import contextlib
import io
import json
import os
import pathlib
import random
import subprocess
import sys
import tarfile
import tempfile
import warnings
import zipfile
from typing import Callable, Iterable, Iterator, List

import parallel_fs_dataset as pfs

from .timing import print_ratios, race

OURS = "parallel_fs_dataset"
SHARDS, PAIRS, IMAGE, LABEL = 20, 2500, 8000, 60
FOLDER = os.path.join(os.environ.get("PFSD_BENCH_DIR", tempfile.gettempdir()), "pfsd-archives")
ZIP_MEMBERS = (250_000, 1_000_000)
LIST_ZIP = """
import resource, sys, time, zipfile, parallel_fs_dataset as pfs
started = time.perf_counter()
if sys.argv[1] == "zipfile":
    count = len(zipfile.ZipFile(sys.argv[2]).infolist())
else:
    count = len(pfs.list_files("zip://::" + sys.argv[2], progress=False))
whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
print(count, time.perf_counter() - started, max(resource.getrusage(w).ru_maxrss for w in whose))
"""


def made(name: str, write: Callable[[str], None]) -> str:
    path = os.path.join(FOLDER, name)
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write(path + ".partial")
        os.replace(path + ".partial", path)
    return path


def write_shard(path: str, keys: Iterable[int], pax: bool = False, mode: str = "w") -> None:
    with tarfile.open(
        path, mode, format=tarfile.PAX_FORMAT if pax else tarfile.USTAR_FORMAT
    ) as tar:
        for key in keys:
            for field, size in [("jpg", IMAGE), ("cls", LABEL)]:
                member = tarfile.TarInfo(f"{key:09d}.{field}")
                # A fraction of a second is what gives each member of WebDataset's a pax header.
                member.size, member.mtime = size, 1_700_000_000.5 if pax else 1_700_000_000
                tar.addfile(member, io.BytesIO(os.urandom(size)))


def shards() -> List[str]:
    keys = [range(number * PAIRS, (number + 1) * PAIRS) for number in range(SHARDS)]
    return [
        made(f"shards/{n:03d}.tar", lambda path, n=n: write_shard(path, keys[n], n % 2 == 1))
        for n in range(SHARDS)
    ]


def zip_of(members: int) -> str:
    def write(path: str) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for number in range(members):
                archive.writestr(zipfile.ZipInfo(f"{number // 10:06d}/{number:07d}.jpg"), b"")

    return made(f"{members}.zip", write)


def compressed_tar(order: str) -> str:
    keys = random.Random(0).sample(range(PAIRS), PAIRS) if order == "random" else range(PAIRS)
    return made(f"{order}.tar.gz", lambda path: write_shard(path, keys, mode="w:gz"))


def index_of(root: str, **options: object) -> pfs.FileIndex:
    return pfs.list_files(root, archives=True, progress=False, **options)


def count(items: Iterable[object]) -> int:
    return sum(1 for _ in items)


def make(rounds: int) -> None:
    """Only write the data."""
    shards(), [*map(zip_of, ZIP_MEMBERS)], [*map(compressed_tar, ("sorted", "random"))]


def index(rounds: int) -> None:
    paths, root = shards(), os.path.join(FOLDER, "shards")

    def with_tarfile() -> int:
        with contextlib.ExitStack() as opened:
            return sum(len(opened.enter_context(tarfile.open(p)).getmembers()) for p in paths)

    with tempfile.TemporaryDirectory() as folder:
        cache = os.path.join(folder, "cache")
        members = len(index_of(root, cache=cache))
        rivals = {
            OURS: lambda: len(index_of(root)),
            "ours, walkers=0": lambda: len(index_of(root, walkers=0)),
            "ours, refreshing a cache": lambda: len(index_of(root, cache=cache)),
            "tarfile.getmembers": with_tarfile,
        }
        seconds = race(rivals, 3 * rounds, once=["tarfile.getmembers"])
        print_ratios(f"Indexing {members:,} members", seconds, OURS)
        print(f"  {os.path.getsize(cache) / members:.1f} bytes a member", flush=True)


def epoch(rounds: int) -> None:
    import webdataset

    paths = shards()
    groups = index_of(os.path.join(FOLDER, "shards")).group()
    datasets = {
        OURS: pfs.IterableDataset(groups, shuffle=True, batch_size=250),
        "WebDataset, unshuffled": webdataset.WebDataset(paths, shardshuffle=False),
    }
    rivals = {name: lambda each=each: count(each) for name, each in datasets.items()}
    warnings.filterwarnings("ignore", "this pass repeats")
    title = f"An epoch of {len(groups):,} samples, warm, ours fully shuffled"
    print_ratios(title, race(rivals, rounds, once=["WebDataset, unshuffled"]), OURS)


def compressed(rounds: int) -> None:
    def streamed(path: str) -> int:
        with tarfile.open(path, "r|gz") as tar:
            return count(tar.extractfile(member).read() for member in tar)

    def ours(order: str) -> Callable[[], int]:
        path = compressed_tar(order)
        return lambda: count(pfs.IterableDataset(index_of(path)))

    pfs.IterableDataset  # noqa: B018 - imports torch before the clock starts
    rivals = {
        OURS: ours("random"),
        "ours, members sorted": ours("sorted"),
        "tarfile, one pass": lambda: streamed(compressed_tar("random")),
    }
    title = "Listing a 20 MB tar.gz whose members are in no order, and an unshuffled stream of it"
    print_ratios(title, race(rivals, rounds), OURS)


def zips(rounds: int) -> None:
    """Each listing has a new process. Its peak memory counts this one's too, so run this first.

    $PFSD_RELEASE may name a checkout of an earlier release.
    """
    runs = [("ours", members, os.getcwd()) for members in ZIP_MEMBERS]
    runs.append(("zipfile", ZIP_MEMBERS[0], os.getcwd()))
    if os.environ.get("PFSD_RELEASE"):
        runs.append(("that release", ZIP_MEMBERS[-1], os.environ["PFSD_RELEASE"]))
    print("\nListing a zip, ten members to a folder")
    for name, members, folder in runs:
        command = [sys.executable, "-c", LIST_ZIP, name, zip_of(members)]
        found, seconds, peak = map(float, subprocess.check_output(command, cwd=folder).split())
        print(
            f"  {name:<14} {found:11,.0f} members {seconds:7.2f} s {peak / 1024:6.0f} MiB",
            flush=True,
        )


@contextlib.contextmanager
def minio_with(paths: List[str]) -> Iterator[str]:
    import s3fs

    from tests.support.leaks import wait_until
    from tests.support.s3 import _real_server, options_for
    from tests.support.servers import fetch, free_port, running

    def is_ready() -> bool:
        with contextlib.suppress(OSError), fetch(endpoint + health):
            return True
        return False

    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        endpoint = f"http://127.0.0.1:{port}"
        command, settings, health = _real_server(pathlib.Path(folder), port)
        with running(command, settings, stdout=subprocess.DEVNULL):
            wait_until(is_ready)
            store = s3fs.S3FileSystem(**options_for(endpoint))
            store.call_s3("create_bucket", Bucket="bucket")
            for path in paths:
                store.put_file(path, "bucket/" + os.path.basename(path))
            yield endpoint


def s3(rounds: int) -> None:
    """Count requests and bytes at a gateway in front of the server, for a shard of each kind."""
    from tests.support.s3 import options_for
    from tests.support.servers import announced, fetch

    def report(title: str, items: int, size: int) -> None:
        with fetch(gateway + "/_stats") as reply:
            requests = json.load(reply)
        spans = [each[2]["range"][6:].split("-") for each in requests if "range" in each[2]]
        fetched = sum(int(last) + 1 - int(first) for first, last in spans)
        print(
            f"  {title:<28} {len(requests) / items:6.3f} requests each, {fetched / size:.3f}x bytes"
        )

    with contextlib.ExitStack() as stack:
        paths = shards()[:2]
        server = stack.enter_context(minio_with(paths))
        gateway = stack.enter_context(announced([sys.executable, "-m", "tests.tools.gateway"]))
        fetch(gateway + "/_setup", json.dumps({"upstream": server}).encode()).close()
        print("\nOn S3")
        index = index_of("s3://bucket", storage_options=options_for(gateway))
        order = random.Random(0).sample(range(len(index) // 2), len(index) // 2)
        positions = [2 * sample + file for sample in order for file in (0, 1)]
        report("indexing a shard", len(paths), sum(map(os.path.getsize, paths)))
        samples = count(index.read_many(positions)) // 2
        report(f"a shuffled epoch of {samples:,}", samples, samples * (IMAGE + LABEL))


def main() -> None:
    cases = {case.__name__: case for case in (make, zips, index, epoch, compressed, s3)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if set(arguments.cases) - set(cases):
        parser.error(f"the cases are {', '.join(cases)}")
    for name in arguments.cases or cases:
        cases[name](arguments.rounds)


if __name__ == "__main__":
    main()
