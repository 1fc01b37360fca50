"""The steps from an index to samples: group, align, split, find and from_paths."""

import ctypes
import functools
import gc
import pickle
import random
from typing import Any, Callable, Dict, Tuple

import parallel_fs_dataset as pfs

from . import settings
from .figures import Figures, amount, ratio
from .processes import bytes_of, in_new_process, private_bytes
from .timing import Timed, race, timed
from .trees import tree

Steps = Dict[str, Callable[[], Any]]


def _timed(step: Callable[[], Any]) -> Timed:
    return Timed(timed(lambda: len(step())).seconds)


def _seconds_of(steps: Steps) -> Dict[str, float]:
    return race({name: functools.partial(_timed, step) for name, step in steps.items()}, 3)


def _groupings(index: pfs.FileIndex) -> Steps:
    return {
        "group by stem": index.group,
        "group by folder": lambda: index.group("folder"),
        "split, stratified": lambda: index.split([0.9, 0.1], stratify="folder"),
    }


def _lookups(index: pfs.FileIndex) -> Steps:
    """The steps that the first release has too."""
    paths = index.relpaths()
    shuffled = random.Random(0).sample(paths, len(paths))
    return {
        "split": lambda: index.split([0.9, 0.1]),
        "find": lambda: index.find(shuffled),
        "from_paths": lambda: pfs.FileIndex.from_paths(shuffled, "/data"),
    }


def grouping() -> Figures:
    root = tree("pairs")
    halves = [pfs.list_files(root, extensions=kind) for kind in ("jpg", "txt")]
    steps = {**_groupings(pfs.list_files(root)), "align": lambda: pfs.align(*halves)}
    seconds = _seconds_of({"listing": lambda: pfs.list_files(root), **steps})
    for name in steps:
        target = None if name.startswith("split") else 0.5
        yield ratio(name, seconds[name], "listing", seconds["listing"], least=target)


def time_lookups(root: str) -> Dict[str, float]:
    return _seconds_of(_lookups(pfs.list_files(root)))


def lookups() -> Figures:
    measure = functools.partial(in_new_process, time_lookups, tree("wide"), interval=60)
    seconds, released = measure().result, settings.release and measure(package=settings.release)
    for name, taken in seconds.items():
        if released:
            yield ratio(name, taken, "release", released.result[name], least=2)
        else:
            yield amount(name, taken, "s")


def memory() -> Figures:
    from torch.utils.data import DataLoader

    root = tree("pairs")
    index = pfs.list_files(root)
    alone = len(pickle.dumps(index))
    for name, by in {"stem": "stem", "folder": "folder", "a function": str.upper}.items():
        size = len(pickle.dumps(index.group(by))) - alone
        yield amount(f"groups by {name}, a file", size / len(index), "B", most=16)
    images, texts = (pfs.list_files(root, extensions=kind) for kind in ("jpg", "txt"))
    sources = {
        "groups": index.group(),
        "pairs": dict(zip("ab", pfs.align(images, texts[1:], missing="keep"))),
        "joined roots": [images, texts],
    }
    # A batch of dicts sets off a full collection, which would copy every object that torch has.
    gc.freeze()
    for name, source in sources.items():
        stream = pfs.IterableDataset(source, target="folder", shuffle=True, batch_size=1024)
        options = {"collate_fn": lambda batch: private_bytes(), "multiprocessing_context": "fork"}
        sizes = list(DataLoader(stream, 1024, num_workers=2, **options))[::2]  # one worker's
        yield amount(f"worker's growth, {name}", (max(sizes) - sizes[0]) / 1e6, "MB", most=5)


def _in_fresh_memory(step: Callable[[], Any]) -> Tuple[float, int]:
    """Return the seconds and the peak. Memory that malloc has kept would otherwise be free."""
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    resident = bytes_of("VmRSS")
    return _timed(step).seconds, bytes_of("VmHWM") - resident


def at_size(directories: int, rounds: int) -> Dict[str, Tuple[float, int]]:
    from tests.tools.synthetic import Synthetic

    index = pfs.list_files(Synthetic(directories, 1000), progress=False)
    steps = {
        "group": index.group,
        "align": lambda: pfs.align(index, index),
        "split": lambda: index.split([0.9, 0.1]),
    }
    index[:9].group().split([1])  # for the imports
    return {
        name: sorted(_in_fresh_memory(step) for _ in range(rounds))[rounds // 2]
        for name, step in steps.items()
    }


def tenfold() -> Figures:
    """Compare ten million made-up files with one million."""
    directories = settings.scaled(1000)
    small = in_new_process(at_size, directories, 3, interval=60).result
    large = in_new_process(at_size, 10 * directories, 1, interval=60).result
    for name, (seconds, peak) in small.items():
        yield amount(f"{name}: time at 10M over 1M", large[name][0] / seconds, "x", most=12)
        yield amount(f"{name}: peak at 10M over 1M", large[name][1] / max(peak, 1), "x", most=12)
