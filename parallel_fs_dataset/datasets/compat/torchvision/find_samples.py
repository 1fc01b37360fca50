"""Find the classes and samples that torchvision would, or raise the error that it would."""

import errno
import itertools
import os
import posixpath
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Set, Tuple

import numpy as np

from ....backends import Root, is_url, storage_for
from ....backends.base import Storage
from ....index import IndexView
from ....packed import encode_path
from ....packed.numbers import Numbers
from .given_index import NO_CLASS, GivenIndex
from .listings import Listings
from .ordering import in_class_order
from .packed_lists import ClassPaths, NumberedList, PackedList, Pairs, RunLengthList

Predicate = Callable[[Any], Any]


class _Classes(NamedTuple):
    folders: List[bytes]
    paths: List[ClassPaths]
    targets: List[Any]

    def in_runs(self, index: IndexView, counts: List[int]) -> Pairs:
        return Pairs(index, RunLengthList(self.paths, counts), RunLengthList(self.targets, counts))

    def by_number(self, index: IndexView, numbers: Any, keep: Any) -> Pairs:
        index, own = index if keep.all() else index.subset(keep), Numbers.of(numbers[keep])
        return Pairs(index, NumberedList(self.paths, own), NumberedList(self.targets, own))


def _as_text(root: Root) -> str:
    text = os.path.expanduser(os.fsdecode(root))
    if not text:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), root)
    return text


def _is_bytes(root: Root) -> bool:
    return isinstance(os.fspath(root), bytes)


def lead_of(root: Root, storage: Storage) -> str:
    """Return what each sample's path starts with: a local root as typed, a URL as it is shown."""
    text = _as_text(root)
    return storage.prefix if is_url(text) else os.path.join(text, "")


def list_ahead(root: Root, extensions: Any, is_valid_file: Optional[Predicate]) -> None:
    """Let one listing serve ``find_classes``, and then ``make_dataset`` with these arguments."""
    if (extensions is None) != (is_valid_file is None):
        suffixes = () if extensions is None else _suffix_test(extensions, _is_bytes(root))[0]
        Listings.current().list_ahead(_as_text(root), suffixes)


def find_classes(root: Root) -> Tuple[List[Any], Dict[Any, int]]:
    listings, text = Listings.current(), _as_text(root)
    names = listings.folders(text)
    if not names:
        shown = storage_for(text, listings.options.storage_options).root if is_url(text) else root
        raise FileNotFoundError(f"Couldn't find any class folder in {shown!s}.")
    classes: List[Any] = sorted(map(os.fsencode, names)) if _is_bytes(root) else sorted(names)
    return classes, {name: number for number, name in enumerate(classes)}


def make_dataset(
    root: Root,
    class_to_idx: Mapping[Any, Any],
    extensions: Any,
    is_valid_file: Optional[Predicate],
    allow_empty: bool,
) -> PackedList:
    # The wording of these errors is torchvision's: programs and search engines know it.
    if class_to_idx is None:
        raise ValueError("The class_to_idx parameter cannot be None.")
    if not class_to_idx:
        raise ValueError("'class_to_index' must have at least one entry to collect any samples.")
    if (extensions is None) == (is_valid_file is None):
        raise ValueError(
            "Both extensions and is_valid_file cannot be None or not None at the same time"
        )
    names = sorted(class_to_idx)
    listings = Listings.current()
    seen = listings.folders_seen.get(_as_text(root), set())
    typed, folders = zip(*(_folder_of(os.fsdecode(name), seen) for name in names))
    for_walkers: Tuple[str, ...] = ()
    if extensions is not None:
        for_walkers, is_valid_file = _suffix_test(extensions, _is_bytes(root))

    given = listings.given_for(_as_text(root))
    tops = {folder.partition("/")[0] for folder in folders}
    index = given.index if given else listings.files(_as_text(root), tops, for_walkers)
    prefix, suffix = lead_of(root, index.storage), index.storage.suffix
    paths = [
        ClassPaths(prefix + as_typed, len(folder), suffix, _is_bytes(root))
        for as_typed, folder in zip(typed, folders)
    ]
    classes = _Classes(
        list(map(encode_path, folders)), paths, [class_to_idx[name] for name in names]
    )
    if given:
        pairs, is_empty = _of_index(given, classes, for_walkers, is_valid_file)
    else:
        pairs, is_empty = _of_listing(index, classes, _is_bytes(root), is_valid_file)
    empty = list(map(os.fsdecode, itertools.compress(names, is_empty)))
    if empty and not allow_empty:
        raise _no_valid_file(empty, extensions)
    return PackedList(pairs)


def _of_listing(
    listed: IndexView, classes: _Classes, as_bytes: bool, is_valid: Optional[Predicate]
) -> Tuple[Pairs, List[bool]]:
    """Return the samples in torchvision's order, and whether each class has none."""
    index, counts = in_class_order(listed, classes.folders, as_bytes)
    if is_valid is not None:
        keep = _valid(classes.in_runs(index, counts), is_valid)
        index = index if keep.all() else index.subset(keep)
        counts = [int(part.sum()) for part in np.split(keep, np.cumsum(counts)[:-1])]
    return classes.in_runs(index, counts), [not count for count in counts]


def _of_index(
    given: GivenIndex, classes: _Classes, suffixes: Tuple[str, ...], is_valid: Optional[Predicate]
) -> Tuple[Pairs, List[bool]]:
    """Return the samples in the index's order, and whether each class has files but no sample.

    A side of a split may well lack a class altogether.
    """
    numbers = given.classes(classes.folders)
    keep = (numbers != NO_CLASS) & given.has_suffix(suffixes)
    if is_valid is not None:
        keep[np.flatnonzero(keep)] = _valid(classes.by_number(given.index, numbers, keep), is_valid)
    has_files, has_samples = (
        np.isin(range(len(classes.paths)), own) for own in (numbers, numbers[keep])
    )
    is_empty = ~has_samples & (has_files | (not keep.any()))
    return classes.by_number(given.index, numbers, keep), is_empty.tolist()


def _folder_of(name: str, seen: Set[str]) -> Tuple[str, str]:
    """Return a class's folder as typed and as listed. A subclass may name ``a/b``, or the root."""
    if name in seen:  # in a bucket, even "." can be a folder's name
        return name + "/", name + "/"
    folder = posixpath.normpath(name) + "/"
    if folder.startswith(("/", "../")):
        raise ValueError(f"class {name!r} is outside the root; give a root that holds every class")
    return os.path.join(name, ""), "" if folder == "./" else folder


def _suffix_test(extensions: Any, as_bytes: bool) -> Tuple[Tuple[str, ...], Optional[Predicate]]:
    """Return suffixes for the walkers or, where they would judge otherwise, a test of the path."""
    suffixes = (extensions,) if isinstance(extensions, str) else tuple(extensions)
    if suffixes and not as_bytes and all(map(_is_plain, suffixes)):
        return tuple(sorted(set(suffixes))), None
    return (), lambda path: path.lower().endswith(suffixes)


def _is_plain(suffix: Any) -> bool:
    return (
        isinstance(suffix, str)
        and suffix == suffix.lower() != ""
        and all(" " <= letter <= "~" and letter != "/" for letter in suffix)
    )


def _valid(pairs: Pairs, is_valid: Predicate) -> Any:
    """Return a mask of the pairs whose path passes the test."""
    mask = bytearray()
    for path, _ in pairs:  # in a generator, a StopIteration from the test would change its class
        mask.append(bool(is_valid(path)))
    return np.array(mask, dtype=np.bool_)


def _no_valid_file(classes: List[str], extensions: Any) -> FileNotFoundError:
    message = f"Found no valid file for the classes {', '.join(classes)}. "
    if extensions is not None:
        named = [extensions] if isinstance(extensions, str) else map(os.fsdecode, extensions)
        message += f"Supported extensions are: {', '.join(named)}"
    return FileNotFoundError(message)
