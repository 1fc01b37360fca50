"""Number files by their top-level folder, in memory that follows the folders and not the files.

Classes come from the whole table, so a sub-index keeps its parent's numbering.
"""

from __future__ import generator_stop

import bisect
import numbers
import operator
import os
from array import array
from typing import TYPE_CHECKING, Any, Dict, Iterator, Mapping, Optional, Tuple

import numpy as np

from ..index import IndexView
from ..index.selecting import numbers_at, rows_at
from ..index.table import Table
from ..packed import encode_path, numbers_in, unpack
from ..system.shared_memory import freeze, view_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CHUNK_DIRECTORIES = 1 << 14
# In place of a class number, which may be any other int64.
_IN_ROOT = -(1 << 63)
_LEFT_OUT = _IN_ROOT + 1


def checked_classes(classes: Any) -> Dict[str, int]:
    """Turn a list of folder names, or a mapping of them to numbers, into a dict."""
    if isinstance(classes, Mapping):
        pairs = list(classes.items())
    elif isinstance(classes, (str, bytes, set, frozenset)) or not hasattr(classes, "__iter__"):
        raise TypeError(
            "classes must be a list of folder names, or a mapping of them to numbers,"
            f" not a {type(classes).__name__}"
        )
    else:
        pairs = [(name, number) for number, name in enumerate(classes)]
    checked: Dict[str, int] = {}
    for name, number in pairs:
        if not isinstance(name, str) or not isinstance(number, numbers.Integral):
            raise TypeError(f"classes must give names whole numbers, not {name!r}: {number!r}")
        if not name or "/" in name:
            raise ValueError(f"class {name!r} is not the name of a top-level folder")
        if name in checked:
            raise ValueError(f"class {name!r} is given twice")
        checked[str(name)] = operator.index(number)
    if not checked:
        raise ValueError("classes is empty; pass None to take every folder")
    return dict(sorted(checked.items(), key=operator.itemgetter(1)))


def _top_folders(table: Table) -> Iterator[Tuple[int, Optional[bytes]]]:
    """Yield the first row and the top-level folder of each directory that holds a file."""
    count, starts = len(table.directories), table.starts
    for low in range(0, count, _CHUNK_DIRECTORIES):
        packed = table.directories.between(low, min(low + _CHUNK_DIRECTORIES, count))
        for number, directory in enumerate(unpack(packed), low):
            if starts[number] < starts[number + 1]:
                yield starts[number], directory.partition(b"/")[0] if directory else None


class FolderClasses:
    """The class of each row of a table, kept as runs of rows."""

    def __init__(self, table: Table, class_to_idx: Optional[Dict[str, int]]) -> None:
        starts, runs = array("q"), array("q")
        folders: Dict[Optional[bytes], int] = {}
        for row, folder in _top_folders(table):
            seen = folders.setdefault(folder, len(folders))
            if not runs or runs[-1] != seen:
                starts.append(row)
                runs.append(seen)
        self.folders = [os.fsdecode(name) for name in sorted(f for f in folders if f is not None)]
        self.class_to_idx = class_to_idx or {name: n for n, name in enumerate(self.folders)}
        wanted: Dict[Optional[bytes], int] = {None: _IN_ROOT}
        wanted.update((encode_path(name), number) for name, number in self.class_to_idx.items())
        classes = np.array([wanted.get(folder, _LEFT_OUT) for folder in folders], dtype=np.int64)
        self._all_have_a_class = bool((classes > _LEFT_OUT).all())
        self._frozen = freeze(starts.tobytes()), freeze(classes[np.asarray(runs)].tobytes())
        self._map()

    def _map(self) -> None:
        self._starts, self._classes = (numbers_in(view_of(part)) for part in self._frozen)

    def __getstate__(self) -> Dict[str, Any]:
        return {**vars(self), "_starts": None, "_classes": None}

    def __setstate__(self, state: Dict[str, Any]) -> None:
        vars(self).update(state)
        self._map()

    def of_row(self, row: int) -> int:
        return self._classes[bisect.bisect_right(self._starts, row) - 1]

    def of_each(self, index: IndexView) -> "NDArray[np.int64]":
        rows = rows_at(index.rows, np.arange(len(index), dtype=np.int64))
        runs = np.searchsorted(np.asarray(self._starts), rows, side="right") - 1
        return numbers_at(self._classes.cast("B"), runs.data)

    def files_to_keep(self, index: IndexView) -> "Optional[NDArray[np.bool_]]":
        """Return a mask of the files in a wanted folder, or None for all. Refuse a root file."""
        if self._all_have_a_class:
            return None
        classes = self.of_each(index)
        in_root = np.flatnonzero(classes == _IN_ROOT)
        if len(in_root):
            raise ValueError(
                f"{index.path(int(in_root[0]))!r} is in the root, so it has no class folder"
                f" ({len(in_root):,} such file(s)); leave it out with extensions= or exclude=,"
                " or choose another target"
            )
        keep: NDArray[np.bool_] = classes != _LEFT_OUT
        return None if keep.all() else keep
