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
    """An immutable sequence of full paths, packed in one buffer with no Python object for each.

    Make one with ``list_files``, ``FileIndex.load``, ``FileIndex.from_paths`` or
    ``FileIndex.from_manifest``, and not with the constructor.

    - ``index[i]`` is an absolute path or a URL.
    - ``index[a:b]``, ``index[mask]`` and ``index[positions]`` are sub-indexes, which share the
      names. Positions keep their order and their repeats.
    - ``a + b`` joins two indexes of one root.
    - ``a == b`` if their roots and fingerprints are equal.

    A name that is not UTF-8 comes as ``os.fsdecode`` gives it, so ``open`` accepts it. DataLoader
    workers share the buffer, under spawn too, while an ordinary pickle holds a copy. A later
    release may not load such a pickle: to keep an index, use ``save``.
    """

    __module__ = "parallel_fs_dataset"

    _alignment: object = None  # the same object in all results of one call of align

    _own_reader: "Optional[FileReader]" = None

    def __init__(self, view: IndexView) -> None:
        if not isinstance(view, IndexView):
            raise TypeError("make a FileIndex with list_files(root), or FileIndex.from_paths")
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
        """The absolute path or URL that the relative paths start in, without any password."""
        return self._view.storage.root

    @property
    def errors(self) -> List[OSError]:
        """The ``OSError`` of each path that ``on_list_error="skip"`` left out, in path order."""
        return list(self._view.errors)

    @property
    def stats(self) -> Stats:
        """What the listing saw, as a named tuple. Read it by name, since fields may be added.

        It has ``files``, ``directories``, ``directories_read`` (fewer where a cache spared some),
        ``hidden`` and ``seconds``. A hidden folder counts once, as it is not opened.
        """
        return self._view.stats

    @property
    def columns(self) -> Dict[str, Any]:
        """A dict of the columns from a manifest or ``from_paths``, with a value for each file."""
        return dict(self._view.columns)

    @property
    def sizes(self) -> "Optional[NDArray[int64]]":
        """Each file's size in bytes, as a read-only int64 array, or None if not recorded."""
        return self._view.numbers("sizes")

    @property
    def mtimes(self) -> "Optional[NDArray[int64]]":
        """Each file's mtime in nanoseconds, as a read-only int64 array, or None if not recorded."""
        return self._view.numbers("mtimes")

    @property
    def fingerprint(self) -> str:
        """The SHA-256, in hex, of the relative paths in order, each followed by a NUL.

        It covers neither the root nor the files' contents.
        """
        return self._view.fingerprint()

    def relpath(self, position: int) -> str:
        """Return one file's path relative to the root."""
        return os.fsdecode(self._view.relative(position))

    def relpaths(self) -> List[str]:
        """Return every path relative to the root, as a new list."""
        return list(self._view.relpaths())

    def read(self, position: int) -> bytes:
        """Return one file's bytes. Raise ``TimeoutError`` after 300 s without progress."""
        return _or_raise(self._reader().read([self._position(position)])[0])

    def read_many(
        self, positions: Iterable[int], *, read_timeout: Optional[float] = DEFAULT_TIMEOUT
    ) -> Iterator[bytes]:
        """Yield these files' bytes in that order, reading ahead as the datasets do.

        A file's error is raised at its turn. A caller who catches it can go on to the next file.

        Args:
            positions: any iterable of positions. It may be lazy or endless.
            read_timeout: the seconds that a read may go without progress. None waits for ever.
        """
        if isinstance(positions, (str, bytes)) or not hasattr(positions, "__iter__"):
            raise TypeError(f"read_many takes positions, not {positions!r}; for one, use read")
        from ..reading import FileReader, read_options

        reader = FileReader([self._view], read_options(read_timeout))
        return map(_or_raise, reader.read_each(map(self._position, positions)))

    def open(self, position: int) -> BinaryIO:
        """Return one file as a seekable binary file, which the caller must close.

        Opening has the same timeout as ``read``. Reading from the open file has none.
        """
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
        """Return a numpy array with the first position of each path, or -1 where it is absent.

        Write each path as ``relpath`` gives it, without the root or ``./``.
        """
        from ..index.find import find

        return find(self._view, relpaths)

    def split(
        self,
        fractions: Sequence[float],
        seed: int = 0,
        key: Optional[Callable[[str], Any]] = None,
        stratify: Any = None,
    ) -> List["FileIndex"]:
        """Return a sub-index for each fraction, chosen by a hash of each file's relative path.

        A file keeps its side when other files come and go, unless the split is stratified. Each
        side is in the order of this index.

        Args:
            fractions: the sides' shares, which add up to 1.
            seed: another seed gives another split. Change it to split a side again.
            key: a function of the relative path. Files with the same value stay together.
            stratify: split each class in the fractions, to the nearest file. The classes are given
                by ``"folder"`` (top-level), ``"parent"``, one value for each file, or a function of
                the relative path.
        """
        from ..index.split import split

        return list(map(wrap, split(self._view, fractions, seed, key, stratify)))

    def group(self, by: Union[str, Callable[[str], Any]] = "stem") -> "FileGroups":
        """Return a ``FileGroups``, in which each group of files makes one sample.

        Args:
            by: ``"stem"`` groups the files of one folder whose names agree up to the first dot.
                ``"folder"`` groups the files directly in each folder. A function of the relative
                path groups the files for which it returns the same value.
        """
        from ..index.group import group

        return FileGroups(group(self._view, by))

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each file. Only this call needs pandas.

        It has the relative ``path``, ``size`` and ``mtime_ns`` if recorded, and the ``columns``.
        """
        from ..index.data_frames import to_pandas

        return to_pandas(self._view)

    def save(
        self,
        path: Root,
        *,
        storage_options: Optional[Mapping[str, Any]] = None,
        stall_timeout: Optional[float] = 300.0,
    ) -> None:
        """Write the index to a file or a URL, atomically. Every later release can load it.

        Args:
            path: the file to write or replace.
            storage_options: for reaching ``path``, if it is a URL. By default the root's are used.
                Storage options are never written into the file.
            stall_timeout: raise ``ListingStalledError`` if the storage gives no answer for this
                many seconds. None waits for ever.
        """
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
        """Open a file that ``save``, ``cache=`` or ``pfsd index`` wrote, without listing anything.

        Args:
            path: the file, or its URL.
            root: where the files are now, if the tree has been moved or copied.
            storage_options: for reaching the root and ``path``. A saved index holds no credentials.
            stall_timeout: as for ``save``.

        Raises:
            IndexFormatError: if the file is no index, is damaged, or is from a newer release.
        """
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
        """Make an index of these paths, with their order and repeats, without touching the storage.

        Args:
            relpaths: the paths, each either relative to the root or a full path below it.
            root: a folder or a URL.
            columns: a dict or a DataFrame, with one value for each path in each column.
            storage_options: for reading the files.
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
        """Make an index of the paths in a text, CSV, JSON or Parquet file, in the file's order.

        An argument that is given is obeyed. One that is left out is inferred, by looking up a
        sample of the paths on the storage. The file's other columns become ``columns``.

        Args:
            path: the manifest: a file, a pipe or a URL. It may be gzipped.
            root: the folder or URL that the listed files are below.
            column: the column of paths, as a heading in any letter case or as a position.
                ``"audio.path"`` reaches into a record.
            header: whether a row of headings comes first.
            delimiter: one character. A space stands for any run of spaces and tabs, a newline
                makes each whole line a path, and a NUL reads the output of ``find -print0``.
            encoding: such as ``"gbk"``, ``"cp932"`` or ``"utf-16-le"``.
            template: makes a path from one cell, as in ``"JPEGImages/{}.jpg"``, or from several, as
                in ``"{synset}/{id}.JPEG"``. It is plain substitution, with no format
                specifications. With named fields, every column stays in ``columns``.
            records: the key of the array in a JSON document, such as ``"images"`` or
                ``"data.train"``. It is needed only where several arrays hold paths.
            old_root: a prefix of the listed paths that ``root`` replaces, such as a folder of
                another machine, a Windows drive or a bucket.
            storage_options: for the root, and for the manifest too unless the root is a URL of
                another scheme.
        """
        from ..manifest import Options, from_manifest

        options = Options(column, header, delimiter, encoding, template, records, old_root)
        return wrap(from_manifest(path, root, options, storage_options))


class FileGroups(Sequence[FileIndex]):
    """An immutable sequence of groups of files, packed. ``FileIndex.group`` makes one.

    It is a source for both datasets, where each group is one sample. ``groups[i]`` is one group,
    as a ``FileIndex`` with its sizes and columns. A slice, a boolean mask or positions choose
    groups. Groups pickle, and workers share them, but they cannot be saved: save the index, and
    group it again.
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
        """The root of the index that was grouped."""
        return self._view.root

    @property
    def fingerprint(self) -> str:
        """A SHA-256, in hex, of the relative paths in order and of where each group ends."""
        return self._view.fingerprint()

    def keys(self) -> List[Any]:
        """Return a new list of each group's key: its stem, its folder, or the function's value."""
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
