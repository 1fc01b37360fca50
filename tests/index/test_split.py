import os
import pathlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import parallel_fs_dataset as pfs
from tests.support.trees import write_tree

FILES = [f"patient{number // 10}/{number % 10}.png" for number in range(2000)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return pfs.list_files(write_tree(tmp_path_factory.mktemp("split"), FILES), walkers=0)


def names(parts):
    return [part.relpaths() for part in parts]


# Each is the start of what `printf 'SEED:KEY' | sha256sum` prints.
@pytest.mark.parametrize(
    "seed, key, digest",
    [
        (0, b"", 0xBA768B331FD86CEC),
        (0, b"cat/1.jpg", 0xB0FBA5EA8D25B983),
        (1, b"cat/1.jpg", 0x071F2A8FEEC025B4),
        (-3, b"caf\xc3\xa9/\xff", 0x4652BA989ED49152),
        (2**70, b"a\0b", 0xFA1A03AA769FC9CA),
    ],
)
def test_split_hash_never_changes(seed, key, digest):
    index, point = pfs.FileIndex.from_paths(["a"], "/"), (digest >> 11) / 2**53

    sides = index.split([point - 1e-12, 2e-12, 1 - point - 1e-12], seed, key=lambda _: key)

    assert [len(side) for side in sides] == [0, 1, 0]


def test_sides_never_change(tree):
    index = pfs.list_files(tree([f"{number}.jpg" for number in range(10)]), walkers=0)

    parts = index.split([0.5, 0.25, 0.25], seed=7)

    assert ["".join(name[0] for name in part) for part in names(parts)] == ["0145789", "236", ""]


def test_each_file_is_on_one_side_and_sizes_follow_the_fractions(whole):
    parts = whole.split([0.7, 0.2, 0.1])

    assert sorted(path for part in parts for path in part) == sorted(whole)
    assert [len(part) for part in parts] == pytest.approx([1400, 400, 200], abs=60)


def test_seeds_give_unrelated_splits(whole):
    first, second = (set(whole.split([0.5, 0.5], seed)[0]) for seed in (0, np.int64(1)))

    assert len(first & second) == pytest.approx(500, abs=60)


def test_file_keeps_its_side_in_a_smaller_tree_elsewhere(whole, tree):
    few = pfs.list_files(tree(FILES[::40]), walkers=0)

    for small, large in zip(names(few.split([0.8, 0.2])), names(whole.split([0.8, 0.2]))):
        assert set(small) == set(large) & set(FILES[::40])


@given(st.one_of(st.slices(2000), st.lists(st.integers(0, 1999)), st.lists(st.integers(0, 30))))
def test_sub_index_keeps_its_order_its_repeats_and_each_files_side(whole, key):
    chosen = whole[key]
    sides = [set(side) for side in names(whole.split([0.6, 0.4]))]

    expected = [[path for path in chosen.relpaths() if path in side] for side in sides]
    assert names(chosen.split([0.6, 0.4])) == expected


def test_key_keeps_a_group_together(whole):
    train, test = names(whole.split([0.8, 0.2], key=os.path.dirname))

    assert set(map(os.path.dirname, train)).isdisjoint(map(os.path.dirname, test))
    assert len(test) == pytest.approx(400, abs=150)


def test_key_sees_only_the_files_of_the_sub_index(whole):
    seen = []

    whole[[9, 2, 9]].split([1], key=lambda relpath: seen.append(relpath) or relpath)

    assert seen == ["patient0/2.png", "patient0/9.png"]


@pytest.mark.parametrize(
    "key, text",
    [
        (None, str),
        (os.fsencode, str),
        (pathlib.Path, str),
        (lambda path: np.int32(path[-5]), lambda path: path[-5]),
        (lambda path: (path, 1), lambda path: path + "\x001"),
    ],
)
def test_each_type_of_key_has_a_fixed_spelling(whole, key, text):
    assert whole.split([0.5, 0.5], key=key) == whole.split([0.5, 0.5], key=text)


@pytest.mark.parametrize("value", [None, 0.5, {"a"}, object()])
def test_key_with_no_stable_spelling_is_refused(whole, value):
    with pytest.raises(TypeError, match=r"for 'patient0/0\.png'; it must give a string"):
        whole.split([0.5, 0.5], key=lambda relpath: value)


def test_zero_fraction_gets_nothing(whole):
    assert [len(part) for part in whole.split([0, 1, 0])] == [0, 2000, 0]


@pytest.mark.parametrize("fractions", [[0.1] * 10, np.float32([0.7, 0.2, 0.1]), [1 / 300] * 300])
def test_rounding_in_the_fractions_loses_no_file(whole, fractions):
    assert sum(map(len, whole.split(fractions))) == 2000


@pytest.mark.parametrize(
    "fractions, error, message",
    [
        ([0.8, 0.1], ValueError, r"add up to 0\.9"),
        ([0.8, 0.3], ValueError, r"add up to 1\.1"),
        ([80, 20], ValueError, "from 0 to 1"),
        ([0.5, 0.7, -0.2], ValueError, "from 0 to 1"),
        ([float("nan"), 1], ValueError, "from 0 to 1"),
        ([], ValueError, "from 0 to 1"),
        (0.8, TypeError, "list of numbers"),
        (["0.5", "0.5"], TypeError, "list of numbers"),
        ({0.8, 0.2}, TypeError, "list of numbers"),
        ({"train": 0.8, "val": 0.2}, TypeError, "list of numbers"),
    ],
)
def test_bad_fractions_are_refused(whole, fractions, error, message):
    with pytest.raises(error, match=message):
        whole.split(fractions)


@pytest.mark.parametrize("name, value", [("seed", None), ("seed", 1.5), ("key", "folder")])
def test_bad_seed_or_key_is_refused(whole, name, value):
    with pytest.raises(TypeError, match=f"{name} must be"):
        whole.split([0.5, 0.5], **{name: value})
