"""``split(stratify=)``, and the warning about a seed that is used twice."""

import collections
import hashlib
import os
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parallel_fs_dataset as pfs

pytestmark = pytest.mark.filterwarnings("error")


def index_of(paths):
    return pfs.FileIndex.from_paths(paths, "/data")


def classes_of(sizes):
    return index_of([f"{name}/x/{n}" for name, size in enumerate(sizes) for n in range(size)])


def counts(side):
    return collections.Counter(int(path.split("/")[0]) for path in side.relpaths())


@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(0, 40), max_size=5),
    fractions=st.sampled_from([[0.8, 0.2], [0.5, 0.5], [0.7, 0.15, 0.15], [0, 1], [0.5, 0, 0.5]]),
)
def test_each_border_of_each_class_is_at_the_nearest_file(sizes, fractions):
    index = classes_of(sizes)

    sides = index.split(fractions, stratify="folder")

    for name, size in enumerate(sizes):
        borders = np.cumsum([counts(side)[name] for side in sides])
        assert np.abs(borders - size * np.cumsum(fractions)).max() <= 0.5 + 1e-9
    assert sorted(path for side in sides for path in side) == sorted(index)
    assert all((np.diff(index.find(side.relpaths())) > 0).all() for side in sides)


def test_files_with_the_lowest_hashes_come_first_whatever_the_order_and_the_other_classes():
    index = classes_of([10, 7])
    by_hash = sorted(
        index[:10].relpaths(), key=lambda p: hashlib.sha256(b"5:" + p.encode()).digest()
    )

    for variant in [index, index[::-1], index[:10]]:
        first = variant.split([0.3, 0.7], seed=5, stratify="folder")[0]
        assert {path for path in first.relpaths() if path[0] == "0"} == set(by_hash[:3])


@pytest.mark.parametrize(
    "labels",
    [
        ["a"] * 8 + ["b"] * 4,
        np.array(["b"] * 8 + ["a"] * 4),
        np.arange(12) >= 8,
        [0.5] * 8 + [float("nan")] * 4,
        [(1, "a")] * 8 + [None] * 4,
        lambda path: path[0],
    ],
    ids=["list", "array", "mask", "floats", "objects", "function"],
)
def test_any_value_for_each_file_is_a_class(labels):
    index = classes_of([8, 4])

    sides = index.split([0.75, 0.25], stratify=labels)

    assert sides == index.split([0.75, 0.25], stratify="folder")
    assert counts(sides[1]) == {0: 2, 1: 1}


def test_parents_of_one_name_are_one_class_and_the_root_is_another():
    index = index_of(["a/cat/1", "b/cat/1", "a/dog/1", "b/dog/1", "1", "2"])

    for side in index.split([0.5, 0.5], stratify="parent"):
        assert sorted(path[2:5] for path in side.relpaths()) == ["", "cat", "dog"]


def test_repeats_and_files_of_one_key_stay_together():
    index = index_of([f"{c}/{v}/{n}" for c in (0, 1) for v in range(4 + 4 * c) for n in (1, 2, 2)])

    by_video = index.split([0.75, 0.25], key=os.path.dirname, stratify="folder")
    by_file = index.split([0.5, 0.5], stratify="folder")

    assert not {*map(os.path.dirname, by_video[0])} & {*map(os.path.dirname, by_video[1])}
    assert counts(by_video[1]) == {0: 3, 1: 6}
    assert not set(by_file[0]) & set(by_file[1])


def test_key_in_two_classes_stays_whole_with_a_warning():
    with pytest.warns(UserWarning, match=r"4 key\(s\).*'1/x/0'.*more than one class"):
        sides = classes_of([4, 4]).split([0.5, 0.5], key=os.path.basename, stratify="folder")

    assert [counts(side) for side in sides] == [{0: 2, 1: 2}] * 2
    assert not {*map(os.path.basename, sides[0])} & {*map(os.path.basename, sides[1])}


@pytest.mark.parametrize(
    "stratify, error, message",
    [
        ("label", ValueError, r"index\.columns"),
        ([1, 2], ValueError, "2 values for 3 files"),
        (True, TypeError, "not bool"),
        ({"0/x/0": 1}, TypeError, "not dict"),
        (np.eye(3), TypeError, "one value"),
    ],
)
def test_bad_classes_are_refused(stratify, error, message):
    with pytest.raises(error, match=message):
        classes_of([3]).split([0.5, 0.5], stratify=stratify)


@pytest.mark.parametrize("key", [None, os.path.basename])
@pytest.mark.parametrize("side", [0, 1])
def test_seed_that_made_an_index_is_named_when_it_splits_it_again(side, key):
    rest = classes_of([30]).split([0.6, 0.4], seed=7, key=key)[side][1:]

    with pytest.warns(UserWarning, match="seed=7"):
        again = rest.split([0.5, 0.5], seed=7, key=key)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert again == index_of(rest.relpaths()).split([0.5, 0.5], seed=7, key=key)


@pytest.mark.once
def test_seed_that_made_a_stratified_side_is_named_when_a_plain_split_uses_it():
    # The classes of one file spread the side's hashes, so their range gives nothing away.
    rest = classes_of([100, *[1] * 200]).split([0.6, 0.4], seed=7, stratify="folder")[0]

    with pytest.warns(UserWarning, match="seed=7"):
        rest.split([0.5, 0.5], seed=7)
    assert sum(map(len, rest.split([0.5, 0.5], seed=7, key=os.path.basename))) == len(rest)


def test_reused_seed_is_noticed_in_groups_and_in_a_large_side_that_was_saved(tmp_path):
    index = classes_of([400])
    index.split([0.8, 0.2])[1].save(tmp_path / "rest.idx")

    for rest in [pfs.FileIndex.load(tmp_path / "rest.idx"), index.group().split([0.99, 0.01])[0]]:
        with pytest.warns(UserWarning, match="seed=0"):
            rest.split([0.5, 0.5])


def test_sound_second_splits_are_quiet():
    index = classes_of([200])
    train, rest = index.split([0.5, 0.5])

    splits = [
        rest.split([0.5, 0.5], seed=1),
        rest.split([0.5, 0.5], key=os.path.basename),
        rest.split([0.5, 0.5], stratify="folder"),
        (train + rest).split([0.5, 0.5]),
        index.split([1.0])[0].split([0.5, 0.5]),
    ]

    assert all(len(side) > 20 for sides in splits for side in sides)
    assert sum(map(len, index.split([0.5, 0.5], key=os.path.dirname))) == 200
