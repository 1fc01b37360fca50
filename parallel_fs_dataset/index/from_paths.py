"""Make an index of paths that were listed elsewhere, without touching the storage.

The table is what a listing of those files would give: sorted, with each file and directory once.
The caller's order and repeats are kept in the index's rows. No path leads out of the root.
"""

import os
import posixpath
import re
from typing import Any, Iterable, List, Mapping, Optional, Tuple

from ..backends import URL_START, Root, storage_for
from ..backends.base import Storage
from ..packed import encode_path, pack
from .columns import Column, TextColumn
from .data_frames import columns_from
from .from_packed import index_of_packed
from .view import IndexView

_CHUNK_PATHS = 1 << 10
_UNTIDY = re.compile(rb"/\.{0,2}/")
URL = re.compile(URL_START.encode())


def from_paths(
    relpaths: Iterable[Root],
    root: Root,
    storage_options: Optional[Mapping[str, Any]],
    columns: Any = None,
) -> IndexView:
    if isinstance(relpaths, (str, bytes, os.PathLike)):
        raise TypeError("relpaths is one path; pass a list, or read a file with from_manifest()")
    if hasattr(relpaths, "iloc") and getattr(relpaths, "ndim", 1) == 2:
        frame: Any = relpaths  # iterating over it would give the names of its columns
        if "path" not in frame:
            raise TypeError(
                "relpaths is a DataFrame with no column named 'path';"
                " pass from_paths(frame[name], root, columns=frame)"
            )
        relpaths, columns = frame["path"], frame if columns is None else columns
    storage = storage_for(root, storage_options)
    given = as_list(relpaths)
    checked = {} if columns is None else columns_from(columns, given)
    return index_of_packed(storage, [_checked(storage, given)], checked, *stat_columns(checked))


def as_list(paths: Any) -> List[Any]:
    if isinstance(paths, list):
        return paths
    return paths.tolist() if getattr(paths, "ndim", 0) == 1 else list(paths)


def pack_texts(paths: List[Any]) -> Optional[bytes]:
    """Pack strings in bulk. Return None if any path needs a closer look."""
    # A join visits each string three times, so a chunk must be small enough to stay in the cache.
    chunks = (paths[at : at + _CHUNK_PATHS] for at in range(0, len(paths), _CHUNK_PATHS))
    try:
        packed = pack(encode_path("\0".join(chunk)) for chunk in chunks)
    except (TypeError, UnicodeEncodeError):
        return None
    return packed if packed.count(0) == len(paths) else None


def _checked(storage: Storage, given: List[Any]) -> bytes:
    """Return the paths relative to the root and packed, or raise for the first that is bad."""
    packed = pack_texts(given) or pack(map(_encoded, given, range(len(given))))
    tidy = packed.count(0) == len(given) and relative_if_tidy(storage, packed, len(given))
    if tidy:
        return tidy
    prefix, suffix = encode_path(storage.prefix), encode_path(storage.suffix)

    def relative(position: int, path: bytes) -> bytes:
        within = inside(path, prefix, suffix)
        if 0 in path:
            fault = "holds a NUL; no path does"
        elif within is None:
            fault = f"is outside the root {storage.root!r}; give a root that holds every path"
        elif is_directory(within):
            fault = "does not name a file"
        else:
            return within
        raise ValueError(f"relpaths[{position}]: {shown(path)} {fault}")

    return pack(relative(at, _encoded(path, at)) for at, path in enumerate(given))


def stat_columns(columns: Mapping[str, Column]) -> Tuple[Any, Any]:
    """Return the columns that hold sizes and mtimes, as ``pfsd list`` names them, or None."""
    whole = {
        name.lower().replace(" ", "_"): column
        for name, column in reversed(list(columns.items()))
        if not isinstance(column, TextColumn) and column.dtype.kind == "i"
    }
    sizes = whole.get("size")
    return None if sizes is None or (sizes < 0).any() else sizes, whole.get("mtime_ns")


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
    """Say whether a result of ``inside`` ends in a slash, or is the root."""
    return relative[-1:] in (b"", b"/")


def relative_if_tidy(storage: Storage, packed: bytes, count: int) -> Optional[bytes]:
    """Return the relative paths if they need no tidying, once a lead that all have is removed.

    That holds for nearly every list, and takes no loop in Python.
    """
    if storage.suffix:
        return None
    marked = b"\0" + packed
    for lead in (b"\0" + encode_path(storage.prefix), b"\0./"):
        if marked.startswith(lead) and marked.count(lead) == count:
            marked = marked.replace(lead, b"\0")
            packed = marked[1:]
            break
    return packed if _is_tidy(marked) else None


def _is_tidy(packed: bytes) -> bool:
    slashed = packed.replace(b"\0", b"/")
    return not _UNTIDY.search(slashed)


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
