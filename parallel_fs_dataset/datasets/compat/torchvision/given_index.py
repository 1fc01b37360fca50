"""Take a drop-in's classes and samples from an index, in place of a listing.

The samples keep the index's order. The classes come from its whole table, so each side of a split
has the same numbers.
"""

import os
from typing import TYPE_CHECKING, Dict, Sequence, Set, Tuple

import numpy as np

from ....index import IndexView
from ....packed import pack, unpack
from ....packed.keys import ending_with
from ....packed.numbers import int64_array

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_CLASS = -1


class GivenIndex:
    def __init__(self, index: IndexView, allow_empty: bool) -> None:
        self.index = index
        self.was_used = False
        self._allow_empty = allow_empty

    def folders(self) -> Set[str]:
        """Return the top-level folders that hold a file, or with ``allow_empty`` all of them."""
        table = self.index.table
        tops = {
            directory.partition(b"/")[0]
            for number, directory in enumerate(unpack(table.sections["directories"]))
            if directory and (self._allow_empty or table.starts[number] < table.starts[number + 1])
        }
        return set(map(os.fsdecode, tops))

    def classes(self, folders: Sequence[bytes]) -> "NDArray[np.int64]":
        """Return for each file which of the folders holds it, the deepest if several do."""
        self.was_used = True
        table = self.index.table
        numbers = {folder: number for number, folder in enumerate(folders)}
        directories = unpack(table.sections["directories"])
        by_directory = np.array([_class_of(path, numbers) for path in directories], np.int64)
        return by_directory[np.searchsorted(table.starts, self.index.row_array(), "right") - 1]

    def has_suffix(self, suffixes: Tuple[str, ...]) -> "NDArray[np.bool_]":
        """Return a mask of the files with one of the suffixes, or of all if none is given."""
        table = self.index.table
        matching = np.full(len(table), not suffixes)
        endings = pack(suffix.encode() for suffix in suffixes)
        matching[int64_array(ending_with(table.sections["names"], endings))] = True
        return matching[self.index.row_array()]


def _class_of(directory: bytes, numbers: Dict[bytes, int]) -> int:
    while directory and directory not in numbers:
        directory = directory[: directory.rfind(b"/", 0, -1) + 1]
    return numbers.get(directory, NO_CLASS)
