"""The index's size, and the peak of a new process and its walkers while they list."""

import pickle

import parallel_fs_dataset as pfs

from .figures import Figures, amount
from .listing import TITLES
from .processes import in_new_process
from .trees import tree


def count_files(root: str) -> int:
    return len(pfs.list_files(root, progress=False))


def while_listing() -> Figures:
    for name, (most_bytes, most_peak) in {
        "wide": (30, 2.5),
        "flat": (30, None),
        "tiny": (None, None),
    }.items():
        root, title = tree(name), TITLES[name]
        index = pfs.list_files(root)
        size = len(pickle.dumps(index))
        calls = [
            in_new_process(count_files, root, interval=0.002, proportional=True) for _ in "123"
        ]
        peak = max(call.rise for call in calls)
        yield amount(f"{title}: index, a file", size / len(index), "B", most=most_bytes)
        yield amount(f"{title}: peak over the index", peak / size, "x", most=most_peak)
