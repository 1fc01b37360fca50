"""Loops over the paths of a whole index, in Python. ``keys.h`` declares their twins in C.

Paths, names and keys are packed: each is followed by a NUL. Numbers are native int64.
"""

import bisect
import functools
import itertools
import re
from array import array
from typing import Callable, Dict, List, Match, Tuple

from ..system.shared_memory import Bytes
from .forms import pack, unpack

# A table's directories, their offsets, its starts, its names and their offsets: see index/table.py.
Sections = Tuple[Bytes, Bytes, Bytes, Bytes, Bytes]

CUT_LAST_DOT, CUT_FIRST_DOT, CUT_LAST_SLASH = range(3)

_OFFSET_EVERY = 16
_CUTS = {
    CUT_LAST_DOT: rb"\.(?<=[^/\0]\.)[^./\0]*\0",
    CUT_FIRST_DOT: rb"\.(?<=[^/\0]\.)[^/\0]*\0",
    CUT_LAST_SLASH: rb"(?:/|(?<![^\0]))[^/\0]*\0",
}
SLASH_FIRST = bytes.maketrans(b"/" + bytes(range(1, 47)), bytes(range(1, 48)))


def _reader(packed: Bytes, offsets: Bytes) -> Callable[[int], bytes]:
    """Return a function that gives a table's string by its number."""
    strings, starts = memoryview(packed), memoryview(offsets).cast("q")

    @functools.lru_cache(maxsize=1 << 10)
    def block(number: int) -> List[bytes]:
        end = starts[number + 1] if number + 1 < len(starts) else None
        return unpack(strings[starts[number] : end])

    return lambda number: block(number // _OFFSET_EVERY)[number % _OFFSET_EVERY]


def paths_at(table: Sections, rows: Bytes, prefix: bytes) -> bytes:
    """Return the path of each row, after the prefix. The rows may be in any order."""
    directory, name = _reader(*table[:2]), _reader(*table[3:])
    starts = memoryview(table[2]).cast("q")
    each = memoryview(rows).cast("B").cast("q") if len(rows) else ()
    return pack([prefix + directory(bisect.bisect(starts, row) - 1) + name(row) for row in each])


def _search(key_of: Callable[[int], bytes], low: int, stop: int, key: bytes) -> int:
    high = stop
    while low < high:
        middle = (low + high) // 2
        if key_of(middle) < key:
            low = middle + 1
        else:
            high = middle
    return low if low < stop and key_of(low) == key else -1


def find_rows(table: Sections, paths: Bytes) -> bytes:
    """Return the row of each path, or -1."""
    directory, name = _reader(*table[:2]), _reader(*table[3:])
    starts, wanted = memoryview(table[2]).cast("q"), unpack(paths)
    by_directory: Dict[bytes, List[bytes]] = {}
    for path in wanted:
        by_directory.setdefault(path[: path.rfind(b"/") + 1], []).append(path)

    def directory_key(number: int) -> bytes:
        return directory(number).translate(SLASH_FIRST)

    row_of: Dict[bytes, int] = {}
    for parent, children in by_directory.items():
        number = _search(directory_key, 0, len(starts) - 1, parent.translate(SLASH_FIRST))
        rows = range(starts[number], starts[number + 1]) if number >= 0 else range(0)
        if len(children) * len(rows).bit_length() > len(rows):
            row_of.update((parent + name(row), row) for row in rows)
        else:
            for path in children:
                row_of[path] = _search(name, rows.start, rows.stop, path[len(parent) :])
    return array("q", map(row_of.get, wanted, itertools.repeat(-1))).tobytes()


def cut_paths(paths: Bytes, where: int) -> bytes:
    """End each path before its last slash, or before the first or last dot of its name.

    A dot that starts a name does not count. A path without a slash has an empty directory.
    """
    return re.sub(_CUTS[where], b"\0", bytes(paths))


def _number_key(match: Match[bytes]) -> bytes:
    digits = match.group().lstrip(b"0")
    whole, rest = divmod(len(digits), 254)
    return b"0" + b"\xff" * whole + bytes([rest + 1]) + digits


def natural_keys(paths: Bytes) -> bytes:
    """Return keys whose byte order is the natural order of the paths: ``f2`` before ``f10``.

    Each run of digits loses its leading zeros and is preceded by its length.
    """
    return re.sub(rb"[0-9]+", _number_key, bytes(paths).translate(SLASH_FIRST))


def rank_keys(keys: Bytes) -> bytes:
    """Return for each key how many distinct keys sort before it, as bytes."""
    each = unpack(keys)
    rank_of = dict(zip(sorted(dict.fromkeys(each)), itertools.count()))
    return array("q", map(rank_of.__getitem__, each)).tobytes()


def sort_paths(paths: Bytes) -> Tuple[bytes, bytes, bytes, bytes, bytes]:
    """Put the distinct paths in index order.

    Return their directories, the root always among them; the number of files and the bytes of
    names in each; the names; and the row of each path that was given.
    """
    given = unpack(paths)
    by_directory: Dict[bytes, List[bytes]] = {b"": []}
    for path in dict.fromkeys(given):
        by_directory.setdefault(path[: path.rfind(b"/") + 1], []).append(path)
    directories = sorted(by_directory, key=lambda path: path.translate(SLASH_FIRST))
    in_order: List[bytes] = []
    names, counts = [], array("q")
    for directory in directories:
        own = sorted(by_directory.pop(directory))
        in_order += own
        counts.append(len(own))
        names.append((b"\0" + pack(own)).replace(b"\0" + directory, b"\0")[1:])
    row_of = dict(zip(in_order, itertools.count()))
    lengths, rows = array("q", map(len, names)), array("q", map(row_of.__getitem__, given))
    return pack(directories), counts.tobytes(), lengths.tobytes(), b"".join(names), rows.tobytes()


def ending_with(names: Bytes, suffixes: Bytes) -> bytes:
    """Return the number of each name that ends with a suffix. Give those in ASCII lower case."""
    endings = tuple(unpack(suffixes))
    matches = map(bytes.endswith, unpack(bytes(names).lower()), itertools.repeat(endings))
    return array("q", itertools.compress(itertools.count(), matches)).tobytes()


def hash_keys(lead: bytes, keys: Bytes) -> bytes:
    """Return the first 64 bits of the SHA-256 of the lead and each key, as a native uint64."""
    import hashlib

    digests = (hashlib.sha256(lead + key).digest() for key in unpack(keys))
    return array("Q", [int.from_bytes(digest[:8], "big") for digest in digests]).tobytes()
