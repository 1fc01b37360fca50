"""Go from relative paths to positions.

An index may show its table's rows in any order and more than once. The table is sorted and holds
each path once, so the search is made there, and only then carried over to positions.
"""

import os
from typing import TYPE_CHECKING, Iterable, Sequence

import numpy as np

from ..backends import Root
from ..packed import encode_path, pack
from ..packed.keys import find_rows
from ..packed.numbers import first_positions, int64_array
from .from_paths import as_list, pack_texts
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

ABSENT = -1


def find(index: IndexView, relpaths: Iterable[Root]) -> "NDArray[np.int64]":
    """Return the first position of each path, or -1."""
    if isinstance(relpaths, (str, bytes, os.PathLike)):
        raise TypeError(f"find takes a list of relative paths; for one, pass [{relpaths!r}]")
    wanted = as_list(relpaths)
    packed = pack_texts(wanted) or pack(map(_encoded, wanted))
    rows = int64_array(find_rows(index.table.path_sections, packed))
    return _positions(index.rows, rows, len(index.table))


def _encoded(relpath: Root) -> bytes:
    try:
        path = os.fspath(relpath)
    except TypeError:
        raise TypeError(f"find takes relative paths, and {relpath!r} is not one") from None
    encoded = encode_path(path) if isinstance(path, str) else path
    return b"" if 0 in encoded else encoded  # no file has a NUL in its path, or an empty path


def _positions(shown: Sequence[int], rows: "NDArray[np.int64]", size: int) -> "NDArray[np.int64]":
    """Return where each row, of a table of this size, first is among those shown."""
    if shown == range(size):
        return rows.copy()
    if isinstance(shown, range):
        steps, rest = np.divmod(rows - shown.start, shown.step)
        return np.where((rest == 0) & (steps >= 0) & (steps < len(shown)), steps, ABSENT)
    asked = np.zeros(size + 1, dtype=bool)  # the extra place is for ABSENT
    asked[rows] = True
    candidates = np.flatnonzero(asked[np.asarray(shown)])
    if not len(candidates):
        return np.full(len(rows), ABSENT, dtype=np.int64)
    present = np.asarray(shown)[candidates]
    return np.append(candidates, ABSENT)[first_positions(present, size + 1)[rows]]
