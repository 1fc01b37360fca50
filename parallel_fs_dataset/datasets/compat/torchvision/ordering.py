"""Put an index's files in torchvision's order: by class, then directory, then name.

torchvision compares whole directory paths as text. The index compares them component by component
as bytes. The two orders mostly agree, and then the result is a slice, with no array of rows.
"""

import bisect
import codecs
import os
import sys
from array import array
from typing import Any, Callable, List, Sequence, Tuple

from ....index import IndexView
from ....index.table import Table
from ....packed import directory_key, unpack
from ....system.shared_memory import freeze

_CHUNK_BYTES = 1 << 16


def in_class_order(
    index: IndexView, folders: Sequence[bytes], as_bytes: bool
) -> Tuple[IndexView, List[int]]:
    """Return the files below each folder in turn, and how many each has. Folders may overlap."""
    table = index.table
    comparable: Callable[[bytes], Any] = bytes if as_bytes else os.fsdecode
    directories = unpack(table.sections["directories"])
    keys = list(map(directory_key, directories))
    row_ranges: List[range] = []  # one for each directory that has files
    counts = []
    for folder in folders:
        key = directory_key(folder)
        end = bisect.bisect_left(keys, key[:-1] + b"\1") if key else len(keys)
        subtree = range(bisect.bisect_left(keys, key), end)
        ordered = sorted(subtree, key=lambda number: comparable(directories[number][:-1]))
        own = [range(table.starts[number], table.starts[number + 1]) for number in ordered]
        row_ranges += filter(None, own)
        counts.append(sum(map(len, own)))

    names_in_order = as_bytes or _sorts_alike_as_text(table.sections["names"])
    if names_in_order and all(a.stop == b.start for a, b in zip(row_ranges, row_ranges[1:])):
        start = row_ranges[0].start if row_ranges else 0
        return index.subset(slice(start, start + sum(counts))), counts
    rows = array("q")
    for own_rows in row_ranges:
        rows.extend(own_rows if names_in_order else _sorted_as_text(table, own_rows))
    return index.replace(selection=freeze(rows.tobytes()), known_fingerprint=None), counts


def _sorts_alike_as_text(names: memoryview) -> bool:
    """UTF-8 keeps the order of code points. Undecodable bytes and other encodings may not."""
    encoding = "utf-8" if sys.getfilesystemencoding() == "utf-8" else "ascii"
    chunks = (names[at : at + _CHUNK_BYTES].tobytes() for at in range(0, len(names), _CHUNK_BYTES))
    try:
        for _ in codecs.iterdecode(chunks, encoding):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _sorted_as_text(table: Table, rows: range) -> List[int]:
    names = os.fsdecode(table.names.between(rows.start, rows.stop).tobytes()).split("\0")
    return sorted(rows, key=lambda row: names[row - rows.start])
