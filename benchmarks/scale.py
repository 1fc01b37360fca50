"""Index, save, load and use 100,000,000 made-up files.

Each step runs in a new process, and checks files from all over the index. A peak is the anonymous
and shared memory of all the step's processes together; the listing's leaves Python's own out.
"""

import contextlib
import os
import random
import statistics
import subprocess
import tempfile
import time
from typing import Any, Dict, Iterator, Sequence
from unittest import mock

import parallel_fs_dataset as pfs
from tests.tools import ranks
from tests.tools.synthetic import Synthetic

from .figures import Figures, amount
from .processes import in_new_process, watched
from .settings import scaled
from .timing import require
from .trees import workspace

Seconds = Dict[str, float]

_INTERVAL = 0.1


def _made_up(files: int = 100_000_000, name_size: int = 24) -> Synthetic:
    return Synthetic(scaled(files // 1000), 1000, name_size)


def check(index: pfs.FileIndex, tree: Synthetic, rows: Sequence[int]) -> None:
    """``rows`` says which of the tree's files the index should hold."""
    require(len(index) == len(rows), "wrong number of files")
    for at in [0, len(rows) - 1, *random.choices(range(len(rows)), k=2000)]:
        require(index.relpath(at) == tree.relpath(int(rows[at])), f"wrong path at {at:,}")


@contextlib.contextmanager
def timed(seconds: Seconds, name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - started


# The steps.


def index_and_save(tree: Synthetic, path: str) -> Seconds:
    seconds: Seconds = {}
    with timed(seconds, "index"):
        index = pfs.list_files(tree, progress=False)
    check(index, tree, range(len(tree)))
    with timed(seconds, "save"):
        index.save(path)
    return seconds


def load_and_use(tree: Synthetic, path: str) -> Seconds:
    import numpy as np
    from torch.utils.data import DataLoader

    seconds: Seconds = {}
    with timed(seconds, "load"):
        index = pfs.FileIndex.load(path, root=tree)
    with timed(seconds, "first shuffled batch"):
        dataset = pfs.IterableDataset(index, target="folder", shuffle=True, batch_size=64)
        batches = iter(
            DataLoader(dataset, batch_size=64, num_workers=2, multiprocessing_context="fork")
        )
        samples, labels = next(batches)
    require([int(sample[:6]) for sample in samples] == labels.tolist(), "wrong labels")
    positions = index.find(samples)
    require([tree.relpath(at).encode() for at in positions] == list(samples), "wrong samples")
    require(np.ptp(positions) > len(tree) / 2, "no real shuffle")
    check(index, tree, range(len(tree)))
    mask = np.zeros(len(tree), bool)
    mask[9::10] = True
    with timed(seconds, "a tenth, by a mask"):
        tenth = index[mask]
    check(tenth, tree, range(len(tree))[9::10])
    check(index[::-3], tree, range(len(tree))[::-3])
    return seconds


def command(tree: Synthetic, flag: str) -> Seconds:
    from parallel_fs_dataset.cli import flags, main

    seconds: Seconds = {}
    reader = ["cat"] if flag == "--count" else ["wc", "-l"]
    with subprocess.Popen(reader, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        os.dup2(counter.stdin.fileno(), 1)
        with mock.patch.object(flags, "storage_from", lambda *_: tree), timed(seconds, flag):
            require(main(["list", tree.root, flag, "--no-progress"]) == 0, "the command failed")
        os.dup2(2, 1)
        require(int(counter.communicate()[0]) == len(tree), "wrong count")
    return seconds


def as_a_rank(tree: Synthetic, nodes: int) -> Seconds:
    from parallel_fs_dataset.listing.distributed import run

    seconds: Seconds = {}
    copy_table = run.copy_table

    def timed_copy(*arguments: Any) -> Any:
        with timed(seconds, "copying"):
            return copy_table(*arguments)

    busy = time.process_time()
    node = mock.patch("socket.gethostname", lambda: f"node{int(os.environ['RANK']) % nodes}")
    with node, mock.patch.object(run, "copy_table", timed_copy), timed(seconds, "index"):
        index = pfs.list_files(tree, distributed=True, walkers=1, progress=False)
    seconds["rank 0's CPU"] = time.process_time() - busy
    check(index, tree, range(len(tree)))
    return seconds


# The benchmarks.


def one_process() -> Figures:
    small, tree = _made_up(1_000_000), _made_up()
    with tempfile.TemporaryDirectory(dir=workspace()) as folder:
        path = os.path.join(folder, "index")
        calls = [in_new_process(index_and_save, small, path, interval=_INTERVAL) for _ in range(3)]
        each = statistics.median(call.result["index"] for call in calls) / len(small)
        seconds, _, peak = in_new_process(index_and_save, tree, path, interval=_INTERVAL)
        size = os.path.getsize(path)
        seconds.update(in_new_process(load_and_use, tree, path, interval=60).result)
    for step, taken in seconds.items():
        yield amount(f"100M files: {step}", taken, "s", most=2 if "batch" in step else None)
    growth = seconds["index"] / len(tree) / each
    yield amount("100M files: time a file, over 1M's", growth, "x", most=1.5)
    yield amount("100M files: size of the index", size / 1e6, "MB")
    yield amount("100M files: peak over the index", peak / size, "x", most=1.5)


def streamed() -> Figures:
    for flag in ("--count", "--unsorted"):
        seconds, idle, rise = in_new_process(command, _made_up(), flag, interval=_INTERVAL)
        yield amount(f"100M files: pfsd list {flag}", seconds[flag], "s")
        yield amount(f"100M files: peak of {flag}", (idle + rise) / 1e6, "MB", most=200)


def two_nodes() -> Figures:
    with ranks.forked(4) as job, watched(job.pids, _INTERVAL) as samples:
        answers = job.call(as_a_rank, _made_up(), nodes=2)
    require(all(isinstance(answer, dict) for answer in answers), f"the ranks answered {answers}")
    for step, taken in answers[0].items():
        yield amount(f"100M files, 2 nodes: {step}", taken, "s")
    yield amount("100M files, 2 nodes: peak of each", (max(samples) - samples[0]) / 2e6, "MB")


def long_names() -> Figures:
    """The offsets of 20,000,000 names of 250 bytes pass 2^32."""
    tree = _made_up(20_000_000, name_size=250)
    with tempfile.TemporaryDirectory(dir=workspace()) as folder:
        path = os.path.join(folder, "index")
        for step in (index_and_save, load_and_use):
            in_new_process(step, tree, path, interval=60)
        yield amount("long names: index checked", os.path.getsize(path) / 1e6, "MB")
