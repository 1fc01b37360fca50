"""ImageFolder beside torchvision's."""

import functools
import gc
import multiprocessing
import os
import time
import zlib
from typing import Any, Optional, Tuple

import numpy as np
import PIL.Image
import torch
import torchvision

import parallel_fs_dataset as pfs

from .figures import OURS, Figures, amount, beside_each, ratio
from .loading import WithGrowth
from .processes import in_use, watched
from .settings import scaled
from .timing import Timed, race
from .trees import kept, slow_mount, tree

PEER = "torchvision"
RIVALS = {OURS: pfs.ImageFolder, PEER: torchvision.datasets.ImageFolder}
FORK = multiprocessing.get_context("fork")


def _built(make: Any, root: str) -> Timed:
    """The dataset is checked and freed off the clock."""
    started = time.perf_counter()
    dataset = make(root)
    return Timed(time.perf_counter() - started, hash((*dataset.classes, *dataset.samples)))


def build() -> Figures:
    rivals = {name: functools.partial(_built, make, tree("wide")) for name, make in RIVALS.items()}
    yield from beside_each("build ImageFolder", race(rivals, 3), {PEER: 7})


def _build_and_go_through(make: Any, root: str, pipe: Any) -> None:
    pipe.send("ready")
    pipe.recv()
    dataset = make(root, loader=len)  # the files are empty, and only the samples are measured
    pipe.send("built")
    pipe.recv()
    growth = WithGrowth()
    options = {"collate_fn": growth, "worker_init_fn": growth.begin}
    loader = torch.utils.data.DataLoader(
        dataset, 256, True, num_workers=2, multiprocessing_context=FORK, **options
    )
    pipe.send(max(grown for _, grown in loader))


def _memory_of(make: Any, root: str) -> Tuple[float, ...]:
    """Return the MB kept, the peak while building, walkers included, and a worker's growth.

    Each is built in a forked child, so that both start from the same imports. This process counts
    too, because a page that the child copies also raises this process's share of it.
    """
    pipe, theirs = FORK.Pipe()
    child = FORK.Process(target=_build_and_go_through, args=(make, root, theirs))
    child.start()
    theirs.close()
    pipe.recv()
    with watched([os.getpid()], 0.002, proportional=True) as samples:
        pipe.send("build")
        pipe.recv()
    samples.append(in_use([os.getpid()], proportional=True))
    pipe.send("go through")
    growth = pipe.recv()
    child.join()
    return (samples[-1] - samples[0]) / 1e6, (max(samples) - samples[0]) / 1e6, growth / 1e6


def memory() -> Figures:
    root = tree("wide")
    for make in RIVALS.values():
        make(tree("hundred"))  # for what they import on first use
    gc.collect()
    ours, theirs = (_memory_of(make, root) for make in RIVALS.values())
    yield ratio("ImageFolder's memory", ours[0], PEER, theirs[0], "MB", least=6)
    yield ratio("its peak while building", ours[1], PEER, theirs[1], "MB")
    yield amount("worker's growth, ImageFolder", ours[2], "MB", most=5)
    yield amount("worker's growth, torchvision's", theirs[2], "MB")


def _images(side: int, count: int) -> str:
    """Return the root of a tree of JPEGs in 10 classes."""

    def write(root: str) -> None:
        noise = np.random.RandomState(0)
        for number in range(scaled(count)):
            coarse = PIL.Image.fromarray(noise.randint(0, 256, (side // 4,) * 2 + (3,), "uint8"))
            os.makedirs(f"{root}/n{number % 10}", exist_ok=True)
            coarse.resize((side, side)).save(f"{root}/n{number % 10}/{number:06d}.jpg")

    return kept(f"images-{side}-{count}", write)


def _epoch(dataset: Any) -> int:
    """Go through a shuffled epoch with 2 workers, and return its checksum."""
    order, checksum = torch.Generator().manual_seed(0), 0
    for pictures, targets in torch.utils.data.DataLoader(
        dataset, 128, True, num_workers=2, generator=order, multiprocessing_context=FORK
    ):
        checksum = zlib.crc32(pictures.numpy(), zlib.crc32(targets.numpy(), checksum))
    return checksum


def _epochs(title: str, root: str, target: Optional[float], once: bool = False) -> Figures:
    transform = torchvision.transforms.PILToTensor()
    datasets = {name: make(root, transform) for name, make in RIVALS.items()}
    rivals = {name: functools.partial(_epoch, dataset) for name, dataset in datasets.items()}
    seconds = race(rivals, 3, once=[PEER] * once)
    return beside_each(title, seconds, {PEER: target}, len(datasets[OURS]))


def on_disk() -> Figures:
    for side, count in [(64, 8192), (256, 2048)]:
        yield from _epochs(f"JPEGs of {side} px", _images(side, count), 1)


def on_mount() -> Figures:
    for side in (64, 256):
        with slow_mount(_images(side, 2048), latency_ms=2) as mount:
            yield from _epochs(f"JPEGs of {side} px, 2 ms mount", mount.path, 8, once=True)
