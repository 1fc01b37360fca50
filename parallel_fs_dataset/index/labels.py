"""Find each file's label, from its folder or from given values, and number the distinct ones."""

from __future__ import generator_stop

import bisect
import collections
import itertools
import math
import os
from array import array
from typing import TYPE_CHECKING, Any, DefaultDict, Dict, Iterable, List, Mapping, Optional, Tuple

import numpy as np

from ..packed import unpack
from ..packed.numbers import Numbers
from .group import GroupsView, Items, noun_for
from .table import Table
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

FOLDER_LABELS = ("folder", "parent")
IN_ROOT = -1

_CHUNK = 1 << 14


class FolderLabels:
    """The top-level folder, or the parent folder, of each row of a table.

    It is kept as runs of rows, so its size follows the folders and not the files. The names come
    from the whole table, so a sub-index has the same as its parent.
    """

    def __init__(self, table: Table, level: str) -> None:
        starts, runs = array("q"), array("q")
        seen: Dict[Optional[bytes], int] = {None: 0}
        for low in range(0, len(table.directories), _CHUNK):
            packed = table.directories.between(low, min(low + _CHUNK, len(table.directories)))
            for at, directory in enumerate(unpack(packed), low):
                if table.starts[at] < table.starts[at + 1]:
                    name = (
                        directory.split(b"/")[0 if level == "folder" else -2] if directory else None
                    )
                    number = seen.setdefault(name, len(seen))
                    if not runs or runs[-1] != number:
                        starts.append(table.starts[at])
                        runs.append(number)
        names = sorted(name for name in seen if name is not None)
        sorted_numbers = np.full(len(seen), IN_ROOT)
        sorted_numbers[[seen[name] for name in names]] = np.arange(len(names))
        self.names = list(map(os.fsdecode, names))  # in the order of their bytes
        self.starts = Numbers.of(np.asarray(starts))
        self.runs = Numbers.of(sorted_numbers[np.asarray(runs)])

    def of_row(self, row: int) -> int:
        """Return the position of a row's folder in ``names``, or IN_ROOT."""
        run = bisect.bisect_right(self.starts.values, row) - 1
        return self.runs.values[run]

    def of_each(self, index: IndexView) -> "NDArray[Any]":
        rows = index.row_array()
        labels: NDArray[Any] = self.runs.array[
            np.searchsorted(self.starts.array, rows, "right") - 1
        ]
        return labels


def is_sequence(value: Any) -> bool:
    indexable = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return indexable and not isinstance(value, (str, bytes, Mapping))


def for_each_item(items: Items, values: Any, argument: str) -> Any:
    """Return one value for each item. For groups, values for each file of their index also do."""
    if hasattr(values, "iloc"):  # pandas would look a position up as a label
        values = values.to_numpy()
    if isinstance(items, GroupsView) and len(values) == len(items.files):
        is_column = any(values is column for column in items.files.columns.values())
        if is_column or len(values) != len(items):
            firsts = items.first_members().astype(np.int64)
            return values[firsts] if hasattr(values, "tolist") else [values[at] for at in firsts]
    require_length(values, len(items), argument, noun_for(items))
    return values


def require_length(values: Any, length: int, argument: str, noun: str) -> None:
    if len(values) != length:
        raise ValueError(
            f"{argument} has {len(values):,} values for {length:,} {noun}s;"
            f" give one for each {noun}, in the index's order"
        )


def number_values(values: Iterable[Any], argument: str) -> "Tuple[List[Any], NDArray[np.int64]]":
    """Return the distinct values as they first come, and each value's position among them."""
    if hasattr(values, "shape"):  # the elements of a tensor are not equal as keys of a dict
        whole: Any = values
        chunks = (whole[at : at + _CHUNK].tolist() for at in range(0, len(whole), _CHUNK))
        values = itertools.chain.from_iterable(chunks)
    seen: DefaultDict[Any, int] = collections.defaultdict(itertools.count().__next__)
    numbers = array("q")
    for value in values:
        if not isinstance(value, (str, int)):
            value = _hashable(value, argument)
        numbers.append(seen[value])
    return list(seen), np.asarray(numbers).view(np.int64)


def _hashable(value: Any, argument: str) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (list, dict, set)):
        raise TypeError(f"{argument} needs one value for each file, not a {type(value).__name__}")
    return math.nan if isinstance(value, float) and math.isnan(value) else value
