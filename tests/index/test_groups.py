"""``index.group()``: which files belong together, and what can be done with the groups."""

import os
import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parallel_fs_dataset as pfs


def index_of(paths, **options):
    return pfs.FileIndex.from_paths(paths, "/data", **options)


def contents(groups):
    return list(zip(groups.keys(), (group.relpaths() for group in groups)))


def natural(path):
    return [
        [
            (b"0", int(run)) if run.isdigit() else (run.encode(), 0)
            for run in re.findall(r"\d+|.", part)
        ]
        for part in path.split("/")
    ]


PAIRS = [f"{number % 3}/{number}.{kind}" for number in range(40) for kind in ("jpg", "txt")]

names = st.text("ab019.-", min_size=1, max_size=4).filter(lambda name: name.strip("."))
paths = st.lists(names, min_size=1, max_size=3).map("/".join)


@pytest.mark.parametrize(
    "by, key_of, order",
    [
        ("stem", lambda path: re.match(r"(.*/)?.[^./]*", path).group(), lambda path: 0),
        ("folder", os.path.dirname, natural),
        (len, len, natural),
    ],
    ids=["stem", "folder", "function"],
)
@settings(max_examples=25)
@given(listed=st.lists(paths, max_size=30))
def test_groups_come_in_the_order_of_their_first_files(listed, by, key_of, order):
    expected = {}
    for path in listed:
        expected.setdefault(key_of(path), []).append(path)

    groups = index_of(listed).group(by)

    assert contents(groups) == [(key, sorted(own, key=order)) for key, own in expected.items()]


def test_stem_ends_at_the_first_dot_though_other_names_sort_between():
    groups = index_of(["v1.0/a", "v1.0/a-1.jpg", "v1.0/a.jpg", "v1.0/a.seg.png"]).group()

    assert contents(groups) == [
        ("v1.0/a", ["v1.0/a", "v1.0/a.jpg", "v1.0/a.seg.png"]),
        ("v1.0/a-1", ["v1.0/a-1.jpg"]),
    ]


def test_keys_are_the_functions_own_values():
    values = {"1": ("a", "b"), "2": 7, "3": ("a\1\1b",), "4": os.fsdecode(b"\xff"), "5": 7}

    groups = index_of(list(values)).group(values.get)

    assert groups.keys() == [("a", "b"), 7, ("a\1\1b",), os.fsdecode(b"\xff")]


def test_keys_of_many_groups_follow_a_selection():
    groups = index_of([str(number) for number in range(10_000)]).group(int)

    assert groups[[9999, 0, 5000, 0]].keys() == [9999, 0, 5000, 0]


@pytest.mark.parametrize("by", ["stem", lambda path: path[:-4]], ids=["stem", "function"])
@pytest.mark.parametrize(
    "key", [slice(3, 30, 4), slice(None, None, -1), slice(0), [7, -1, 7], np.arange(40) % 3 == 0]
)
def test_groups_are_selected_as_files_are(by, key):
    groups = index_of(PAIRS).group(by)
    expected = [contents(groups)[at] for at in np.arange(40)[key]]

    chosen = pickle.loads(pickle.dumps(groups[key]))

    assert isinstance(chosen, pfs.FileGroups)
    assert (len(chosen), contents(chosen), contents(chosen[1:])) == (
        len(expected),
        expected,
        expected[1:],
    )


def test_group_is_an_index_with_its_sizes_and_columns():
    index = index_of(["b/f10", "a/1", "b/f9"], columns={"size": [10, 1, 9], "n": ["x", "y", "z"]})

    clip = index.group("folder")[-2]

    assert (list(clip), clip.sizes.tolist()) == (["/data/b/f9", "/data/b/f10"], [9, 10])
    assert clip.columns["n"] == ["z", "x"]


def test_fingerprint_covers_the_files_and_the_borders_but_not_the_root():
    index = index_of(["a/1.jpg", "a/1.txt", "a/2.jpg"])
    moved = pfs.FileIndex.from_paths(index.relpaths(), "/elsewhere")
    different = [
        index,
        index.group(),
        index.group("folder"),
        index.group()[::-1],
        index[1:].group(),
    ]

    assert len({each.fingerprint for each in different}) == 5
    assert moved.group().fingerprint == index.group(lambda path: path[:3]).fingerprint
    assert index.group() == index.group() != moved.group()
    assert repr(index.group()) == "<FileGroups: 2 groups of 3 files in '/data'>"


def test_split_hashes_the_key_so_a_group_keeps_its_side():
    groups = index_of(PAIRS).group()
    stems = index_of(groups.keys())

    sides, fewer = groups.split([0.5, 0.5], seed=3), groups[:20].split([0.5, 0.5], seed=3)

    assert [side.keys() for side in sides] == [s.relpaths() for s in stems.split([0.5, 0.5], 3)]
    assert set() < set(fewer[0].keys()) < set(sides[0].keys())


def test_split_takes_a_key_and_stratifies():
    groups = index_of(PAIRS).group()

    together = groups.split([0.5, 0.5], key=os.path.dirname)
    by_folder = groups.split([0.5, 0.5], stratify="folder")
    by_value = groups.split([0.75, 0.25], stratify=[0] * 36 + [1] * 4)

    assert sorted(folder for side in together for folder in {k[0] for k in side.keys()}) == [*"012"]  # noqa: SIM118
    assert sorted(key[0] for key in by_folder[0].keys()) == sorted("012" * 7)  # noqa: SIM118
    assert (len(by_value[1]), len({*by_value[1].keys()} & {*groups[36:].keys()})) == (10, 1)


def test_groups_cost_at_most_16_bytes_a_file():
    index = index_of([f"{number % 7}/image-{number}.jpg" for number in range(5000)])
    alone = len(pickle.dumps(index))

    for by in ["stem", "folder", str]:
        assert len(pickle.dumps(index.group(by))) - alone <= 16 * len(index)


def test_bad_arguments_are_refused():
    index = index_of(["a", "b"])

    with pytest.raises(ValueError, match="'stem', 'folder' or a function"):
        index.group("name")
    with pytest.raises(TypeError, match="gave None for 'a'"):
        index.group(lambda path: None)
    with pytest.raises(IndexError, match="outside 2 groups"):
        index.group()[2]
    with pytest.raises(TypeError, match="bool"):
        index.group()[True]


@pytest.mark.parametrize(
    "use",
    [
        lambda index, key: index.group(key),
        lambda index, key: index.split([1], key=key),
        lambda index, key: index.split([1], stratify=key),
        lambda index, key: pfs.align(index, index, key=key),
    ],
)
def test_stop_iteration_from_a_key_function_cuts_nothing_short(use):
    with pytest.raises(RuntimeError, match="StopIteration"):
        use(index_of(["a1", "b"]), lambda path: next(filter(str.isdigit, path)))
