"""Make an index of paths that were listed elsewhere, without touching the storage.

The table is what a listing of those files would give: sorted, with each file and directory once.
The caller's order and repeats are kept in the index's rows. No path leads out of the root.
"""

import os
import posixpath
import re
from collections import defaultdict
from typing import Any, Callable, Dict, Iterable, List, Mapping, Optional, Sequence, Tuple

from ..backends import URL_START, Root, storage_for
from ..backends.base import Storage
from ..packed import Files, directory_key, encode_path, pack, pack_numbers
from ..system.shared_memory import freeze
from .build.block import Block
from .build.writing import build_table
from .columns import Column
from .view import IndexView

Place = Callable[[int], str]  # says where the path at a position came from, for an error

URL = re.compile(URL_START.encode())


def from_paths(
    relpaths: Iterable[Root], root: Root, storage_options: Optional[Mapping[str, Any]]
) -> IndexView:
    if isinstance(relpaths, (str, bytes, os.PathLike)):
        raise TypeError("relpaths is one path; pass a list, or read a file with from_manifest()")
    storage = storage_for(root, storage_options)
    place = "relpaths[{}]".format
    paths = [_encoded(path, position) for position, path in enumerate(relpaths)]
    relative = relative_to(storage, paths, place)
    for position, path in enumerate(relative):
        if is_directory(path):
            raise ValueError(f"{place(position)}: {shown(paths[position])} does not name a file")
    return index_of(storage, relative)


def _encoded(path: Root, position: int) -> bytes:
    try:
        return encode_path(path) if isinstance(path, str) else os.fsencode(path)
    except TypeError:
        raise TypeError(f"relpaths[{position}] is {type(path).__name__}, not a path") from None
    except UnicodeEncodeError:
        raise ValueError(f"relpaths[{position}]: no file can be named {path!r}") from None


def shown(path: bytes) -> str:
    """Quote a path for a message: on one line, and of bounded length."""
    text = os.fsdecode(path)
    return repr(text if len(text) <= 300 else text[:300] + "...")


def is_directory(relative: bytes) -> bool:
    """Say whether a result of ``relative_to`` is spelt as a directory, or is the root."""
    return relative[-1:] in (b"", b"/")


def relative_to(storage: Storage, paths: List[bytes], place: Place) -> List[bytes]:
    """Return each path, full or relative already, as the index spells it.

    One that can only be a directory ends in a slash, or is empty. One outside the root raises.
    """
    packed = b"\0" + pack(paths)
    if packed.count(0) != len(paths) + 1:
        position = next(at for at, path in enumerate(paths) if 0 in path)
        raise ValueError(f"{place(position)}: {shown(paths[position])} holds a NUL; no path does")
    prefix, suffix = encode_path(storage.prefix), encode_path(storage.suffix)
    if not suffix:
        # Nearly every list is tidy once a prefix that all its paths share is cut off.
        for lead in (b"\0" + prefix, b"\0./"):
            if packed.count(lead) == len(paths):
                packed = packed.replace(lead, b"\0")
                break
        if _is_tidy(packed):
            return packed.split(b"\0")[1:-1]
    relative = []
    for position, path in enumerate(paths):
        within = inside(path, prefix, suffix)
        if within is None:
            raise ValueError(
                f"{place(position)}: {shown(path)} is outside the root {storage.root!r};"
                " give a root that holds every path"
            )
        relative.append(within)
    return relative


def _is_tidy(packed: bytes) -> bool:
    slashed = packed.replace(b"\0", b"/")
    return not (b"//" in slashed or b"/./" in slashed or b"/../" in slashed)


def is_full(path: bytes) -> bool:
    return path.startswith(b"/") or (b"://" in path and bool(URL.match(path)))


def cut_chain(url: bytes) -> Tuple[bytes, bytes]:
    """Split a chained URL at its first ``::``. The part before it holds the path."""
    end = url.find(b"::", url.index(b"://")) if URL.match(url) else -1
    return (url, b"") if end < 0 else (url[:end], url[end:])


def common_root(paths: List[bytes]) -> bytes:
    """Return the deepest common directory of the full paths on the first one's host or bucket."""
    first, suffix = cut_chain(paths[0])
    url = URL.match(first)
    # A root never spans two hosts or buckets. The folders of an archive have neither.
    top = first[: first.find(b"/", url.end()) + 1 or None] if url else b"/"
    top = url.group() if url and suffix else top
    alike = [path[: len(path) - len(suffix)] + b"/" for path in paths if path.startswith(top)]
    low, high = min(alike), max(alike)
    shared = low[: next((at for at, (a, b) in enumerate(zip(low, high)) if a != b), len(low))]
    if low == high:  # one file, however often
        shared = low[:-1]
    return max(shared[: shared.rfind(b"/") + 1], top, key=len) + suffix


def inside(path: bytes, prefix: bytes, suffix: bytes) -> Optional[bytes]:
    """Return one path relative to the root and tidied, or None if it is outside."""
    if is_full(path):
        if path.startswith(b"file:///") and prefix.startswith(b"/"):
            path = path[len(b"file://") :]
        if not path.endswith(suffix):
            return None
        path = path[: len(path) - len(suffix)]
        if not path.startswith(prefix):
            path = b"/" + _tidy(path.lstrip(b"/")) if path.startswith(b"/") else path
        if not (path + b"/").startswith(prefix):
            return None
        path = path[len(prefix) :].lstrip(b"/")
    path = _tidy(path)
    return None if path.startswith(b"../") else path


def _tidy(relative: bytes) -> bytes:
    if _is_tidy(b"/" + relative + b"/"):
        return relative
    tidy = posixpath.normpath(relative)
    if tidy == b".":
        return b""
    return tidy + b"/" if relative.rpartition(b"/")[2] in (b"", b".", b"..") else tidy


def index_of(
    storage: Storage,
    relpaths: List[bytes],
    columns: Optional[Mapping[str, Column]] = None,
    sizes: Optional[Sequence[int]] = None,
    mtimes: Optional[Sequence[int]] = None,
) -> IndexView:
    """Make an index of tidy relative paths. The other arguments have a value for each path."""
    by_directory: Dict[bytes, List[bytes]] = defaultdict(list, {b"": []})
    for path in dict.fromkeys(relpaths):
        by_directory[path[: path.rfind(b"/") + 1]].append(path)
    directories = sorted(by_directory, key=directory_key)
    in_order: List[bytes] = []
    names, counts = [], []
    for directory in directories:
        paths = sorted(by_directory.pop(directory))
        in_order += paths
        counts.append(len(paths))
        names.append((b"\0" + pack(paths)).replace(b"\0" + directory, b"\0")[1:])

    rows = None
    if in_order != relpaths:
        row_of = dict(zip(in_order, range(len(in_order))))
        rows = list(map(row_of.__getitem__, relpaths))
    files = Files(b"".join(names), _by_row(sizes, rows), _by_row(mtimes, rows))
    block = Block(pack(directories), pack_numbers(counts), pack_numbers(map(len, names)), files)
    return IndexView(
        storage,
        build_table([block], stat=sizes is not None and mtimes is not None),
        rows=None if rows is None else freeze(pack_numbers(rows)),
        columns=columns,
    )


def _by_row(numbers: Optional[Sequence[int]], rows: Optional[List[int]]) -> bytes:
    """Pack numbers in the table's order. A repeated path takes its last."""
    if numbers is None or rows is None:
        return pack_numbers(numbers or ())
    at_row = dict(zip(rows, numbers))
    return pack_numbers(map(at_row.__getitem__, range(len(at_row))))
