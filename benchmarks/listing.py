"""Listing local trees. Ours is the finished, sorted index; the commands print unsorted names."""

import os
import subprocess
from typing import Any, Dict, Mapping
from unittest import mock

import parallel_fs_dataset as pfs

from . import chart, peers, settings
from .figures import OURS, Figures, beside_each, ratio
from .peers import beside_the_fastest
from .processes import in_new_process
from .timing import Rival, Timed, race, timed
from .trees import slow_mount, tree

TITLES = {
    "wide": "1,000 x 1,000",
    "tiny": "52,000 small folders",
    "flat": "one folder",
    "lopsided": "one deep branch",
    "hundred": "100 files",
}


def ours(root: str, **options: Any) -> Rival:
    return lambda: len(pfs.list_files(root, progress=False, **options))


def _warm_race(
    rivals: Mapping[str, Rival], rounds: int = 5, slow: Mapping[str, Rival] = {}
) -> Dict[str, float]:
    rivals[OURS]()  # warms the page cache
    return race({**rivals, **slow}, rounds, once=slow)


def wide() -> Figures:
    root = tree("wide")
    rivals = {OURS: ours(root), **peers.commands(root), "the kernel": peers.kernel(root)}
    seconds = _warm_race(rivals, 7, peers.python_listers(root))
    targets = {**dict.fromkeys(peers.COMMANDS, 2), "the kernel": 0.67, "sorted os.walk": 6}
    yield from beside_each("list " + TITLES["wide"], seconds, targets)
    if settings.chart:
        del seconds["the kernel"]
        with open(settings.chart, "w") as file:
            file.write(chart.draw("Listing 1,000,000 files in 1,000 folders", seconds, OURS))


def shapes() -> Figures:
    for name, target in {"tiny": 1.1, "flat": 1.3, "lopsided": None, "hundred": None}.items():
        root = tree(name)
        seconds = _warm_race({OURS: ours(root), **peers.commands(root)})
        yield beside_the_fastest("list " + TITLES[name], seconds, target)


def options() -> Figures:
    root = tree("wide")
    rivals = {OURS: ours(root, stat=True), "fd": peers.fd(root, "--size", "-1k")}
    yield beside_the_fastest("list with sizes", _warm_race(rivals, 3), 2)
    rivals = {OURS: ours(root, extensions="jpg"), "fd": peers.fd(root, "--extension", "jpg")}
    yield beside_the_fastest("list with an extension", _warm_race(rivals, 3))
    rivals = {
        OURS: ours(root, include="img_*.jpg", exclude="*7.jpg"),
        "fd": peers.fd(root, "--extension", "jpg", "--exclude", "*7.jpg"),
        **peers.finds(root, "-name", "img_*.jpg", "!", "-name", "*7.jpg"),
    }
    yield beside_the_fastest("list with include and exclude", _warm_race(rivals, 3), 1.7)


def timed_listing(root: str) -> Timed:
    """Time a process's second listing, which has nothing left to import."""
    ours(root, max_depth=1)()
    return timed(ours(root))


def pure_python() -> Figures:
    root = tree("wide")
    rivals = {OURS: lambda: in_new_process(timed_listing, root, interval=60).result}
    with mock.patch.dict(os.environ, PFSD_PURE_PYTHON="1"):
        seconds = race({**rivals, **peers.commands(root)}, 3)
    yield beside_the_fastest("list without the C scanner", seconds)


def large_parent() -> Figures:
    import torch

    weights, root = torch.ones(settings.scaled(1 << 30)), tree("wide")
    seconds = _warm_race({OURS: ours(root), **peers.commands(root)})
    yield beside_the_fastest(f"list from torch and {weights.nbytes >> 30} GB", seconds, 1.7)


def mount() -> Figures:
    for latency_ms, targets in {2: {"fd": 4}, 5: {"fd": 4, "fd -j64": 1}}.items():
        with slow_mount(tree("mount"), latency_ms) as mounted:
            rivals = {OURS: ours(mounted.path), "fd -j64": peers.fd(mounted.path, "-j64")}
            seconds = _warm_race(rivals, 5, {"fd": peers.fd(mounted.path)})
        yield from beside_each(f"list a {latency_ms} ms mount", seconds, targets)


def _drop_caches() -> None:
    subprocess.run("sync; echo 3 > /proc/sys/vm/drop_caches", shell=True, check=True)


def cold() -> Figures:
    for name, target in {"tiny": 1, "wide": None}.items():
        root = tree(name)
        rivals = {OURS: ours(root), "fd -j64": peers.fd(root, "-j64")}
        seconds = race(rivals, 3, before=_drop_caches)
        measure = f"list {TITLES[name]}, cold"
        yield ratio(measure, seconds[OURS], "fd -j64", seconds["fd -j64"], least=target)
