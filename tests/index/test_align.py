import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import parallel_fs_dataset as pfs
from tests.support.trees import write_tree


@pytest.fixture
def index_of(tree):
    return lambda paths: pfs.list_files(tree(paths), hidden=True, walkers=0)


@pytest.fixture(scope="module")
def images_and_captions(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs")
    write_tree(root, [f"{n % 3}/{n}.{kind}" for n in range(60) for kind in ("jpg", "txt")])
    return [pfs.list_files(root, extensions=kind, walkers=0) for kind in ("jpg", "txt")]


def pairs(indexes):
    return list(zip(*(index.relpaths() for index in indexes)))


def test_files_pair_by_name_though_the_listings_sort_differently(index_of):
    images, captions = index_of(["a.jpg", "a.k.jpg"]), index_of(["a.txt", "a.k.txt"])

    assert captions.relpaths() == ["a.k.txt", "a.txt"]
    assert pairs(pfs.align(images, captions)) == [("a.jpg", "a.txt"), ("a.k.jpg", "a.k.txt")]


@pytest.mark.parametrize(
    "left, right, count",
    [
        ("a", "a.txt", 1),
        ("a.", "a.txt", 1),
        ("v1.0/a", "v1.0/a.txt", 1),
        (".a", ".a.txt", 1),
        ("d/.a", "d/.a.txt", 1),
        (os.fsdecode(b"\xff\n.jpg"), os.fsdecode(b"\xff\n.txt"), 1),
        ("v1.0/a", "v1.1/a", 0),
        (".a", ".b", 0),
        ("d/.a", "d/.b", 0),
        ("a.nii.gz", "a.txt", 0),
        ("A.jpg", "a.txt", 0),
        ("d/a.jpg", "e/a.txt", 0),
    ],
)
def test_only_the_last_extension_of_the_name_is_ignored(index_of, left, right, count):
    aligned = pfs.align(index_of([left]), index_of([right]), missing="drop")

    assert pairs(aligned) == [(left, right)] * count


def test_drop_keeps_what_every_index_has(index_of):
    indexes = [["1.jpg", "2.jpg", "3.jpg"], ["2.png", "3.png", "4.png"], ["1.txt", "3.txt"]]

    assert pairs(pfs.align(*map(index_of, indexes), missing="drop")) == [
        ("3.jpg", "3.png", "3.txt")
    ]


def test_unpaired_files_of_each_index_are_counted_and_named(index_of):
    images = index_of([f"{number}.jpg" for number in range(6)])
    captions = index_of(["0.txt", "x.txt"])

    with pytest.raises(ValueError) as caught:
        pfs.align(images, captions)

    assert str(caught.value) == (
        f"no partner for 5 file(s) of index 1, in {images.root!r} ('1.jpg', '2.jpg', '3.jpg', ...)"
        f" and 1 file(s) of index 2, in {captions.root!r} ('x.txt');"
        ' supply the partners, or pass missing="drop"'
    )


def test_roots_at_the_wrong_level_get_a_hint(index_of):
    with pytest.raises(ValueError, match="nothing pairs at all: give each index the root"):
        pfs.align(index_of(["images/1.jpg"]), index_of(["captions/1.txt"]))


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("direction", [1, -1])
def test_two_files_with_one_partner_are_named(index_of, missing, direction):
    indexes = [index_of(["0.jpg", "1.jpg", "1.png"]), index_of(["0.txt", "1.txt"])]

    with pytest.raises(ValueError, match=r"'1\.jpg' and '1\.png' in .* ambiguous"):
        pfs.align(*indexes[::direction], missing=missing)


def test_names_that_are_dropped_anyway_are_not_ambiguous(index_of):
    aligned = pfs.align(index_of(["0.jpg", "1.jpg", "1.png"]), index_of(["0.txt"]), missing="drop")

    assert pairs(aligned) == [("0.jpg", "0.txt")]


SELECTIONS = st.one_of(st.slices(60), st.lists(st.integers(0, 59), max_size=80))


@given(left=SELECTIONS, right=SELECTIONS)
def test_order_and_repeats_are_those_of_the_first_index(images_and_captions, left, right):
    images, captions = images_and_captions[0][left], images_and_captions[1][right]

    candidates = [(path, path[:-3] + "txt") for path in images.relpaths()]
    expected = [pair for pair in candidates if pair[1] in captions.relpaths()]
    assert pairs(pfs.align(images, captions, missing="drop")) == expected


def test_empty_indexes_align(index_of):
    assert [len(index) for index in pfs.align(index_of([]), index_of([]))] == [0, 0]


def test_bad_arguments_are_refused(index_of):
    index = index_of(["1.jpg"])

    with pytest.raises(ValueError, match="missing must be 'raise' or 'drop'"):
        pfs.align(index, index, missing="skip")
    with pytest.raises(TypeError, match="not a str; make each with list_files"):
        pfs.align(index, index.root)
    with pytest.raises(TypeError, match="two indexes or more"):
        pfs.align(index)
