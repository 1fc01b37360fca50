import os
import pathlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import parallel_fs_dataset as pfs
from tests.support.trees import write_tree

ODD = ["z", "a/1", "a/b/1", "a-b/1", "a.b/1", "a0/1", "a/b/c/", os.fsdecode(b"a/\xff"), "a/x\ny"]
MANY = [f"many/{number // 50}/{number}.jpg" for number in range(600)]
ABSENT = ["", "a", "a/", "a/b/c", "a/b/c/1", "a/0", "a/2", "0/1", "zz/1", "/z", "a\0b/1", "z\0"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return pfs.list_files(write_tree(tmp_path_factory.mktemp("lookup"), ODD + MANY), walkers=0)


def first_positions(index, wanted):
    relpaths = index.relpaths()
    return [relpaths.index(path) if path in relpaths else -1 for path in wanted]


def test_every_file_is_found_at_its_position(whole):
    found = whole.find(whole.relpaths())

    assert (found.dtype, found.tolist()) == (np.int64, list(range(len(whole))))


def test_one_path_at_a_time_gives_the_same_answers(whole):
    wanted = whole.relpaths() + ABSENT

    assert [whole.find([path])[0] for path in wanted] == first_positions(whole, wanted)


def test_absent_paths_are_minus_one(whole):
    assert whole.find(ABSENT).tolist() == [-1] * len(ABSENT)


@given(
    key=st.one_of(st.slices(608), st.lists(st.integers(0, 607)), st.lists(st.integers(0, 12))),
    wanted=st.lists(st.sampled_from(ODD + MANY[:9] + ABSENT), max_size=12),
)
def test_sub_index_in_any_order_gives_the_first_of_its_own_positions(whole, key, wanted):
    part = whole[key]

    assert part.find(wanted).tolist() == first_positions(part, wanted)


def test_paths_may_be_of_any_path_type_and_come_from_any_iterable(whole):
    expected = first_positions(whole, ["a/1", "z", "a0/1"])

    assert whole.find(iter([b"a/1", pathlib.Path("z"), np.str_("a0/1")])).tolist() == expected
    assert whole.find(np.array(["a/1", "z", "a0/1"])).tolist() == expected


def test_nothing_asked_and_nothing_held(whole, tree):
    assert (whole.find([]).dtype, whole.find([]).size) == (np.int64, 0)
    assert pfs.list_files(tree([]), walkers=0).find(["a"]).tolist() == [-1]


def test_lone_path_is_not_read_letter_by_letter(whole):
    with pytest.raises(TypeError, match=r"pass \['a/1'\]"):
        whole.find("a/1")


def test_what_is_no_path_is_named(whole):
    with pytest.raises(TypeError, match="nan is not one"):
        whole.find(["a/1", float("nan")])
