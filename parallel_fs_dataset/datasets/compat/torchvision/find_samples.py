"""Find the classes and samples that torchvision would, or raise the error that it would."""

import errno
import os
import posixpath
from typing import Any, Callable, Dict, List, Mapping, Optional, Set, Tuple

import numpy as np

from ....backends import Root, is_url, storage_for
from ....backends.base import Storage
from ....index import IndexView
from ....packed import encode_path
from .listings import Listings
from .ordering import in_class_order
from .packed_lists import ClassPaths, PackedList, Pairs, RunLengthList

Predicate = Callable[[Any], Any]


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

    tops = {folder.partition("/")[0] for folder in folders}
    listed = listings.files(_as_text(root), tops, for_walkers)
    index, counts = in_class_order(listed, list(map(encode_path, folders)), _is_bytes(root))
    prefix, suffix = lead_of(root, index.storage), index.storage.suffix
    paths = [
        ClassPaths(prefix + as_typed, len(folder), suffix, _is_bytes(root))
        for as_typed, folder in zip(typed, folders)
    ]
    targets = [class_to_idx[name] for name in names]
    if is_valid_file is not None:
        candidates = Pairs(index, RunLengthList(paths, counts), RunLengthList(targets, counts))
        index, counts = _valid(candidates, counts, is_valid_file)

    empty = [os.fsdecode(name) for name, count in zip(names, counts) if not count]
    if empty and not allow_empty:
        raise _no_valid_file(empty, extensions)
    return PackedList(Pairs(index, RunLengthList(paths, counts), RunLengthList(targets, counts)))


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


def _valid(pairs: Pairs, counts: List[int], is_valid: Predicate) -> Tuple[IndexView, List[int]]:
    verdicts = bytearray()
    for path, _ in pairs:
        verdicts.append(bool(is_valid(path)))
    if 0 not in verdicts:
        return pairs.index, counts
    keep = np.frombuffer(verdicts, dtype=np.bool_)
    by_class = np.split(keep, np.cumsum(counts)[:-1])
    return pairs.index.subset(keep), [int(np.count_nonzero(part)) for part in by_class]


def _no_valid_file(classes: List[str], extensions: Any) -> FileNotFoundError:
    message = f"Found no valid file for the classes {', '.join(classes)}. "
    if extensions is not None:
        named = [extensions] if isinstance(extensions, str) else map(os.fsdecode, extensions)
        message += f"Supported extensions are: {', '.join(named)}"
    return FileNotFoundError(message)
