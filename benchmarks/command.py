"""``pfsd list`` as a whole process, Python's start included."""

import subprocess
import sys

from . import peers
from .figures import Figures
from .listing import TITLES
from .timing import Rival, count_lines, race
from .trees import tree

PFSD_LIST = [sys.executable, "-m", "parallel_fs_dataset", "list"]


def _pfsd(root: str, *flags: str) -> Rival:
    if "--count" in flags:
        return lambda: int(subprocess.check_output([*PFSD_LIST, root, *flags]))
    return lambda: count_lines([*PFSD_LIST, root, *flags])


def whole_process() -> Figures:
    for name, variants in {"wide": [[], ["--unsorted"], ["--count"]], "hundred": [[]]}.items():
        root = tree(name)
        ours = {" ".join(["pfsd list", *flags]): _pfsd(root, *flags) for flags in variants}
        ours["pfsd list"]()  # warms the caches
        seconds = race({**ours, **peers.commands(root)}, rounds=5)
        for command in ours:
            target = 1.5 if (command, name) == ("pfsd list", "wide") else None
            yield peers.beside_the_fastest(f"{command}, {TITLES[name]}", seconds, target, command)
