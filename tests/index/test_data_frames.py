"""Columns: selecting by them, giving them to ``from_paths``, and going to and from pandas."""

import os
import sys

import numpy as np
import pytest

import parallel_fs_dataset as pfs

from_paths = pfs.FileIndex.from_paths
SPLITS = ["train", "val", "", "trains", "tráin", "train", "brain"]


@pytest.fixture
def index():
    return from_paths([*"gfedcba"], "/data", columns={"split": SPLITS, "n": range(7)})


@pytest.mark.parametrize("value", ["train", "", "tráin", "test", np.str_("val")])
def test_text_column_compares_value_by_value(index, value):
    column = index.columns["split"]

    assert list(index[column == value].columns["split"]) == [s for s in SPLITS if s == value]
    assert list(index[column != value].columns["split"]) == [s for s in SPLITS if s != value]


def test_isin_takes_any_collection_of_strings(index):
    column = index.columns["split"]

    assert index[column.isin({"val", "brain", "test"})].relpaths() == ["f", "a"]
    assert (column == SPLITS, column != SPLITS, column != SPLITS[1:]) == (True, False, True)
    for wrong in ["val", [1]]:
        with pytest.raises(TypeError, match="list of strings"):
            column.isin(wrong)


@pytest.mark.parametrize("flag", [False, True, np.True_, np.array(False)])
def test_bool_is_never_a_position(index, flag):
    for use in [index.__getitem__, index.relpath, index.read, index.open]:
        with pytest.raises(TypeError, match="bool"):
            use(flag)
    with pytest.raises(TypeError, match="bool"):
        index.columns["split"][flag]


def test_columns_are_copied_into_the_types_that_can_be_saved(tmp_path):
    given = {
        "small": np.array([1, 2], np.uint8),
        "real": (0.5, None),
        "flag": [True, False],
        "text": ["007", None],
        "array": np.array(["a", "b"]),
    }
    index = from_paths(["b", "a"], "/data", columns=given)
    given["small"][0] = 9

    index.save(tmp_path / "saved")
    columns = pfs.FileIndex.load(tmp_path / "saved").columns

    assert [columns[name].dtype for name in ["small", "real", "flag"]] == ["i8", "f8", "?"]
    np.testing.assert_equal(
        [list(column) for column in columns.values()],
        [[1, 2], [0.5, np.nan], [True, False], ["007", ""], ["a", "b"]],
    )
    assert not index.columns["small"].flags.writeable


@pytest.mark.parametrize(
    "columns, error, message",
    [
        ({"x": [1]}, ValueError, "'x' has 1 values for 2"),
        ({"x": "ab"}, TypeError, "'x'"),
        ({"x": [1, "a"]}, TypeError, "'x'"),
        ({"x": [[1], [2]]}, TypeError, "'x'"),
        ({"x": np.zeros((2, 2))}, TypeError, "'x'"),
        ({"x": [1, 2**63]}, ValueError, "'x'.*64 bits"),
        ({"x": np.array([1, 2**63], np.uint64)}, ValueError, "'x'.*64 bits"),
        ({"x": [None, 2**53 + 1]}, ValueError, "'x'.*exact"),
        ([1, 2], TypeError, "dict or a DataFrame"),
    ],
)
def test_bad_column_is_named(columns, error, message):
    with pytest.raises(error, match=message):
        from_paths(["a", "b"], "/data", columns=columns)


@pytest.mark.needs("pandas")
def test_frame_goes_out_and_comes_back_filtered_and_sorted(tree):
    odd = os.fsdecode(b"b/\xff")
    listed = pfs.list_files(tree({"a/1": b"1", odd: b"22", "c": b"333"}), stat=True, walkers=0)

    frame = listed.to_pandas()
    assert list(frame) == ["path", "size", "mtime_ns"]
    frame["label"] = ["x", "y", None]
    frame["label"] = frame["label"].astype("category")
    frame["count"] = frame["size"].astype("Int64").where(frame["size"] != 2)
    frame = frame[frame["size"] > 1].sort_values("size")

    for back in [
        from_paths(frame["path"], listed.root, columns=frame),
        from_paths(frame, listed.root),
    ]:
        assert (back.relpaths(), back.sizes.tolist()) == ([odd, "c"], [2, 3])
        assert back.mtimes.tolist() == listed.mtimes[[2, 0]].tolist()
        assert back.columns["label"] == ["", "x"]
        np.testing.assert_equal(back.columns["count"], [np.nan, 3])
        assert list(back.to_pandas()) == ["path", "size", "mtime_ns", "label", "count"]
    with pytest.raises(TypeError, match="no column named 'path'"):
        from_paths(frame[["size"]], listed.root)


def test_pandas_is_asked_for_by_name(index, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)

    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        index.to_pandas()
