"""A cached listing. Each timed call opens and checks the cache file afresh: no index is kept."""

import os
import tempfile
from typing import Any, List

import parallel_fs_dataset as pfs

from . import peers
from .figures import Figures, amount, ratio
from .listing import TITLES
from .timing import race, require
from .trees import SHAPES, tree

_TARGETS = {"refresh, no change": 8, 'refresh="never"': 20}


def _touch_entries(directories: List[str]) -> None:
    """Change each directory, and leave it holding what it held."""
    for directory in directories:
        os.mkdir(directory + "/passing")
        os.rmdir(directory + "/passing")


def _measure(shape: str, cache: str) -> Figures:
    root = tree(shape)
    fresh = pfs.list_files(root, cache=cache)
    files, fingerprint = len(fresh), fresh.fingerprint
    del fresh
    directories = sorted(directory for directory, _ in SHAPES[shape]())
    changing = [os.path.join(root, directory) for directory in directories[::100]]

    def listed(reads: int, **options: Any) -> int:
        index = pfs.list_files(root, cache=cache, **options)
        read = index.stats.directories_read
        require(read == reads, f"read {read} directories, and not {reads}")
        return len(index)

    def changed() -> int:
        _touch_entries(changing)
        return listed(len(changing))

    def first() -> int:
        os.unlink(cache)
        return len(pfs.list_files(root, cache=cache))

    rivals = {
        "fd": peers.fd(root),
        "list and save": first,
        "refresh, 1% changed": changed,
        "refresh, no change": lambda: listed(0),
        'refresh="never"': lambda: listed(0, refresh="never"),
    }
    seconds = race(rivals, 5)
    require(pfs.FileIndex.load(cache).fingerprint == fingerprint, "the refreshed index differs")
    fd, is_wide = seconds.pop("fd"), shape == "wide"
    for name, taken in seconds.items():
        target = _TARGETS.get(name) if is_wide else None
        yield ratio(f"{TITLES[shape]}: {name}", taken, "fd", fd, least=target)
    size = os.path.getsize(cache) / files
    yield amount(f"{TITLES[shape]}: cache, a file", size, "B", most=30 if is_wide else None)


def shapes() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        for shape in ("wide", "tiny", "flat"):
            yield from _measure(shape, os.path.join(folder, shape))
