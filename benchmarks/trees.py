"""The benchmarks' data, which is made once and kept. Most is trees of empty files.

It goes under ``$PFSD_BENCH_DIR``, or the temporary folder. Put that on the disk to be measured.
"""

import os
import random
import tempfile
from typing import Callable, ContextManager, Dict, Iterator, Tuple

from tests.tools import slowfs

from . import settings
from .settings import scaled

Shape = Iterator[Tuple[str, int]]  # directory, number of files


def even(directories: int, files: int) -> Shape:
    return ((f"n{number:08d}", files) for number in range(directories))


def _tiny() -> Shape:
    numbers = range(scaled(50_000))
    return ((f"{n // 1000:02d}/{n // 25 % 40:02d}/{n % 25:02d}", 4) for n in numbers)


def _lopsided() -> Shape:
    yield from even(scaled(200), 10)
    for number in range(scaled(400)):
        yield "deep/" + "d/" * (number // 20) + f"{number:03d}", 1000


SHAPES: Dict[str, Callable[[], Shape]] = {
    "wide": lambda: even(scaled(1000), 1000),
    "pairs": lambda: even(scaled(1000), 500),  # each with a .txt beside it
    "tiny": _tiny,
    "flat": lambda: even(1, scaled(1_000_000)),
    "lopsided": _lopsided,
    "hundred": lambda: even(10, 10),
    "mount": lambda: even(scaled(200), 250),
}


def workspace() -> str:
    folder = os.environ.get("PFSD_BENCH_DIR") or os.path.join(tempfile.gettempdir(), "pfsd-bench")
    if settings.scale != 1:
        folder = os.path.join(folder, f"scale-{settings.scale:g}")
    os.makedirs(folder, exist_ok=True)
    return os.path.abspath(folder)


def kept(name: str, write: Callable[[str], None]) -> str:
    """Return the path of a file or a tree in the workspace, after writing it if need be."""
    path = os.path.join(workspace(), name)
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write(path + ".partial")
        os.rename(path + ".partial", path)
    return path


def tree(name: str) -> str:
    """Return the root of the named tree. Its names have 20 bytes."""

    def write(root: str) -> None:
        names = random.Random(0)
        for directory, count in SHAPES[name]():
            os.makedirs(f"{root}/{directory}", exist_ok=True)
            for _ in range(count):
                stem = f"{root}/{directory}/img_{names.getrandbits(48):012x}"
                for extension in (".jpg", ".txt") if name == "pairs" else (".jpg",):
                    os.close(os.open(stem + extension, os.O_CREAT | os.O_WRONLY, 0o644))

    return kept(name, write)


def slow_mount(root: str, latency_ms: float) -> ContextManager[slowfs.Mount]:
    return slowfs.mounted(slowfs.build(workspace()), root, latency_ms)
