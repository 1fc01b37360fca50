"""Fetch a manifest's bytes from a file, a pipe or a URL, and unpack them within the limits."""

import gzip
import io
import os
import stat
import zlib
from typing import Any, BinaryIO, Callable, Iterator, List, Mapping, NamedTuple, Optional

from ..backends import Root, storage_for
from ..index.from_paths import URL, cut_chain
from ..packed import encode_path
from . import limits
from .sheet import Manifest

PARQUET = b"PAR1"
_GZIP = b"\x1f\x8b\x08"
_CHUNK = 1 << 20
_TOO_LARGE = f"larger than the limit of {limits.TOTAL_BYTES >> 30} GiB; split it"


class File(NamedTuple):
    name: str  # without secrets
    open: Callable[[], BinaryIO]
    folders: List[str]  # where its relative paths may start, likeliest first
    size: int = 0  # if known


def locate(path: str, root: Optional[Root], options: Optional[Mapping[str, Any]]) -> File:
    if not URL.match(encode_path(path)):
        local = os.fsdecode(encode_path(os.path.expanduser(path)))
        status = os.stat(local)
        folders = [os.curdir]
        if stat.S_ISREG(status.st_mode) and not path.startswith(("/dev/std", "/dev/fd/")):
            folders.insert(0, os.path.dirname(path) or os.curdir)
        return File(path, lambda: open(local, "rb"), folders, status.st_size)
    link, rest = cut_chain(encode_path(path))
    parent, slash, name = link.rpartition(b"/")
    folder = os.fsdecode(parent + slash + rest)
    scheme, is_url, _ = os.fsdecode(root or "").partition("://")
    for_other_storage = is_url and not path.startswith(scheme + "://")
    storage = storage_for(folder, None if for_other_storage else options)
    return File(storage.path(name), lambda: storage.reader.open(name), [folder])


def contents(manifest: Manifest, file: File) -> bytes:
    if file.size > limits.TOTAL_BYTES:
        raise manifest.error(_TOO_LARGE)
    with file.open() as stream:
        data = _gathered(manifest, _chunks(stream))
    if not data.startswith(_GZIP):
        return data
    try:
        # Measuring first costs a second pass, and refuses a bomb without ever holding it.
        size, most = 0, limits.most_unpacked(len(data))
        for chunk in _unzipped(data):
            size += len(chunk)
            if size > limits.TOTAL_BYTES:
                raise manifest.error("unpacked, it is " + _TOO_LARGE)
            if size > most:
                raise manifest.error(
                    f"it unpacks to more than the limit of {limits.EXPANSION} times its size;"
                    " if you trust it, gunzip it first"
                )
        return _gathered(manifest, _unzipped(data))
    except (OSError, EOFError, zlib.error) as error:
        raise manifest.error(f"the gzip data is damaged ({error}); copy it again") from None


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(_CHUNK), b"")


def _unzipped(data: bytes) -> Iterator[bytes]:
    return _chunks(gzip.GzipFile(fileobj=io.BytesIO(data)))


def _gathered(manifest: Manifest, chunks: Iterator[bytes]) -> bytes:
    data, checked = bytearray(), 0
    for chunk in chunks:
        data += chunk
        if len(data) > limits.TOTAL_BYTES:
            raise manifest.error(_TOO_LARGE)
        if not data.startswith((_GZIP, PARQUET)):
            if chunk.count(0) == _CHUNK:
                raise manifest.error("it holds a long run of NULs, so it is damaged or is no list")
            checked = _check_lines(manifest, data, checked)
    return bytes(data)


def _check_lines(manifest: Manifest, data: bytearray, start: int) -> int:
    """Check the lengths of the lines from ``start``, and return where to go on from."""
    while len(data) - start > limits.LINE_BYTES:
        end = max(data.rfind(mark, start, start + limits.LINE_BYTES + 1) for mark in b"\n\r\0")
        if end < 0:
            raise manifest.error(
                f"longer than the limit of {limits.LINE_BYTES >> 20} MiB; give each file a line",
                data.count(b"\n", 0, start) + 1,
            )
        start = end + 1
    return start
