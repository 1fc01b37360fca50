"""FileIndex and FileGroups, the public shells around the views. Each makes the other."""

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
from ..backends.reader import DEFAULT_TIMEOUT, Contents
from ..index import IndexView
from ..index.positions import checked_position, is_position
from ..index.stats import Stats
from ..listing.options import check_seconds

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

    from ..index.group import GroupsView
    from ..reading import FileReader


class FileIndex(Sequence[str]):
    """An immutable sequence of full paths, packed. ``list_files`` makes one.

    Indexing with a slice, a boolean mask or positions gives a sub-index, which shares the names.
    """

    __module__ = "parallel_fs_dataset"

    _alignment: object = None  # the same object in all results of one call of align

    _own_reader: "Optional[FileReader]" = None

    def __init__(self, view: IndexView) -> None:
        self._view = view

    def __len__(self) -> int:
        return len(self._view)

    @overload
    def __getitem__(self, key: int) -> str: ...

    @overload
    def __getitem__(self, key: "Union[slice, Sequence[int], NDArray[Any]]") -> "FileIndex": ...

    def __getitem__(self, key: Any) -> Union[str, "FileIndex"]:
        if is_position(key):
            return self._view.path(key)
        return wrap(self._view.subset(key))

    def __iter__(self) -> Iterator[str]:
        prefix, suffix = self._view.storage.prefix, self._view.storage.suffix
        return (prefix + relpath + suffix for relpath in self._view.relpaths())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FileIndex):
            return NotImplemented
        same_place = (self.root, len(self)) == (other.root, len(other))
        return same_place and self.fingerprint == other.fingerprint

    def __add__(self, other: "FileIndex") -> "FileIndex":
        """Join two indexes of one root, in this order."""
        if not isinstance(other, FileIndex):
            return NotImplemented
        from ..index.concatenate import concatenate

        return wrap(concatenate(self._view, other._view))

    def __hash__(self) -> int:
        return hash((self.root, len(self)))

    def __repr__(self) -> str:
        skipped = f", {len(self._view.errors):,} skipped" if self._view.errors else ""
        return f"<FileIndex of {len(self):,} files in {self.root!r}{skipped}>"

    @property
    def root(self) -> str:
        return self._view.storage.root

    @property
    def errors(self) -> List[OSError]:
        """What ``on_list_error="skip"`` left out, in path order."""
        return list(self._view.errors)

    @property
    def stats(self) -> Stats:
        """``files``, ``directories``, ``directories_read``, ``hidden`` and ``seconds``."""
        return self._view.stats

    @property
    def columns(self) -> Dict[str, Any]:
        """A manifest's other columns, by name, each with one value a file."""
        return dict(self._view.columns)

    @property
    def sizes(self) -> "Optional[NDArray[int64]]":
        """Each file's size in bytes, or None if sizes were not recorded."""
        return self._view.numbers("sizes")

    @property
    def mtimes(self) -> "Optional[NDArray[int64]]":
        """Each file's modification time in nanoseconds, or None if times were not recorded."""
        return self._view.numbers("mtimes")

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the relative paths in order, each followed by a NUL, in hex."""
        return self._view.fingerprint()

    def relpath(self, position: int) -> str:
        """Return one file's path relative to the root."""
        return os.fsdecode(self._view.relative(position))

    def relpaths(self) -> List[str]:
        """Return every path relative to the root, as a new list."""
        return list(self._view.relpaths())

    def read(self, position: int) -> bytes:
        """Return one file's contents."""
        return _or_raise(self._reader().read([self._position(position)])[0])

    def read_many(
        self, positions: Iterable[int], *, read_timeout: Optional[float] = DEFAULT_TIMEOUT
    ) -> Iterator[bytes]:
        """Yield these files' contents in that order, reading ahead as the datasets do.

        A file's error is raised at its turn. A caller who catches it can go on to the next file.
        """
        if isinstance(positions, (str, bytes)) or not hasattr(positions, "__iter__"):
            raise TypeError(f"read_many takes positions, not {positions!r}; for one, use read")
        from ..reading import FileReader, read_options

        reader = FileReader([self._view], read_options(read_timeout))
        return map(_or_raise, reader.read_each(map(self._position, positions)))

    def open(self, position: int) -> BinaryIO:
        """Return one file, open for reading and seekable."""
        return self._reader().open(self._position(position))

    def _reader(self) -> "FileReader":
        if self._own_reader is None:
            from ..reading import FileReader, ReadOptions

            self._own_reader = FileReader([self._view], ReadOptions())
            self._own_reader.keeps_connection = False  # an index has no ``close``
        return self._own_reader

    def _position(self, key: int) -> int:
        return checked_position(key, len(self._view), "files")

    def find(self, relpaths: Iterable[Root]) -> "NDArray[int64]":
        """Return the position of each relative path, or -1 where it is absent."""
        from ..index.find import find

        return find(self._view, relpaths)

    def split(
        self,
        fractions: Sequence[float],
        seed: int = 0,
        key: Optional[Callable[[str], Any]] = None,
        stratify: Any = None,
    ) -> List["FileIndex"]:
        """Split by a hash of each relative path, or of ``key(relpath)``.

        A file keeps its side when others are added, unless the split is stratified.

        Args:
            stratify: split each class in the fractions, to the nearest file. The classes are
                ``"folder"``, ``"parent"``, one value for each file, or a function of the path.
        """
        from ..index.split import split

        return list(map(wrap, split(self._view, fractions, seed, key, stratify)))

    def group(self, by: Union[str, Callable[[str], Any]] = "stem") -> "FileGroups":
        """Gather the files into groups that each make one sample.

        Args:
            by: ``"stem"`` for the same folder and the same name up to its first dot;
                ``"folder"`` for the files directly in each folder; or a function of the
                relative path.
        """
        from ..index.group import group

        return FileGroups(group(self._view, by))

    def to_pandas(self) -> Any:
        """Return the relative ``path``, any ``size`` and ``mtime_ns``, and the columns."""
        from ..index.data_frames import to_pandas

        return to_pandas(self._view)

    def save(
        self,
        path: Root,
        *,
        storage_options: Optional[Mapping[str, Any]] = None,
        stall_timeout: Optional[float] = 300.0,
    ) -> None:
        """Write the index to a file or a URL, atomically. The options default to the root's."""
        from ..index.file_format.frame import file_at, watching
        from ..index.file_format.saving import save

        storage, timeout = self._view.storage, check_seconds("stall_timeout", stall_timeout)
        if storage_options is None:
            file = file_at(path, storage.options, storage.root)
        else:
            file = file_at(path, storage_options)
        watching(file, timeout, lambda beat: save(self._view, file, None, beat))

    @classmethod
    def load(
        cls,
        path: Root,
        root: Optional[Root] = None,
        *,
        storage_options: Optional[Mapping[str, Any]] = None,
        stall_timeout: Optional[float] = 300.0,
    ) -> "FileIndex":
        """Open a saved index. ``root`` says where a tree that has moved now is."""
        from ..index.file_format.loading import load

        timeout = check_seconds("stall_timeout", stall_timeout)
        return wrap(load(path, root, storage_options, timeout))

    @classmethod
    def from_paths(
        cls,
        relpaths: Iterable[Root],
        root: Root,
        *,
        columns: Any = None,
        storage_options: Optional[Mapping[str, Any]] = None,
    ) -> "FileIndex":
        """Make an index of these paths, in their own order, without touching the storage.

        ``columns`` is a dict or a DataFrame, with one value for each path in each column.
        """
        from ..index.from_paths import from_paths

        return wrap(from_paths(relpaths, root, storage_options, columns))

    @classmethod
    def from_manifest(
        cls,
        path: Root,
        root: Optional[Root] = None,
        column: Union[str, int, None] = None,
        *,
        header: Optional[bool] = None,
        delimiter: Optional[str] = None,
        encoding: Optional[str] = None,
        template: Optional[str] = None,
        records: Optional[str] = None,
        old_root: Optional[Root] = None,
        storage_options: Optional[Mapping[str, Any]] = None,
    ) -> "FileIndex":
        """Make an index of the paths in a text, CSV, JSON or Parquet file, in its order.

        What is not stated is found by looking up a sample of the paths on the storage.
        """
        from ..manifest import Options, from_manifest

        options = Options(column, header, delimiter, encoding, template, records, old_root)
        return wrap(from_manifest(path, root, options, storage_options))


class FileGroups(Sequence[FileIndex]):
    """An immutable sequence of groups of files, packed. ``FileIndex.group`` makes one.

    A position gives one group, as a FileIndex. A slice, a boolean mask or positions give groups.
    """

    __module__ = "parallel_fs_dataset"

    _alignment: object = None

    def __init__(self, view: "GroupsView") -> None:
        self._view = view

    def __len__(self) -> int:
        return len(self._view)

    @overload
    def __getitem__(self, key: int) -> FileIndex: ...

    @overload
    def __getitem__(self, key: "Union[slice, Sequence[int], NDArray[Any]]") -> "FileGroups": ...

    def __getitem__(self, key: Any) -> Union[FileIndex, "FileGroups"]:
        if not is_position(key):
            return FileGroups(self._view.subset(key))
        members = self._view.members_at(checked_position(key, len(self), "groups"))
        return wrap(self._view.files.subset(members))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FileGroups):
            return NotImplemented
        same_place = (self.root, len(self)) == (other.root, len(other))
        return same_place and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash((self.root, len(self)))

    def __repr__(self) -> str:
        files = self._view.file_counts().sum()
        return f"<FileGroups: {len(self):,} groups of {files:,} files in {self.root!r}>"

    @property
    def root(self) -> str:
        return self._view.root

    @property
    def fingerprint(self) -> str:
        """A SHA-256, in hex, of the relative paths in order and of where each group ends."""
        return self._view.fingerprint()

    def keys(self) -> List[Any]:
        """Return each group's stem, folder or value of the function, as a new list."""
        return [key for chunk in self._view.key_chunks() for key in chunk]

    def split(
        self,
        fractions: Sequence[float],
        seed: int = 0,
        key: Optional[Callable[[Any], Any]] = None,
        stratify: Any = None,
    ) -> List["FileGroups"]:
        """Split as ``FileIndex.split`` does, with each group's key in place of a relative path."""
        from ..index.split import split

        return list(map(FileGroups, split(self._view, fractions, seed, key, stratify)))


def _or_raise(contents: Contents) -> bytes:
    if isinstance(contents, Exception):
        raise contents
    return contents


def wrap(view: IndexView) -> FileIndex:
    return FileIndex(view)


def unwrap(index: FileIndex) -> IndexView:
    return index._view
