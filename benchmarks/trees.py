"""The benchmarks' trees of empty files with 20-byte names, made once and kept.

They go under ``$PFSD_BENCH_DIR``, or the temporary folder. Put that on the disk to be measured.
"""

import os
import random
import tempfile
from typing import Callable, Dict, Iterator, Tuple

Shape = Iterator[Tuple[str, int]]  # directory, number of files


def even(directories: int, files: int) -> Shape:
    return ((f"n{number:08d}", files) for number in range(directories))


def _tiny() -> Shape:
    return ((f"{n // 1000:02d}/{n // 25 % 40:02d}/{n % 25:02d}", 4) for n in range(50_000))


def _lopsided() -> Shape:
    yield from even(200, 10)
    for number in range(400):
        yield "deep/" + "d/" * (number // 20) + f"{number:03d}", 1000


SHAPES: Dict[str, Callable[[], Shape]] = {
    "wide": lambda: even(1000, 1000),
    "pairs": lambda: even(1000, 500),  # each with a .txt beside it
    "tenth": lambda: even(100, 1000),
    "tiny": _tiny,
    "flat": lambda: even(1, 1_000_000),
    "lopsided": _lopsided,
    "hundred": lambda: even(10, 10),
    "mount": lambda: even(200, 250),
}


def workspace() -> str:
    folder = os.environ.get("PFSD_BENCH_DIR") or os.path.join(tempfile.gettempdir(), "pfsd-bench")
    os.makedirs(folder, exist_ok=True)
    return folder


def tree(name: str) -> str:
    """Return the root of the named tree, making it if need be."""
    root = os.path.join(workspace(), name)
    if not os.path.isdir(root):
        names = random.Random(0)
        for directory, count in SHAPES[name]():
            folder = os.path.join(root + ".partial", directory)
            os.makedirs(folder, exist_ok=True)
            for _ in range(count):
                stem = f"{folder}/img_{names.getrandbits(48):012x}"
                for extension in (".jpg", ".txt") if name == "pairs" else (".jpg",):
                    os.close(os.open(stem + extension, os.O_CREAT | os.O_WRONLY, 0o644))
        os.rename(root + ".partial", root)
    return root
