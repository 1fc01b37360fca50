import os
import pathlib
import pickle
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.index import from_packed
from parallel_fs_dataset.packed import pack

from_paths = pfs.FileIndex.from_paths

component = st.sampled_from([b"a", b"a-", b"a.b", b"b", b"\xff", b"x\ny", b" ", b"...", b"\\"])
relpath = st.lists(component, min_size=1, max_size=4).map(b"/".join)


@given(st.lists(relpath, max_size=60))
def test_order_and_repeats_are_kept(relpaths):
    index = from_paths(relpaths, "/data")

    expected = [os.fsdecode(path) for path in relpaths]
    assert index.relpaths() == expected
    assert list(pickle.loads(pickle.dumps(index))) == ["/data/" + path for path in expected]


@given(st.lists(relpath, max_size=60))
def test_the_table_is_sorted_and_holds_each_file_and_directory_once(relpaths):
    table = unwrap(from_paths(relpaths, "/data")).table

    expected = sorted(set(relpaths), key=lambda p: (p.split(b"/")[:-1], p.split(b"/")[-1]))
    assert [table.path(row) for row in range(len(table))] == expected
    assert len(table.directories) == len({b""} | {os.path.dirname(path) for path in relpaths})


def test_it_equals_the_listing_of_the_same_files(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/1.jpg").write_bytes(b"meow")
    (tmp_path / "z.txt").write_bytes(b"")

    index = from_paths(iter(["z.txt", pathlib.Path("cat/1.jpg")]), tmp_path)

    assert index == pfs.list_files(tmp_path, walkers=0)
    assert index.read(1) == b"meow"


@pytest.mark.parametrize(
    "path", ["./a/b", "a//b", "a/./b", "a/c/../b", "/data/a/b", "/data//a/b", "//data/./a/b"]
)
def test_other_spellings_of_a_path_are_tidied(path):
    assert from_paths([path], "/data").relpaths() == ["a/b"]


@pytest.mark.parametrize(
    "path, cause",
    [
        ("../x", "outside the root"),
        ("a/../../x", "outside the root"),
        ("..", "outside the root"),
        ("/data2/x", "outside the root"),
        ("/data/../x", "outside the root"),
        ("s3://bucket/x", "outside the root"),
        ("", "does not name a file"),
        ("a/", "does not name a file"),
        ("/data", "does not name a file"),
        ("a\0b", "holds a NUL"),
        ("\ud800", "no file can be named"),
    ],
)
def test_a_bad_path_is_refused_with_its_position(path, cause):
    with pytest.raises(ValueError, match=r"relpaths\[1\].*" + cause):
        from_paths(["fine", path], "/data")


@pytest.mark.parametrize("relpaths", ["a.jpg", b"a.jpg", pathlib.Path("a.jpg"), [None], [7]])
def test_what_is_no_list_of_paths_is_a_type_error(relpaths):
    with pytest.raises(TypeError, match="relpaths"):
        from_paths(relpaths, "/data")


@settings(max_examples=20)
@given(relpaths=st.lists(relpath, max_size=200), run_bytes=st.sampled_from([1, 100, 400]))
def test_a_list_sorted_in_runs_gives_the_same_table(relpaths, run_bytes):
    relpaths = relpaths + [b"many/%d" % (number * 7 % 90) for number in range(120)]
    whole = unwrap(from_paths(relpaths, "/data", columns={"size": list(map(len, relpaths))}))
    pieces = [pack(relpaths[at : at + 9]) for at in range(0, len(relpaths) + 9, 9)]

    with mock.patch.object(from_packed, "RUN_BYTES", run_bytes):
        index = from_packed.index_of_packed(whole.storage, pieces, sizes=whole.columns["size"])

    assert (list(index.rows), index.table.sections) == (list(whole.rows), whole.table.sections)
