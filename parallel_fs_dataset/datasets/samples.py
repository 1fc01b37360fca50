"""What the two datasets share: from a source and a position to a finished sample."""

from __future__ import generator_stop

import difflib
import errno
import hashlib
import io
import itertools
from typing import (
    Any,
    Callable,
    Dict,
    Generator,
    Iterable,
    List,
    Mapping,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
    Union,
)

from ..api import FileIndex, unwrap, wrap
from ..backends import Root
from ..errors import Message
from ..index import IndexView
from ..listing.errors import nothing_found
from ..listing.options import CHECKS, one_of, parse_options
from ..listing.run import list_with
from ..reading import READ_ARGUMENTS, Contents, FileReader, ReadOptions, timed_out
from ..system.shared_memory import map_in
from ..system.user_warnings import warn
from .classes import FolderClasses, checked_classes
from .failures import naming, with_note
from .targets import check_target, packed

Source = Union[Root, FileIndex, Mapping[Any, FileIndex]]
Transform = Optional[Callable[[Any], Any]]
Target = Union[str, Sequence[Any], Callable[[str], Any], Any]  # Any: arrays and tensors
Classes = Union[Sequence[str], Mapping[str, int], None]
Fetched = Optional[Sequence[Contents]]  # a sample's files, if they have been read ahead
Self = TypeVar("Self", bound="Samples")

_FAILURES_IN_A_ROW = 20
_ARGUMENTS = ("transform", "target", "target_transform", "classes", "read", "on_sample_error")
ORDER_ARGUMENTS = ("shuffle", "seed", "batch_size", "rank", "world_size", "uneven")


def _refuse_misspelt(given: Iterable[str]) -> None:
    """Catch a near miss of a dataset's own argument, which the listing knows nothing of."""
    for name in given:
        near = difflib.get_close_matches(
            name, [*CHECKS, *_ARGUMENTS, *READ_ARGUMENTS, *ORDER_ARGUMENTS], 1
        )
        if near and near[0] not in CHECKS:
            raise TypeError(f"{name!r} is not an argument; did you mean {near[0]!r}?")


def _indexes_of(source: Source, listing_options: Mapping[str, Any], stat: bool) -> List[FileIndex]:
    _refuse_misspelt(listing_options)
    options = parse_options({"stat": stat, **listing_options})
    if not isinstance(source, (FileIndex, Mapping)):
        if isinstance(source, (list, tuple)):
            raise TypeError(
                "source must be one root, a FileIndex or a dict of them; join several datasets with"
                " ConcatDataset, and index a list of files with FileIndex.from_paths"
            )
        return [wrap(list_with(source, options))]
    if listing_options:
        raise TypeError(
            f"{', '.join(listing_options)} cannot apply to an index, which is listed already;"
            " pass listing options where it is made"
        )
    if isinstance(source, FileIndex):
        return [source]
    if not source or not all(isinstance(index, FileIndex) for index in source.values()):
        raise TypeError("a dict source must hold FileIndexes; list each root, then pair with align")
    lengths = {key: len(index) for key, index in source.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the indexes differ in length ({lengths}); pair them with align")
    return list(source.values())


def _require_files(index: IndexView) -> None:
    if not len(index.table):
        raise nothing_found(index)
    if not len(index):
        cause = Message(
            f"this sub-index selects none of {len(index.table):,} files", "widen the selection"
        )
        raise FileNotFoundError(errno.ENOENT, cause, index.root)


class Samples:
    def __init__(
        self,
        source: Source,
        transform: Transform,
        target: Target,
        target_transform: Transform,
        classes: Classes,
        read: str,
        on_sample_error: str,
        read_options: ReadOptions,
        listing_options: Mapping[str, Any],
    ) -> None:
        for name, function in [("transform", transform), ("target_transform", target_transform)]:
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be callable, not {type(function).__name__}")
        check_target(target)
        by_folder = isinstance(target, str) and target == "folder"
        if classes is not None and not by_folder:
            raise ValueError("classes numbers folders, so it needs target='folder'")
        if target_transform is not None and target is None:
            raise ValueError("target_transform has nothing to transform; pass target= as well")
        class_to_idx = None if classes is None else checked_classes(classes)
        self.transform = transform
        self.target_transform = target_transform
        self._read = one_of("bytes", "file", "path")("read", read)
        self._on_error = one_of("raise", "replace")("on_sample_error", on_sample_error)
        if read == "path" and read_options.cache:
            raise ValueError("local_cache has nothing to keep, as read='path' reads no file")

        indexes = _indexes_of(source, listing_options, stat=read_options.cache is not None)
        _require_files(unwrap(indexes[0]))
        self._keys = list(source) if isinstance(source, Mapping) else None
        self._listed_here = not isinstance(source, (FileIndex, Mapping))
        self._target = target if isinstance(target, str) or callable(target) else None
        self._folders = FolderClasses(unwrap(indexes[0]).table, class_to_idx) if by_folder else None
        self._targets: Any = None
        if self._folders:
            indexes = self._in_classes(indexes, self._folders)
        elif target is not None and self._target is None:
            self._targets = packed(target)
            if len(self._targets) != len(indexes[0]):
                raise ValueError(
                    f"target has {len(self._targets):,} values for {len(indexes[0]):,} files;"
                    " give one for each file, in the index's order"
                )
        self._has_target = target is not None
        self._indexes, views = indexes, list(map(unwrap, indexes))
        self._first = views[0]
        for index in views:
            map_in(index.table.buffer)
            if not isinstance(index.selection, range):
                map_in(index.selection)
        self._length = len(views[0])
        self._reader = FileReader(views, read_options)
        self.class_to_idx = dict(self._folders.class_to_idx) if self._folders else None
        self.classes = list(self.class_to_idx) if self.class_to_idx else None

    @staticmethod
    def _in_classes(indexes: List[FileIndex], folders: FolderClasses) -> List[FileIndex]:
        keep = folders.files_to_keep(unwrap(indexes[0]))
        if keep is None:
            return indexes
        if not keep.any():
            cause = Message(
                f"no file found in the classes given (such as {next(iter(folders.class_to_idx))!r})"
                f" but in {len(folders.folders):,} other folder(s)"
                f" (such as {folders.folders[0]!r})",
                "check classes=",
            )
            raise FileNotFoundError(errno.ENOENT, cause, indexes[0].root)
        return [index[keep] for index in indexes]

    @property
    def index(self) -> Any:
        """The FileIndex of the samples, or for a dict source a dict of them."""
        return self._shaped(self._indexes)

    @property
    def targets(self) -> Any:
        """Each file's class as a numpy array, or the sequence given as ``target``, or None."""
        if self._targets is None and self._folders:
            self._targets = self._folders.of_each(self._first)
        return self._targets

    def close(self) -> None:
        """End this process's idle reading threads, and the connection if the dataset made it.

        Nothing breaks: whatever reads later, this dataset too, connects again.
        """
        self._reader.close(disconnect=self._listed_here)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> Dict[str, Any]:
        return {**vars(self), "_targets": None if self._folders else self._targets}

    def __repr__(self) -> str:
        roots = ", ".join(repr(index.root) for index in self._indexes)
        classes = f" in {len(self.classes):,} classes" if self.classes else ""
        return f"<{type(self).__name__} of {len(self._first):,} samples{classes} from {roots}>"

    def _shaped(self, parts: Sequence[Any]) -> Any:
        return parts[0] if self._keys is None else dict(zip(self._keys, parts))

    def _digest(self) -> str:
        each = sorted(index.fingerprint for index in self._indexes)
        return each[0] if len(each) == 1 else hashlib.sha256("".join(each).encode()).hexdigest()

    def _files_of(self, position: int) -> List[int]:
        return [start + position for start in self._reader.starts[:-1]]

    @property
    def _reads_whole_files(self) -> bool:
        return self._read == "bytes" or self._reader.options.cache is not None

    def _fetch(self, positions: Iterable[int]) -> Generator[Tuple[int, Fetched], None, None]:
        """Pair each position with its files' contents, reading ahead where that helps."""
        if not self._reads_whole_files:
            yield from zip(positions, itertools.repeat(None))
            return
        ours, theirs = itertools.tee(positions)
        if len(self._indexes) == 1:
            yield from zip(ours, zip(self._reader.read_each(theirs)))
        else:
            yield from zip(ours, self._reader.read_groups(map(self._files_of, theirs)))

    def _sample(self, position: int, fetched: Fetched = None) -> Any:
        """Return a position's sample or, if allowed, the next good one."""
        failures, timeout = 0, None
        while True:
            try:
                return self._build(position, fetched, timeout)
            except Exception as raised:
                error = naming(raised, *(index[position] for index in self._indexes))
            failures += 1
            if self._on_error == "raise":
                raise error
            if timed_out(error):
                if timeout is not None:
                    raise with_note(error, "the storage is down: the sample before timed out too")
                # One file can hang alone. A quick try of the next shows whether the rest answer.
                timeout = self._reader.options.timeout / 4
            if failures == min(_FAILURES_IN_A_ROW, self._length):
                note = f"{failures} sample(s) in a row failed; check the storage and the transform"
                raise with_note(error, note)
            warn(f"a bad sample is replaced by the next one: {type(error).__name__}: {error}")
            position, fetched = (position + 1) % self._length, None

    def _build(self, position: int, fetched: Fetched, timeout: Optional[float]) -> Any:
        if fetched is None:
            if self._read == "path":
                return self._finish(position, [index[position] for index in self._indexes])
            if not self._reads_whole_files:
                return self._build_from_files(position, timeout)
            fetched = self._reader.read(self._files_of(position), timeout)
        for contents in fetched:
            if isinstance(contents, Exception):
                raise contents
        parts: Sequence[Any] = fetched
        return self._finish(
            position, list(map(io.BytesIO, parts)) if self._read == "file" else parts
        )

    def _build_from_files(self, position: int, timeout: Optional[float]) -> Any:
        # The files stay open on success: a transform such as PIL's open may read them later.
        files = []
        try:
            for number in self._files_of(position):
                files.append(self._reader.open(number, timeout))
            return self._finish(position, files)
        except BaseException:
            for file in files:
                file.close()
            raise

    def _finish(self, position: int, parts: Sequence[Any]) -> Any:
        sample = self._shaped(parts)
        if self.transform is not None:
            sample = self.transform(sample)
        if not self._has_target:
            return sample
        if self._folders:
            target: Any = self._folders.of_row(self._first.rows[position])
        elif self._target is None:
            target = self._targets[position]
        else:
            relpath = self._indexes[0].relpath(position)
            target = self._target(relpath) if callable(self._target) else relpath
        return sample, target if self.target_transform is None else self.target_transform(target)
