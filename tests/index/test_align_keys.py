"""``align`` with keys, with groups, and with ``missing="keep"``."""

import pickle

import numpy as np
import pytest

import parallel_fs_dataset as pfs


def index_of(*paths, **columns):
    return pfs.FileIndex.from_paths(paths, "/data", columns=columns)


def number_in(path):
    return int("".join(filter(str.isdigit, path)))


def test_one_key_serves_all_and_a_list_gives_each_its_own():
    images, masks = index_of("im2.jpg", "im10.jpg"), index_of("m/010.png", "m/002.png")

    for key in [number_in, [lambda path: f"m/{number_in(path):03d}", None]]:
        assert pfs.align(images, masks, key=key) == (images, masks[::-1])


def test_two_files_with_one_key_are_named():
    with pytest.raises(ValueError, match=r"'1_a' and '1_b' in '/data' have the same key.*group"):
        pfs.align(index_of("1.jpg"), index_of("1_b", "1_a"), key=number_in)


def test_keys_that_never_match_are_shown():
    with pytest.raises(ValueError, match=r"nothing pairs at all.*'a_x'.*'a_y\.png'"):
        pfs.align(index_of("a_x.jpg"), index_of("a_y.png"), key=[None, str])


def test_groups_align_by_their_keys_with_groups_and_with_files():
    clips = index_of("b/1", "b/2", "a/1", "c/1").group("folder")
    notes = index_of("a.en.txt", "a.de.txt", "b.en.txt").group()

    aligned = pfs.align(clips, notes, index_of("a.wav", "b.wav", "c.wav"), missing="drop")

    assert [aligned[0].keys(), aligned[1].keys()] == [["b", "a"]] * 2
    assert aligned[2].relpaths() == ["b.wav", "a.wav"]
    assert pfs.align(notes, index_of("B", "A"), key=str.lower)[1].relpaths() == ["A", "B"]
    with pytest.raises(ValueError, match=r"1 group\(s\) of index 1, in '/data' \('c'\)"):
        pfs.align(clips, notes)


def test_keep_leaves_none_where_a_partner_is_absent(tree):
    root = tree(["2.txt", "4.txt", "9.txt"])
    images = index_of("1.jpg", "2.jpg", "3.jpg", "4.jpg", "2.jpg")

    first, labels = pfs.align(images, pfs.list_files(root, stat=True, walkers=0), missing="keep")
    labels = pickle.loads(pickle.dumps(labels))

    assert (first, isinstance(labels, pfs.FileIndex), labels.root) == (images, True, root)
    assert labels.relpaths() == [None, "2.txt", None, "4.txt", "2.txt"]
    assert list(labels[:2]) == [labels[0], labels[-1]] == [None, root + "/2.txt"]
    assert (labels.relpath(0), labels.read(3), labels.stats.files) == (None, b"4.txt", 3)
    assert list(labels.read_many([3, 1])) == [b"4.txt", b"2.txt"]
    assert labels.sizes.tolist() == [-1, 5, -1, 5, 5]
    assert labels.find(["4.txt", "9.txt"]).tolist() == [3, -1]
    assert labels.fingerprint != labels[[1, 0, 2, 3, 4]].fingerprint
    assert labels[labels.sizes >= 0].group().keys() == ["2", "4"]
    with pytest.raises(FileNotFoundError, match="position 2 has no file"):
        labels.read(2)


@pytest.mark.once
def test_read_many_raises_for_an_absent_partner_at_its_turn_and_goes_on(tree):
    listed = pfs.list_files(tree(["1.txt", "3.txt"]), walkers=0)
    labels = pfs.align(index_of("1.jpg", "2.jpg", "3.jpg"), listed, missing="keep")[1]

    contents = labels.read_many(iter(range(3)))

    assert next(contents) == b"1.txt"
    with pytest.raises(FileNotFoundError, match="position 1 has no file"):
        next(contents)
    assert list(contents) == [b"3.txt"]


def test_columns_of_absent_partners_are_empty():
    labels = index_of("2.txt", name=["two"], count=[2])

    columns = pfs.align(index_of("1.jpg", "2.jpg"), labels, missing="keep")[1].columns

    assert columns["name"] == ["", "two"]
    np.testing.assert_equal(columns["count"], [np.nan, 2])


def test_keep_works_for_groups_and_judges_each_index_alone():
    others = index_of("a/1", "a/2").group("folder"), index_of("b.txt")

    _, clips, texts = pfs.align(index_of("a.jpg", "b.jpg"), *others, missing="keep")

    assert (clips.keys(), len(clips[0]), clips[1]) == (["a", None], 2, None)
    assert texts.relpaths() == [None, "b.txt"]
    assert clips.fingerprint != clips[::-1].fingerprint


def test_keep_warns_if_nothing_pairs():
    with pytest.warns(UserWarning, match="nothing pairs at all"):
        aligned = pfs.align(index_of("images/1.jpg"), index_of("labels/1.txt"), missing="keep")

    assert list(aligned[1]) == [None]


@pytest.mark.parametrize(
    "use",
    [
        lambda gaps, path: gaps.save(path),
        lambda gaps, path: gaps.split([1]),
        lambda gaps, path: gaps.group(),
        lambda gaps, path: gaps + gaps,
        lambda gaps, path: pfs.align(gaps, gaps),
    ],
)
def test_what_needs_every_file_refuses_absent_partners(use, tmp_path):
    gaps = pfs.align(index_of("1.jpg", "2.jpg"), index_of("1.txt"), missing="keep")[1]

    with pytest.raises(ValueError, match=r"1 absent partner.*before align"):
        use(gaps, tmp_path / "saved")


@pytest.mark.parametrize(
    "key, error, message",
    [
        ("stem", TypeError, "function"),
        ([str], ValueError, "1 for 2"),
        ([str, 1], TypeError, "function"),
    ],
)
def test_bad_key_is_refused(key, error, message):
    with pytest.raises(error, match=message):
        pfs.align(index_of("1"), index_of("1"), key=key)
