"""Groups, pairs and lists of sources in both datasets."""

import pickle

import pytest

pytest.importorskip("torch")

import parallel_fs_dataset as pfs
from tests.support.images import image, number_of

from .streams import flat, loader_of

pytestmark = [pytest.mark.usefixtures("no_walkers"), pytest.mark.filterwarnings("error:.*line up")]

CLIPS = ["cat/a/f10", "cat/a/f2", "cat/b/f1", "dog/c/f1", "dog/c/f3"]


def test_sample_of_a_stem_is_a_dict_by_the_rest_of_the_name(kind, tree):
    root = tree(["a/1.JPG", "a/1.seg.png", "b/2", "b/2.txt"])
    groups = pfs.list_files(root).group()

    assert flat(loader_of(kind(groups, target="folder"), batch_size=2)) == [
        ({"__key__": "a/1", "jpg": b"a/1.JPG", "seg.png": b"a/1.seg.png"}, 0),
        ({"__key__": "b/2", "": b"b/2", "txt": b"b/2.txt"}, 1),
    ]
    assert next(iter(kind(groups, read="path")))["jpg"] == root + "/a/1.JPG"
    with next(
        iter(kind(groups[1:], lambda files: files[""].close() or files["txt"], read="file"))
    ) as file:
        assert file.read() == b"b/2.txt"


@pytest.mark.parametrize("names", [["1.JPG", "1.jpg"], ["1.__key__"], ["1", "1."]])
def test_files_that_would_share_a_field_are_an_error(kind, tree, names):
    with pytest.raises(ValueError, match="field.*" + names[-1]):
        list(kind(pfs.list_files(tree(names)).group()))


@pytest.mark.parametrize(
    "target, expected",
    [
        ("folder", [1, 0]),
        ("parent", [2, 0]),
        ("path", ["dog/c/f1", "cat/a/f2"]),
        (str.upper, ["DOG/C/F1", "CAT/A/F2"]),
        (["x", "y"], ["x", "y"]),
        ([*"vwxyz"], ["y", "w"]),
    ],
    ids=["folder", "parent", "path", "function", "for each group", "for each file"],
)
def test_target_of_a_group_is_that_of_its_first_file(kind, tree, target, expected):
    clips = pfs.list_files(tree(CLIPS)).group("folder")[[2, 0]]

    dataset = kind(clips, target=target)

    frames = [[b"dog/c/f1", b"dog/c/f3"], [b"cat/a/f2", b"cat/a/f10"]]
    assert (list(dataset), dataset.index) == (list(zip(frames, expected)), clips)


def test_column_stays_with_its_files_where_each_group_has_one(tree):
    index = pfs.FileIndex.from_paths(["a", "b"], "/data", columns={"label": [1, 2]})

    dataset = pfs.Dataset(index.group()[::-1], target=index.columns["label"], read="path")

    assert [(sample["__key__"], label) for sample, label in dataset] == [("b", 2), ("a", 1)]


def test_classes_leave_whole_groups_out(kind, tree):
    clips = pfs.list_files(tree(CLIPS)).group("folder")

    dataset = kind(clips, len, target="folder", classes=["dog"])

    assert (list(dataset), dataset.index.keys()) == ([(2, 0)], ["dog/c"])


def test_bad_file_fails_its_group_or_the_next_group_replaces_it(kind, tree):
    root = tree(["a/1", "b/1", "c/1"])
    clips = pfs.FileIndex.from_paths(["a/1", "b/1", "b/gone", "c/1"], root).group("folder")

    with pytest.raises(FileNotFoundError, match="b/gone"):
        flat(loader_of(kind(clips), batch_size=3))
    with pytest.warns(UserWarning, match="b/gone"):
        samples = flat(loader_of(kind(clips, target="folder", on_sample_error="replace"), 0, 3))

    assert samples == [([b"a/1"], 0), ([b"c/1"], 2), ([b"c/1"], 2)]


def test_error_in_a_long_clip_names_only_a_few_files():
    clips = pfs.FileIndex.from_paths([f"a/{n}" for n in range(500)], "/data").group("folder")

    with pytest.raises(TypeError, match=r"'/data/a/0' and .* and 496 more\)"):
        pfs.Dataset(clips, int, read="path")[0]


def keys_of(samples):
    return [sample["__key__"] for sample in samples]


def test_groups_shuffle_shard_and_resume_as_files_do(tree):
    stems = [f"{number:02d}" for number in range(12)]
    index = pfs.list_files(tree([stem + end for stem in stems for end in (".a", ".b")]))
    order = {"shuffle": True, "seed": 3, "rank": 1, "world_size": 2}
    files = pfs.IterableDataset(index[::2], lambda contents: contents[:2].decode(), **order)
    stream, resumed = (pfs.IterableDataset(index.group(), **order) for _ in range(2))

    samples = iter(stream)
    first = [next(samples), next(samples)]
    resumed.load_state_dict(stream.state_dict())

    assert keys_of(first + list(resumed)) == list(files)
    with pytest.raises(ValueError, match="fingerprint"):
        pfs.IterableDataset(index.group()[::-1], **order).load_state_dict(stream.state_dict())


@pytest.mark.once
def test_large_groups_and_joined_sources_reach_a_spawned_worker():
    index = pfs.FileIndex.from_paths([f"{n // 2}.{n % 2}" for n in range(600_000)][::-1], "/data")
    groups = index.group()
    dataset = pfs.Dataset(
        [groups, groups[:1]], target=lambda path: path[0], classes="auto", read="path"
    )

    found = flat(loader_of(dataset, 1, start_method="spawn", sampler=[299_992, 300_000]))

    assert found[0] == ({"__key__": "7", "0": "/data/7.0", "1": "/data/7.1"}, 7)
    assert (found[1][0]["__key__"], found[1][1]) == ("299999", 2)


def test_absent_partner_is_none_and_targets_come_from_an_index_without_gaps(kind, tree):
    images = pfs.list_files(tree(["cat/1.jpg", "dog/2.jpg", "eel/3.jpg"]))
    others = pfs.list_files(tree(["dog/2.txt"])), pfs.list_files(tree(["cat/1/f1"])).group("folder")
    images, texts, clips = pfs.align(images, *others, missing="keep")
    source = {"text": texts, "image": images, "clip": clips}

    dataset = pickle.loads(pickle.dumps(kind(source, target="folder", classes=["cat", "dog"])))

    assert flat(loader_of(dataset, batch_size=2)) == [
        ({"text": None, "image": b"cat/1.jpg", "clip": [b"cat/1/f1"]}, 0),
        ({"text": b"dog/2.txt", "image": b"dog/2.jpg", "clip": None}, 1),
    ]
    assert dataset.index["text"].relpaths() == [None, "dog/2.txt"]
    with pytest.raises(ValueError, match="absent partner"):
        kind(texts)


@pytest.mark.parametrize(
    "left, right",
    [
        (["c1_0000.nii.gz", "c10_0000.nii.gz"], ["c1.nii.gz", "c10.nii.gz"]),
        (["1.jpg", "2.jpg", "3.jpg"], ["1.txt", "3.txt", "4.txt"]),
        (["a.jpg", "a.k.jpg"], ["a.txt", "a.k.txt"]),
        (["x/im_1.jpg", "x/im_2.jpg"], ["x/mask_1.png", "x/mask_3.png"]),
        (["1.jpg", "2.jpg"], ["cat.txt", "dog.txt"]),
    ],
)
def test_names_that_do_not_line_up_get_a_warning(tree, left, right):
    source = {"image": pfs.list_files(tree(left)), "label": pfs.list_files(tree(right))}

    with pytest.warns(UserWarning, match=r"'image' and 'label' do not line up.*align"):
        assert len(pfs.Dataset(source)) == len(left)


def test_names_that_line_up_or_were_paired_on_purpose_get_none(tree):
    images = pfs.list_files(tree(["a/im_10_left.jpg", "a/im_20_left.jpg", "b/im_30_left.jpg"]))
    masks = pfs.list_files(tree(["a/gt_10_id.png", "a/gt_20_id.png", "b/gt_30_id.png"]))
    unrelated = pfs.FileIndex.from_paths(["x", "y", "z"], "/data")
    shifted = [lambda path: int(path[5:7]) % 30, lambda path: int(path[5:7]) - 10]

    for pair in [
        (images, masks),
        (images[:1], masks[:1]),
        (images, unrelated),
        (images, images[[1, 2, 0]]),
        pfs.align(images, masks, key=shifted),
    ]:
        assert len(pfs.Dataset(dict(enumerate(pair)))) == len(pair[0])


def test_list_joins_roots_indexes_and_urls_and_merges_their_classes(kind, tree):
    one, other = tree(["dog/1.a", "eel/2.a", "eel/3.b"]), tree(["cat/4.a", "dog/5.a"])
    index = pfs.list_files(other)

    dataset = kind(
        [one, index[:0], index[1:], "file://" + other, one], target="folder", extensions="a"
    )

    own = [(b"dog/1.a", 1), (b"eel/2.a", 2)]
    expected = [*own, (b"dog/5.a", 1), (b"cat/4.a", 0), (b"dog/5.a", 1), *own]
    assert flat(loader_of(pickle.loads(pickle.dumps(dataset)), batch_size=4)) == expected
    assert (dataset.classes, list(dataset.targets)) == (
        ["cat", "dog", "eel"],
        [1, 2, 1, 0, 1, 1, 2],
    )
    assert [len(each) for each in dataset.index] == [2, 0, 1, 2, 2]


def test_list_takes_a_target_for_each_sample_and_entries_of_any_shape(tree):
    index = pfs.list_files(tree(["1.a", "1.b"]))
    source = [index[:1], index.group(len), {"x": index[1:]}]

    assert list(pfs.Dataset(source, target=[7, 8, 9])) == [
        (b"1.a", 7),
        ([b"1.a", b"1.b"], 8),
        ({"x": b"1.b"}, 9),
    ]
    assert [path for _, path in pfs.Dataset(source, target="path")] == ["1.a", "1.a", "1.b"]


def test_root_named_twice_is_listed_once_and_the_order_of_roots_is_in_the_state(tree):
    one, other = tree(["1"]), tree(["2"])
    stream = pfs.IterableDataset([one, other, one])

    assert list(stream) == [b"1", b"2", b"1"]
    assert stream.index[0].stats == stream.index[2].stats
    with pytest.raises(ValueError, match="fingerprint"):
        pfs.IterableDataset([one, one, other]).load_state_dict(stream.state_dict())


def test_bad_list_is_refused(kind, tree, tmp_path):
    root, empty = tree(["1"]), tree([])

    with pytest.raises(ValueError, match="empty list"):
        kind([])
    with pytest.raises(FileNotFoundError, match="no file found") as caught:
        kind([root, empty])
    assert caught.value.filename == empty
    with pytest.raises(NotADirectoryError, match="from_paths"):
        kind([root + "/1"])
    with pytest.raises(ValueError, match="cache=True"):
        kind([root, empty], cache=tmp_path / "one-file")
    with pytest.raises(TypeError, match="cannot apply to an index"):
        kind([pfs.list_files(root)], extensions="jpg")


@pytest.mark.needs("PIL")
def test_image_is_decoded_to_rgb_before_the_transform(kind, tree):
    root = tree({"1.png": image(1, mode="L"), "2.bin": image(2, mode="RGBA"), "3.png": b"no image"})
    index = pfs.list_files(root)

    dataset = kind(index[:2], lambda picture: (picture.mode, number_of(picture)), read="image")

    assert flat(loader_of(dataset, batch_size=2)) == list(dataset) == [("RGB", 1), ("RGB", 2)]
    with pytest.raises(OSError, match=r"3\.png"):
        list(kind(index, read="image"))


@pytest.mark.needs("PIL")
def test_in_a_sample_of_several_files_only_the_images_are_decoded(tree):
    others = {"h5": b"h", "json": b"{}", "pdf": b"p"}
    root = tree({"1.PNG": image(1), **{"1." + name: data for name, data in others.items()}})

    sample = pfs.Dataset(pfs.list_files(root).group(), read="image")[0]

    assert (number_of(sample.pop("png")), sample) == (1, {"__key__": "1", **others})
