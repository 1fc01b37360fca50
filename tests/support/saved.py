"""Indexes to save, and a way to compare all that they hold."""

import errno
import functools
import struct
import zlib

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap, wrap
from parallel_fs_dataset.backends import storage_for
from parallel_fs_dataset.index.columns import TextColumn
from parallel_fs_dataset.index.from_packed import index_of_packed
from parallel_fs_dataset.packed import pack


def varied_index():
    """An index that fills every section that ``save`` writes."""
    import numpy as np

    paths = [b"d%d/e/%d.jpg" % (number % 19, number) for number in range(36)]
    paths += [b"top", b"\xff/\n", "caf\xe9".encode(), b"top"]
    numbers = np.arange(len(paths), dtype=np.int64)
    columns = {
        "label": numbers,
        "weight": numbers / 4,
        "even": numbers % 2 == 0,
        "caption": TextColumn.of("\xe9\0\udcff"[: number % 4] for number in numbers),
    }
    sizes = np.array([len(path) for path in paths], dtype=np.int64)
    index = index_of_packed(storage_for("/data"), [pack(paths)], columns, sizes, -sizes)
    locked = PermissionError(errno.EACCES, "Permission denied", "/data/locked")
    return wrap(index.replace(errors=(locked,)))


@functools.lru_cache(maxsize=None)
def large_index(letter="a"):
    """Large enough to be held in shared memory."""
    paths = (f"{number // 1000:02d}/{letter}{number:015d}.jpg" for number in range(60_000))
    return pfs.FileIndex.from_paths(paths, "/data")


def resealed(data, version=1):
    """Give altered bytes the magic, the size and the checksum of a whole index file."""
    body = b"\x89PFSIDX\n" + struct.pack("<I4sQ", version, data[12:16], max(len(data), 36))
    body += data[24:-12]
    return body + struct.pack("<I", zlib.crc32(body)) + body[:8]


def everything_in(index):
    numbers = {"sizes": index.sizes, "mtimes": index.mtimes}
    return {
        "paths": list(index),
        "root": index.root,
        "fingerprint": index.fingerprint,
        "numbers": {name: None if n is None else n.tolist() for name, n in numbers.items()},
        "columns": [(name, type(c), repr(c.tolist())) for name, c in index.columns.items()],
        "errors": [(type(e), e.errno, e.strerror, e.filename) for e in index.errors],
        "stats": index.stats._replace(directories_read=0, seconds=0),
        "left out": unwrap(index).left_out._replace(example=b""),
    }


def assert_same(index, expected):
    found, wanted = everything_in(index), everything_in(expected)
    for name in wanted:
        assert found[name] == wanted[name], f"{name}: {found[name]} != {wanted[name]}"
