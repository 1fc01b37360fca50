"""``a + b``."""

import pytest

import parallel_fs_dataset as pfs
from tests.support.s3 import options_for
from tests.support.trees import Link

from_paths = pfs.FileIndex.from_paths


def test_parts_of_one_index_join_in_order_with_their_repeats():
    index = from_paths(["c", "a", "b"], "/data", columns={"name": [*"CAB"], "n": [3, 1, 2]})

    joined = index[1:] + index[[0, 1]] + index[:0]

    assert (joined.relpaths(), joined.columns["name"]) == ([*"abca"], [*"ABCA"])
    assert joined.columns["n"].tolist() == [1, 2, 3, 1]


def test_separate_listings_join_with_their_sizes_and_errors(tree, tmp_path):
    root = tree({"b/1.jpg": b"1", "a/2.png": b"22", "b/3.png": b"333", "x.png": Link("gone")})
    jpegs = pfs.list_files(root, extensions="jpg", stat=True, walkers=0)
    with pytest.warns(UserWarning, match="x.png"):
        every = pfs.list_files(root, stat=True, walkers=0, on_list_error="skip")

    (jpegs + every[::-1]).save(tmp_path / "joined.idx")
    joined = pfs.FileIndex.load(tmp_path / "joined.idx")

    assert joined.relpaths() == ["b/1.jpg", "b/3.png", "b/1.jpg", "a/2.png"]
    assert joined.sizes.tolist() == [len(joined.read(at)) for at in range(4)] == [1, 3, 1, 2]
    assert joined.find(["a/2.png", "b/1.jpg"]).tolist() == [3, 0]
    assert [error.filename for error in joined.errors] == [root + "/x.png"]
    assert (jpegs + from_paths(["a/2.png"], root)).sizes is None


def test_columns_that_cannot_be_joined_are_named():
    left = from_paths(["a"], "/data", columns={"both": [1], "left": [1], "mixed": ["x"]})
    right = from_paths(["b"], "/data", columns={"both": [0.5], "mixed": [1]})

    with pytest.warns(UserWarning, match="'left', 'mixed'"):
        joined = left + right

    assert {name: list(column) for name, column in joined.columns.items()} == {"both": [1, 0.5]}


def test_other_roots_and_other_things_are_refused():
    with pytest.raises(ValueError, match=r"'/one'.*'/two'.*Dataset\(\[a, b\]\)"):
        from_paths(["a"], "/one") + from_paths(["a"], "/two")
    with pytest.raises(TypeError, match="unsupported operand"):
        from_paths(["a"], "/one") + ["b"]  # noqa: RUF005


@pytest.mark.needs("s3fs")
@pytest.mark.once
def test_one_bucket_name_on_two_endpoints_is_refused():
    def at(port):
        options = options_for(f"http://127.0.0.1:{port}")
        return from_paths(["a"], "s3://bucket", storage_options=options)

    assert (at(1) + at(1)).relpaths() == ["a", "a"]
    with pytest.raises(ValueError, match=r"different storage_options.*Dataset\(\[a, b\]\)"):
        at(1) + at(2)
