"""The trees that ``pfsd generate`` writes. The same arguments always give the same one."""

import hashlib
import math
from typing import Callable, Dict, Iterator, Tuple

Shape = Iterator[Tuple[str, int]]  # each directory that holds files, and how many

_LEVELS_IN_LOPSIDED = 20


def _shares(files: int, directories: int) -> Iterator[Tuple[int, int]]:
    each, more = divmod(files, directories) if directories else (0, 0)
    return ((number, each + (number < more)) for number in range(directories))


def _wide(files: int, directories: int) -> Shape:
    return ((f"n{number:08d}", count) for number, count in _shares(files, directories))


def _deep(files: int, directories: int) -> Shape:
    levels = max(2, len(str(directories - 1)))
    for number, count in _shares(files, directories):
        yield "/".join(f"d{digit}" for digit in f"{number:0{levels}d}"), count


def _lopsided(files: int, directories: int) -> Shape:
    """Half the directories are at the top. The others, in one branch, have 99% of the files."""
    small = directories // 2
    in_small = max(small, files // 100) if small else 0
    yield from _wide(in_small, small)
    large = directories - small
    for number, count in _shares(files - in_small, large):
        yield "deep/" + "d/" * (number * _LEVELS_IN_LOPSIDED // large) + f"n{number:08d}", count


SHAPES: Dict[str, Callable[[int, int], Shape]] = {
    "wide": _wide,
    "flat": lambda files, _: iter([("", files)]),
    "deep": _deep,
    "lopsided": _lopsided,
}


def usual_directories(shape: str, files: int) -> int:
    return math.ceil(files / 4 if shape == "deep" else math.sqrt(files))


def content(path: str, size: int) -> bytes:
    """Return bytes that no storage can compress, or share between files."""
    return hashlib.shake_128(path.encode()).digest(size)
