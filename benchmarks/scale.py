"""Index, save, load and use 100,000,000 made-up files: python -m benchmarks.scale (with torch)

With ``--files 20000000 --name-size 250`` the offsets of the names pass 2^32. Each step runs in a
new process, and checks files from all over the index. A peak is the anonymous and shared memory
of all the step's processes together, sampled from outside; the listing's leaves Python's own out.
"""

import argparse
import contextlib
import glob
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple
from unittest import mock

import parallel_fs_dataset as pfs
from tests.tools import ranks
from tests.tools.synthetic import Synthetic

from .trees import workspace

FILES_A_DIRECTORY = 1000
Seconds = Dict[str, float]


def require(condition: Any, what: str) -> None:
    if not condition:
        raise RuntimeError(f"wrong {what}")


def check(index: pfs.FileIndex, tree: Synthetic, rows: Sequence[int]) -> None:
    """``rows`` says which of the tree's files the index should hold."""
    require(len(index) == len(rows), "number of files")
    for at in [0, len(rows) - 1, *random.sample(range(len(rows)), 2000)]:
        require(index.relpath(at) == tree.relpath(int(rows[at])), f"path at {at:,}")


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
    with timed(seconds, "first shuffled batch, 2 forked workers"):
        dataset = pfs.IterableDataset(index, target="folder", shuffle=True, batch_size=64)
        batches = iter(
            DataLoader(dataset, batch_size=64, num_workers=2, multiprocessing_context="fork")
        )
        samples, labels = next(batches)
    require([int(sample[:6]) for sample in samples] == labels.tolist(), "labels")
    positions = index.find(samples)
    require([tree.relpath(at).encode() for at in positions] == list(samples), "samples")
    require(np.ptp(positions) > len(tree) / 2, "shuffle")
    check(index, tree, range(len(tree)))
    mask = np.zeros(len(tree), bool)
    mask[9::10] = True
    with timed(seconds, "sub-index, by a mask of a tenth"):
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
            require(main(["list", tree.root, flag, "--no-progress"]) == 0, "exit code")
        os.dup2(2, 1)
        require(int(counter.communicate()[0]) == len(tree), "count")
    return seconds


def as_a_rank(tree: Synthetic, nodes: int) -> Seconds:
    from parallel_fs_dataset.listing.distributed import run

    seconds: Seconds = {}
    copy_table = run.copy_table

    def timed_copy(*arguments: Any) -> Any:
        with timed(seconds, "copying to the other node"):
            return copy_table(*arguments)

    busy = time.process_time()
    node = mock.patch("socket.gethostname", lambda: f"node{int(os.environ['RANK']) % nodes}")
    with node, mock.patch.object(run, "copy_table", timed_copy), timed(seconds, "index"):
        index = pfs.list_files(tree, distributed=True, walkers=1, progress=False)
    seconds["rank 0's CPU, without its walker"] = time.process_time() - busy
    check(index, tree, range(len(tree)))
    return seconds


# Measuring.


def in_use(*callers: int) -> int:
    """Add up the anonymous memory and the memory files of these processes and their children."""
    pids, anonymous, files = list(map(str, callers)), 0, {}
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            for children in glob.glob(f"/proc/{pid}/task/*/children"):
                pids += Path(children).read_text().split()
            status = Path(f"/proc/{pid}/status").read_text()
            anonymous += 1024 * int(status.split("RssAnon:")[1].split()[0])
        for link in glob.glob(f"/proc/{pid}/fd/*"):
            with contextlib.suppress(OSError):
                if os.readlink(link).startswith("/memfd:"):
                    file = os.stat(link)
                    files[file.st_ino] = 512 * file.st_blocks
    return anonymous + sum(files.values())


@contextlib.contextmanager
def watched(pids: Sequence[int]) -> Iterator[List[int]]:
    """Give a list that fills with samples of the memory in use."""
    samples, done = [in_use(*pids)], threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            samples.append(in_use(*pids))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def in_new_process(step: Callable[..., Seconds], *arguments: Any) -> Tuple[Seconds, int, int]:
    """Return the step's timings, the memory of the idle process, and how far that rose."""
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with process, watched([process.submit(os.getpid).result()]) as samples:
        seconds = process.submit(step, *arguments).result()
    return seconds, samples[0], max(samples) - samples[0]


def show(title: str, seconds: Seconds, note: str = "") -> None:
    print(f"\n{title}{note and ': '}{note}")
    for name, taken in seconds.items():
        print(f"  {name:<38} {taken:8.3f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000_000)
    parser.add_argument("--name-size", type=int, default=24, metavar="BYTES")
    arguments = parser.parse_args()
    small, tree = (
        Synthetic(files // FILES_A_DIRECTORY, FILES_A_DIRECTORY, arguments.name_size)
        for files in (1_000_000, arguments.files)
    )
    with tempfile.TemporaryDirectory(dir=workspace()) as folder:
        path = os.path.join(folder, "index")
        base = statistics.median(
            in_new_process(index_and_save, small, path)[0]["index"] for _ in range(3)
        )
        seconds, _, peak = in_new_process(index_and_save, tree, path)
        size, each = os.path.getsize(path), seconds["index"] / len(tree)
        note = (
            f"{size / 1e6:,.0f} MB, peak {peak / size:.2f}x that;"
            f" {each * 1e9:.0f} ns a file, {each * len(small) / base:.2f}x that at {len(small):,}"
        )
        show(f"{len(tree):,} files", seconds, note)
        show("In another process", in_new_process(load_and_use, tree, path)[0])
    for flag in ("--count", "--unsorted"):
        seconds, idle, peak = in_new_process(command, tree, flag)
        show("pfsd list", seconds, f"peak {(idle + peak) / 1e6:.0f} MB")
    with ranks.forked(4) as job, watched(job.pids) as samples:
        answers = job.call(as_a_rank, tree, nodes=2)
    require(all(isinstance(answer, dict) for answer in answers), f"answers: {answers}")
    note = f"peak {(max(samples) - samples[0]) / size / 2:.2f}x the index for each node"
    show("4 ranks as 2 nodes, over loopback", answers[0], note)


if __name__ == "__main__":
    main()
