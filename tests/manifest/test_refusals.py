"""Damaged files, other kinds of file, and the limits."""

import bz2
import gzip
import json
import os

import pytest

import parallel_fs_dataset as pfs

ZIPPED = gzip.compress(b"a.jpg\n" * 100)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"path,x\na.jpg,1\n,2\n", "line 3: the path is missing"),
        (b"path,x\na.jpg,1\nb.jpg,1\nc,d.jpg,2\n", "line 4: 3 cells where the table has 2"),
        (b'path,x\na.jpg,"1\nb.jpg,2\n', "line 2: not valid CSV"),
        (b"path,x\na.jpg,1\nMade on Monday\n", "line 3: 'Made on Monday' is no row"),
        (b'{"path": "a"}\n{"path": "b', "line 2: not valid JSON"),
        (b'{"path": "a"}\n{"x": 1}\n', "line 2: the path is missing"),
        (b'{"path": "a"}\n{"path": 7}\n', "line 2: 7 is not a path"),
        (b'{"path": "a\\u0000"}\n', "line 1: .* is not a path"),
        (b'{"path": "\\ud800"}\n', "line 1: .* is not a path"),
        (b'[\n{"path": "a"},\n', "not closed"),
        (b'{"path": ' + b"[" * 200000, "line 1: not valid JSON"),
        (b"a.jpg\nb\0.jpg\nc.jpg\n", "line 2: it holds a NUL"),
        (b"a.jpg\nb.jpg\n\0\0\0", "entry 2: the path is missing"),
        ("a.jpg\nb.jpg\n".encode("utf-16")[:-1], "not valid UTF-16"),
        (ZIPPED[:-9], "gzip data is damaged"),
        (ZIPPED[:-8] + bytes(8), "gzip data is damaged"),
        (gzip.compress(ZIPPED), "compressed twice"),
        (bz2.compress(b"a.jpg\n"), "not with gzip"),
        (b"\x89PFSIDX\n\1\0\0\0", "FileIndex.load"),
        (b"./a.jpg\nfind: './b': Permission denied\n", "line 2: .* an error from find"),
        (b"path,x\na.jpg," + b"x" * 131073, "line 2: a cell is longer than the limit of 131,072"),
        (b"PK\x03\x04\x14\0", "save the list as CSV"),
        (b"<!DOCTYPE html>\n<p>Not found</p>\n", "download"),
        (b'<?xml version="1.0"?>\n<annotation/>\n', "XML; save the list as CSV"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_file_the_line_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=r"list\.txt: .*" + message):
        read(content, "/data")


@pytest.mark.parametrize("save", [bytes, gzip.compress])
def test_the_limit_on_a_line(read, save):
    longest = b"a.jpg\n" + b"x" * (1 << 20)

    assert len(read(save(longest + b"\n"), "/data")) == 2
    with pytest.raises(ValueError, match="line 2: longer than the limit of 1 MiB"):
        read(save(longest + b"x\n"), "/data")


def test_the_limit_on_size(tmp_path):
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", (4 << 30) + 1)

    with pytest.raises(ValueError, match="larger than the limit of 4 GiB"):
        pfs.FileIndex.from_manifest(tmp_path / "huge")


def test_an_endless_file_is_refused():
    with pytest.raises(ValueError, match="run of NULs"):
        pfs.FileIndex.from_manifest("/dev/zero")


def test_a_gzip_bomb_is_refused(read):
    bomb = gzip.compress(b"a\n" * (1 << 19)) * 100

    with pytest.raises(ValueError, match="limit of 250 times its size"):
        read(bomb, "/data")


def test_the_limits_on_columns_and_cells(read):
    sparse = "\n".join(json.dumps({"path": "a", str(n): 1}) for n in range(3000))

    with pytest.raises(ValueError, match="limit of 16,384 columns"):
        read("path" + ",x" * 20000 + "\n", "/data", "list.csv")
    with pytest.raises(ValueError, match="limit of 4,194,304 cells"):
        read(sparse, "/data")


@pytest.mark.needs("pyarrow")
def test_a_parquet_bomb_and_a_cut_file_are_refused(read, tmp_path):
    import pyarrow
    from pyarrow import parquet

    paths = pyarrow.DictionaryArray.from_arrays(
        pyarrow.array([0] * 100000, "int32"), ["x" * 100000]
    )
    parquet.write_table(pyarrow.table({"path": paths}), str(tmp_path / "bomb"))
    bomb = (tmp_path / "bomb").read_bytes()

    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        read(bomb, "/data")
    with pytest.raises(ValueError, match="not readable as Parquet"):
        read(bomb[:-20], "/data", "list.parquet")
