"""FileIndex: a root, a table, and which of the table's rows it shows."""

import copy
import operator
import os
from typing import (
    TYPE_CHECKING,
    Any,
    BinaryIO,
    Callable,
    Dict,
    Iterable,
    Iterator,
    List,
    Mapping,
    Optional,
    Sequence,
    Union,
    overload,
)

from ..backends import Root
from ..backends.base import Storage
from ..packed import numbers_in, pack
from ..system.shared_memory import Frozen, freeze, view_of
from .stats import FilteredCounts, Stats
from .table import Table

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

_CHUNK_FILES = 1 << 12


class FileIndex(Sequence[str]):
    """An immutable sequence of full paths, packed. ``list_files`` makes one.

    Indexing with a slice, a boolean mask or positions gives a sub-index, which shares the names.
    """

    __module__ = "parallel_fs_dataset"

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
        self._storage = storage
        self._table = table
        self._selection = range(len(table)) if rows is None else rows
        self._errors = list(errors)
        self._stats = stats or Stats(directories=len(table.directories))
        self._left_out = left_out or FilteredCounts()
        self._columns = dict(columns or {})  # each by position in this index
        self._fingerprint = fingerprint

    @property
    def _rows(self) -> Sequence[int]:
        """The table's row for each position."""
        selection = self._selection
        return selection if isinstance(selection, range) else numbers_in(view_of(selection))

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, key: int) -> str: ...

    @overload
    def __getitem__(self, key: "Union[slice, Sequence[int], NDArray[Any]]") -> "FileIndex": ...

    def __getitem__(self, key: Any) -> Union[str, "FileIndex"]:
        if isinstance(key, slice):
            rows = self._rows[key]
            return self._sub_index(rows if isinstance(rows, range) else freeze(bytes(rows)), key)
        if getattr(key, "ndim", 0) == 0 and hasattr(key, "__index__"):
            return self._storage.path(self._relative(key))
        from .selecting import positions_for, rows_at

        positions = positions_for(key, len(self))
        return self._sub_index(freeze(rows_at(self._rows, positions).tobytes()), positions)

    def _sub_index(self, rows: Union[range, Frozen], key: Any) -> "FileIndex":
        subset = copy.copy(self)
        subset._selection, subset._fingerprint = rows, None
        subset._columns = {name: column[key] for name, column in self._columns.items()}
        return subset

    def _relative(self, position: int) -> bytes:
        try:
            row = self._rows[operator.index(position)]
        except IndexError:
            raise IndexError(f"position {position} is outside {len(self)} files") from None
        return self._table.path(row)

    def _packed_paths(self, prefix: bytes = b"") -> Iterator[bytes]:
        """Yield every relative path after the prefix, packed, in chunks of bounded size."""
        rows, table = self._rows, self._table
        if isinstance(rows, range) and rows.step == 1:
            yield from table.packed_paths(rows.start, rows.stop, prefix)
            return
        for start in range(0, len(rows), _CHUNK_FILES):
            yield pack(prefix + table.path(row) for row in rows[start : start + _CHUNK_FILES])

    def _each_relpath(self) -> Iterator[str]:
        for chunk in self._packed_paths():
            yield from os.fsdecode(chunk[:-1]).split("\0")

    def __iter__(self) -> Iterator[str]:
        prefix, suffix = self._storage.prefix, self._storage.suffix
        return (prefix + relpath + suffix for relpath in self._each_relpath())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FileIndex):
            return NotImplemented
        same_place = (self.root, len(self)) == (other.root, len(other))
        return same_place and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash((self.root, len(self)))

    def __repr__(self) -> str:
        skipped = f", {len(self._errors):,} skipped" if self._errors else ""
        return f"<FileIndex of {len(self):,} files in {self.root!r}{skipped}>"

    @property
    def root(self) -> str:
        return self._storage.root

    @property
    def errors(self) -> List[OSError]:
        """What ``on_list_error="skip"`` left out, in path order."""
        return list(self._errors)

    @property
    def stats(self) -> Stats:
        """``files``, ``directories``, ``directories_read``, ``hidden`` and ``seconds``."""
        return self._stats._replace(files=len(self))

    @property
    def columns(self) -> Dict[str, Any]:
        """A manifest's other columns, by name, each with one value a file."""
        return dict(self._columns)

    @property
    def sizes(self) -> "Optional[NDArray[int64]]":
        """Each file's size in bytes, or None if sizes were not recorded."""
        return self._numbers("sizes")

    @property
    def mtimes(self) -> "Optional[NDArray[int64]]":
        """Each file's modification time in nanoseconds, or None if times were not recorded."""
        return self._numbers("mtimes")

    def _numbers(self, section: str) -> "Optional[NDArray[int64]]":
        column = self._table.column(section)
        if column is None:
            return None
        from .selecting import numbers_at

        return numbers_at(column, self._rows)

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the relative paths in order, each followed by a NUL, in hex."""
        if self._fingerprint is None:
            import hashlib

            digest = hashlib.sha256()
            for chunk in self._packed_paths():
                digest.update(chunk)
            self._fingerprint = digest.hexdigest()
        return self._fingerprint

    def relpath(self, position: int) -> str:
        """Return one file's path relative to the root."""
        return os.fsdecode(self._relative(position))

    def relpaths(self) -> List[str]:
        """Return every path relative to the root, as a new list."""
        return list(self._each_relpath())

    def read(self, position: int) -> bytes:
        """Return one file's contents."""
        return self._storage.read([self._relative(position)])[0]

    def open(self, position: int) -> BinaryIO:
        """Return one file, open for reading and seekable."""
        return self._storage.open(self._relative(position))

    def find(self, relpaths: Iterable[Root]) -> "NDArray[int64]":
        """Return the position of each relative path, or -1 where it is absent."""
        from .find import find

        return find(self, relpaths)

    def split(
        self,
        fractions: Sequence[float],
        seed: int = 0,
        key: Optional[Callable[[str], Any]] = None,
    ) -> List["FileIndex"]:
        """Split by a hash of each relative path, or of ``key(relpath)``.

        A file keeps its side when others are added.
        """
        from .split import split

        return split(self, fractions, seed, key)

    def save(self, path: Root) -> None:
        """Write the index to a file, atomically."""
        from .file_format.saving import save

        save(self, path)

    @classmethod
    def load(
        cls,
        path: Root,
        root: Optional[Root] = None,
        *,
        storage_options: Optional[Mapping[str, Any]] = None,
    ) -> "FileIndex":
        """Open a saved index. ``root`` says where a tree that has moved now is."""
        from .file_format.loading import load

        return load(path, root, storage_options)

    @classmethod
    def from_paths(
        cls,
        relpaths: Iterable[Root],
        root: Root,
        *,
        storage_options: Optional[Mapping[str, Any]] = None,
    ) -> "FileIndex":
        """Make an index of these paths, in their own order, without touching the storage."""
        from .from_paths import from_paths

        return from_paths(relpaths, root, storage_options)

    @classmethod
    def from_manifest(
        cls,
        path: Root,
        root: Optional[Root] = None,
        column: Union[str, int, None] = None,
        *,
        storage_options: Optional[Mapping[str, Any]] = None,
    ) -> "FileIndex":
        """Make an index of the paths in a text, CSV, JSON Lines or Parquet file, in its order."""
        from ..manifest import from_manifest

        return from_manifest(path, root, column, storage_options)
