"""Go from relative paths to positions.

An index may show its table's rows in any order and more than once. The table is sorted and holds
each path once, so all the work is done there, and only then carried over to positions.
"""

import bisect
import itertools
import os
from typing import TYPE_CHECKING, Iterable, List, Sequence, Tuple

import numpy as np

from ..backends import Root
from ..packed import directory_key, encode_path, unpack
from .selecting import rows_at
from .table import Table
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

ABSENT = -1
_SEARCH_COST = 100  # so many paths can be scanned in the time of one binary search


def find(index: IndexView, relpaths: Iterable[Root]) -> "NDArray[np.int64]":
    """Return the first position of each path, or -1."""
    if isinstance(relpaths, (str, bytes, os.PathLike)):
        raise TypeError(f"find takes a list of relative paths; for one, pass [{relpaths!r}]")
    wanted = [_encoded(relpath) for relpath in relpaths]
    table = index.table
    if len(wanted) * _SEARCH_COST < len(table):
        rows = np.array([_search(table, path) for path in wanted], dtype=np.int64)
    else:
        rows = _scan(table, wanted)
    return _positions(index.rows, rows, len(table))


def _encoded(relpath: Root) -> bytes:
    try:
        path = os.fspath(relpath)
    except TypeError:
        raise TypeError(f"find takes relative paths, and {relpath!r} is not one") from None
    return encode_path(path) if isinstance(path, str) else path


def _search(table: Table, path: bytes) -> int:
    cut = path.rfind(b"/") + 1
    directory, name, key = path[:cut], path[cut:], directory_key(path[:cut])
    low, high = 0, len(table.directories)
    while low < high:
        middle = (low + high) // 2
        if directory_key(table.directories[middle]) < key:
            low = middle + 1
        else:
            high = middle
    if low == len(table.directories) or table.directories[low] != directory:
        return ABSENT
    stop = table.starts[low + 1]
    row = bisect.bisect_left(table.names, name, table.starts[low], stop)
    return row if row < stop and table.names[row] == name else ABSENT


def _scan(table: Table, wanted: List[bytes]) -> "NDArray[np.int64]":
    slots = dict(zip(wanted, itertools.count()))
    spare = len(wanted)  # the slot of every path that nobody asked for
    rows = np.full(spare + 1, ABSENT, dtype=np.int64)
    start = 0
    for chunk in table.packed_paths(0, len(table)):
        paths = unpack(chunk)
        hits = np.fromiter(map(slots.get, paths, itertools.repeat(spare)), np.int64, len(paths))
        rows[hits] = np.arange(start, start + len(paths))
        start += len(paths)
    if len(slots) == len(wanted):
        return rows[:spare]
    return rows[np.fromiter(map(slots.__getitem__, wanted), np.int64, len(wanted))]


def _positions(shown: Sequence[int], rows: "NDArray[np.int64]", size: int) -> "NDArray[np.int64]":
    """Return where each row, of a table of this size, first is among those shown."""
    if isinstance(shown, range):
        steps, rest = np.divmod(rows - shown.start, shown.step)
        return np.where((rest == 0) & (steps >= 0) & (steps < len(shown)), steps, ABSENT)
    asked = np.zeros(size + 1, dtype=bool)  # the extra place is for ABSENT
    asked[rows] = True
    candidates = np.flatnonzero(asked[np.asarray(shown)])
    if not len(candidates):
        return np.full(len(rows), ABSENT, dtype=np.int64)
    present, first = np.unique(np.asarray(shown)[candidates], return_index=True)
    nearest = np.searchsorted(present, rows).clip(max=len(present) - 1)
    return np.where(present[nearest] == rows, candidates[first[nearest]], ABSENT)


def distinct_files(index: IndexView) -> "Tuple[IndexView, NDArray[np.intp]]":
    """Return each file once, in the table's order, and which of them each position holds."""
    rows, held = np.unique(rows_at(index.rows, np.arange(len(index))), return_inverse=True)
    whole = IndexView(index.storage, index.table)
    return whole if len(rows) == len(whole) else whole.subset(rows), held
