"""IndexView: a storage, a table, and which of the table's rows are shown.

Every package below ``api`` works on views. The public ``FileIndex`` is a shell around one.
"""

import copy
import itertools
import os
from typing import (
    TYPE_CHECKING,
    Any,
    Iterable,
    Iterator,
    List,
    Mapping,
    Optional,
    Sequence,
    Tuple,
    Union,
)

from ..backends.base import Storage
from ..packed import numbers_in
from ..system.shared_memory import Frozen, freeze, view_of
from .positions import checked_position
from .stats import FilteredCounts, Stats
from .table import Table

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

_CHUNK_FILES = 1 << 12

# For each split that an index is a side of: the seed, whether names were hashed and not a
# function's keys, and the side's least and greatest hash.
HashRanges = Tuple[Tuple[int, bool, float, float], ...]


class IndexView:
    """A view never changes: ``replace`` and ``subset`` return new ones that share its table."""

    def __init__(
        self,
        storage: Storage,
        table: Table,
        *,
        rows: Union[range, Frozen, None] = None,
        errors: Iterable[OSError] = (),
        stats: Optional[Stats] = None,
        left_out: Optional[FilteredCounts] = None,
        columns: Optional[Mapping[str, Any]] = None,
        fingerprint: Optional[str] = None,
    ) -> None:
        self.storage = storage
        self.table = table
        self.selection = range(len(table)) if rows is None else rows
        self.errors = tuple(errors)
        self.stats = (stats or Stats(directories=len(table.directories)))._replace(files=len(self))
        self.left_out = left_out or FilteredCounts()
        self.columns: Mapping[str, Any] = dict(columns or {})  # each by position in this view
        self.known_fingerprint = fingerprint
        self.hash_ranges: HashRanges = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise AttributeError(f"an IndexView cannot be changed; use replace({name}=...)")
        vars(self)[name] = value

    def replace(self, **changes: Any) -> "IndexView":
        changed = copy.copy(self)
        vars(changed).update(changes)
        vars(changed).update(stats=changed.stats._replace(files=len(changed)))
        return changed

    @property
    def root(self) -> str:
        return self.storage.root

    @property
    def rows(self) -> Sequence[int]:
        """The table's row for each position."""
        selection = self.selection
        return selection if isinstance(selection, range) else numbers_in(view_of(selection))

    def row_array(self) -> "NDArray[int64]":
        from .selecting import row_array

        return row_array(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, key: Any) -> "IndexView":
        """Return the files that a slice, a boolean mask or positions choose."""
        if isinstance(key, slice):
            rows = self.rows[key]
            selection = rows if isinstance(rows, range) else freeze(bytes(rows))
        else:
            from .selecting import positions_for, rows_at

            key = positions_for(key, len(self))
            selection = freeze(rows_at(self.rows, key).tobytes())
        columns = {name: column[key] for name, column in self.columns.items()}
        return self.replace(selection=selection, columns=columns, known_fingerprint=None)

    def relative(self, position: int) -> bytes:
        """Return one file's path, as its storage takes it."""
        rows = self.rows
        return self.table.path(rows[checked_position(position, len(rows))])

    def path(self, position: int) -> str:
        return self.storage.path(self.relative(position))

    def packed_paths(self, prefix: bytes = b"") -> Iterator[bytes]:
        """Yield every relative path after the prefix, packed, in chunks of bounded size."""
        rows, table = self.rows, self.table
        if isinstance(rows, range) and rows.step == 1:
            yield from table.packed_paths(rows.start, rows.stop, prefix)
            return
        for start in range(0, len(rows), _CHUNK_FILES):
            yield table.packed_paths_at(rows[start : start + _CHUNK_FILES], prefix)

    def relpath_chunks(self) -> Iterator[List[str]]:
        return (os.fsdecode(chunk[:-1]).split("\0") for chunk in self.packed_paths())

    def relpaths(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self.relpath_chunks())

    def numbers(self, name: str) -> "Optional[NDArray[int64]]":
        """Return a number column of the table by position, in numpy, or None if it has none."""
        column = self.table.column(name)
        if column is None:
            return None
        from .selecting import numbers_at

        return numbers_at(column, self.rows)

    def fingerprint(self) -> str:
        """Hash the paths on the first call, and remember the result in ``known_fingerprint``."""
        if self.known_fingerprint is None:
            import hashlib

            digest = hashlib.sha256()
            for chunk in self.packed_paths():
                digest.update(chunk)
            vars(self)["known_fingerprint"] = digest.hexdigest()
        return str(self.known_fingerprint)
