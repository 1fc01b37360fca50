"""Tar shards and zips.

The shards are 20 of 2,500 pairs of 8 kB and 60 bytes, half of them with pax headers.
"""

import contextlib
import functools
import io
import os
import random
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any, Iterable, List

import parallel_fs_dataset as pfs

from . import settings
from .figures import OURS, Figures, amount, beside_each, ratio
from .processes import in_new_process
from .settings import scaled
from .timing import Timed, race, require, timed
from .trees import kept

SHARDS, PAIRS, IMAGE, LABEL = 20, 2500, 8000, 60


def _write_shard(path: str, keys: Iterable[int], pax: bool = False, mode: str = "w") -> None:
    tar_format = tarfile.PAX_FORMAT if pax else tarfile.USTAR_FORMAT
    with tarfile.open(path, mode, format=tar_format) as tar:
        for key in keys:
            for field, size in [("jpg", IMAGE), ("cls", LABEL)]:
                member = tarfile.TarInfo(f"{key:09d}.{field}")
                # A fraction of a second is what gives each member of WebDataset's a pax header.
                member.size, member.mtime = size, 1_700_000_000.5 if pax else 1_700_000_000
                tar.addfile(member, io.BytesIO(os.urandom(size)))


def _shards() -> List[str]:
    paths, pairs = [], scaled(PAIRS)
    for number in range(SHARDS):
        keys = range(number * pairs, (number + 1) * pairs)
        write = functools.partial(_write_shard, keys=keys, pax=number % 2 == 1)
        paths.append(kept(f"archives/shards/{number:03d}.tar", write))
    return paths


def _zip_of(members: int) -> str:
    def write(path: str) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for number in range(scaled(members)):
                archive.writestr(zipfile.ZipInfo(f"{number // 10:06d}/{number:07d}.jpg"), b"")

    return kept(f"archives/{members}.zip", write)


def _index_of(root: str, **options: Any) -> pfs.FileIndex:
    return pfs.list_files(root, archives=True, progress=False, **options)


def _count(items: Iterable[object]) -> int:
    return sum(1 for _ in items)


def index() -> Figures:
    paths = _shards()
    root = os.path.dirname(paths[0])

    def with_tarfile() -> int:
        with contextlib.ExitStack() as opened:
            return sum(len(opened.enter_context(tarfile.open(p)).getmembers()) for p in paths)

    with tempfile.TemporaryDirectory() as folder:
        cache = os.path.join(folder, "cache")
        members = len(_index_of(root, cache=cache))
        rivals = {
            OURS: lambda: len(_index_of(root)),
            "refresh": lambda: len(_index_of(root, cache=cache)),
            "tarfile": with_tarfile,
        }
        seconds = race(rivals, 9, once=["tarfile"])
        yield ratio("index 20 shards", seconds[OURS], "tarfile", seconds["tarfile"], least=30)
        yield amount("refresh their cache", seconds["refresh"], "s")
        yield amount("their index, a member", os.path.getsize(cache) / members, "B", most=40)


def epoch() -> Figures:
    import webdataset

    paths = _shards()
    groups = _index_of(os.path.dirname(paths[0])).group()
    datasets = {
        OURS: pfs.IterableDataset(groups, shuffle=True, batch_size=250),
        "WebDataset": webdataset.WebDataset(paths, shardshuffle=False),
    }
    warnings.filterwarnings("ignore", "this pass repeats")
    rivals = {name: functools.partial(_count, each) for name, each in datasets.items()}
    seconds = race(rivals, 5, once=["WebDataset"])
    yield from beside_each("shuffled epoch of shards", seconds, {"WebDataset": 8}, len(groups))


def compressed() -> Figures:
    keys = random.Random(0).sample(range(scaled(PAIRS)), scaled(PAIRS))
    path = kept("archives/random.tar.gz", lambda path: _write_shard(path, keys, mode="w:gz"))

    def in_one_pass() -> int:
        with tarfile.open(path, "r|gz") as tar:
            return _count(tar.extractfile(member).read() for member in tar)

    rivals = {OURS: lambda: _count(pfs.IterableDataset(_index_of(path))), "tarfile": in_one_pass}
    yield from beside_each("list and stream an unsorted tgz", race(rivals, 3))


def with_zipfile(path: str) -> Timed:
    return timed(lambda: len(zipfile.ZipFile(path).infolist()))


def as_a_url(path: str) -> Timed:
    return timed(lambda: len(pfs.list_files("zip://::" + path, progress=False)))


def zips() -> Figures:
    """Each listing has a new process. The zips have ten members to a folder."""
    path = _zip_of(1_000_000)
    ours = in_new_process(as_a_url, path)
    peers = {"zipfile": in_new_process(with_zipfile, path)}
    if settings.release:
        peers["release"] = in_new_process(as_a_url, path, package=settings.release)
    for name, theirs in peers.items():
        require(ours.result.count == theirs.result.count, f"{name} found other members")
        seconds, target = theirs.result.seconds, 3 if name == "release" else None
        yield ratio("list a zip of 1M members", ours.result.seconds, name, seconds, least=target)
    yield ratio("its peak", ours.rise / 1e6, "zipfile", peers["zipfile"].rise / 1e6, "MB")


def requests() -> Figures:
    """Count requests and bytes at a gateway in front of the GCS mock, for a shard of each kind."""
    from tests.support.clouds import gateway_server, mock_server

    objects = {Path(path).name: Path(path).read_bytes() for path in _shards()[:2]}
    with mock_server("gs") as make, gateway_server() as gateway:
        bucket = gateway(make(objects))
        members = _index_of(bucket.url, storage_options=bucket.options)
        yield amount("requests to index a shard", len(bucket.requests()) / len(objects))
        order = random.Random(0).sample(range(len(members) // 2), len(members) // 2)
        positions = [2 * sample + file for sample in order for file in (0, 1)]
        samples, log = _count(members.read_many(positions)) // 2, bucket.requests()
    spans = [headers["range"][6:].split("-") for _, _, headers, _ in log]
    fetched = sum(int(last) + 1 - int(first) for first, last in spans)
    yield amount("requests a shuffled sample", len(log) / samples, most=1)
    yield amount(
        "bytes fetched, over the samples'", fetched / samples / (IMAGE + LABEL), "x", most=1.2
    )
