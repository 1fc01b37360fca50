"""Class numbers from parent folders and from text labels."""

import unicodedata

import pytest

torch = pytest.importorskip("torch")

import numpy as np  # noqa: E402

import parallel_fs_dataset as pfs  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
LABELS = ["dog", "a/b", "dog", "Cat"]


def index_of(*paths, **columns):
    return pfs.FileIndex.from_paths(paths, "/data", columns=columns)


def labels_of(dataset):
    labels = [label for _, label in dataset]
    assert labels == list(dataset.targets)
    assert set(map(type, labels)) == {int}
    return labels


def test_parents_are_numbered_by_name_in_a_sub_index_and_a_saved_one_too(kind, tmp_path):
    index = index_of("b/owl/1", "a/x/owl/2", "a/pike/3", "a/4", "a/bee/5", "a/bee/6")
    index[:1].save(tmp_path / "saved")

    whole, part, saved = (
        kind(each, target="parent", read="path")
        for each in [index, index[:1], pfs.FileIndex.load(tmp_path / "saved")]
    )

    assert whole.classes == part.classes == saved.classes == ["a", "bee", "owl", "pike"]
    assert [labels_of(each) for each in (whole, part, saved)] == [[2, 2, 3, 0, 1, 1], [2], [2]]
    with pytest.raises(ValueError, match="is in the root"):
        kind(index_of("1", "a/2"), target="parent")


def test_joined_index_has_the_classes_of_both_parents():
    joined = index_of("b/1", "d/1")[1:] + index_of("a/1", "c/1")[1:]

    assert labels_of(pfs.Dataset(joined, target="folder", read="path")) == [3, 2]


@pytest.mark.parametrize(
    "target",
    [LABELS, np.array(LABELS), index_of(*"0123", x=LABELS).columns["x"], lambda p: LABELS[int(p)]],
    ids=["list", "array", "column", "function"],
)
def test_text_labels_are_numbered(kind, target):
    def dataset(classes):
        return kind(index_of(*"0123"), target=target, classes=classes, read="path")

    assert (dataset("auto").classes, labels_of(dataset("auto"))) == (
        ["Cat", "a/b", "dog"],
        [2, 1, 2, 0],
    )
    assert labels_of(dataset(["dog", "eel", "Cat", "a/b"])) == [0, 3, 0, 2]
    with pytest.warns(UserWarning, match=r"2 sample\(s\).*'Cat', 'a/b'"):
        assert list(dataset({"dog": 5})) == [("/data/0", 5), ("/data/2", 5)]


def test_whole_numbers_are_labels_too():
    def dataset(classes):
        return pfs.Dataset(
            index_of(*"abc"), target=torch.tensor([10, 9, 10]), classes=classes, read="path"
        )

    assert (dataset("auto").classes, labels_of(dataset("auto"))) == (["9", "10"], [1, 0, 1])
    assert labels_of(dataset(["10", "9"])) == [0, 1, 0]


@pytest.mark.parametrize("label", [None, float("nan"), 0.5, ""])
def test_missing_label_is_named(label):
    with pytest.raises(ValueError, match=r"'/data/b' has the label .*select"):
        pfs.Dataset(index_of("a", "b"), target=["cat", label], classes="auto")


def test_blank_among_numbers_is_named_and_not_the_numbers_that_it_made_floats():
    with pytest.raises(ValueError, match="'/data/b' has the label nan"):
        pfs.Dataset(index_of("a", "b"), target=torch.tensor([0, float("nan")]), classes="auto")


def test_auto_is_the_default_for_folders():
    dataset = pfs.Dataset(index_of("b/1", "a/1"), target="folder", classes="auto", read="path")

    assert labels_of(dataset) == [1, 0]


@pytest.mark.parametrize("given, found", [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
@pytest.mark.parametrize("target", ["folder", "parent", lambda path: path.split("/")[0]])
def test_names_match_however_unicode_composes_them(given, found, target):
    index = index_of(found + "/1", "tea/2")

    dataset = pfs.Dataset(index, target=target, classes=["tea", given], read="path")

    assert (labels_of(dataset), dataset.classes) == ([1, 0], ["tea", given])


def test_two_compositions_merge_between_sources_but_not_within_one():
    one, other = index_of(COMPOSED + "/1"), index_of(DECOMPOSED + "/1")

    assert labels_of(pfs.Dataset([one, other], target="folder", read="path")) == [0, 0]
    for classes in [None, [DECOMPOSED, COMPOSED]]:
        dataset = pfs.Dataset(one + other, target="folder", classes=classes, read="path")
        assert labels_of(dataset) == [1, 0]


def test_name_without_a_folder_beside_a_folder_left_out_names_both(kind):
    index = index_of("Cat/1", "dog/2")

    with pytest.warns(UserWarning, match=r"'cat'.*'Cat'"):
        assert len(kind(index, target="folder", classes=["cat", "dog"])) == 1

    assert len(kind(index, target="folder", classes=["dog"])) == 1
    assert len(kind(index, target="folder", classes=["Cat", "dog", "eel"])) == 2


def test_bool_is_no_position():
    dataset = pfs.Dataset(index_of("a", "b"), read="path")

    for flag in [True, torch.tensor(True)]:
        with pytest.raises(TypeError, match="bool"):
            dataset[flag]
