"""What ImageFolder and DatasetFolder find. test_against_torchvision.py has the real comparison."""

import errno
import os
import pathlib
import pickle
import warnings

import pytest

import parallel_fs_dataset as pfs
from tests.support.trees import Link, write_tree

torch = pytest.importorskip("torch")

PETS = ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg"]


class Overriding(pfs.ImageFolder):
    """Changes nothing, but its classes and samples take a listing each."""

    def find_classes(self, directory):
        return super().find_classes(directory)


KINDS = {"ImageFolder": pfs.ImageFolder, "Overriding": Overriding}


def found(dataset):
    lead = len(os.fspath(dataset.root)) + 1
    return [(path[lead:], target) for path, target in dataset.samples]


def paths(dataset):
    return [path for path, _ in found(dataset)]


def test_attributes_are_torchvisions(tree):
    root = tree([*PETS, "README.jpg", "dog/notes.txt"])

    dataset = pfs.ImageFolder(root)

    assert found(dataset) == [("cat/1.jpg", 0), ("cat/2.jpg", 0), ("dog/1.jpg", 1)]
    assert (dataset.classes, dataset.class_to_idx) == (["cat", "dog"], {"cat": 0, "dog": 1})
    assert (dataset.targets, dataset.transforms, len(dataset)) == ([0, 0, 1], None, 3)
    assert dataset.imgs is dataset.samples
    assert dataset.index.relpaths() == PETS
    assert isinstance(dataset + dataset, torch.utils.data.ConcatDataset)
    assert repr(dataset).split("\n    ") == [
        "Dataset ImageFolder",
        "Number of datapoints: 3",
        f"Root location: {root}",
    ]


def test_samples_are_ordered_by_class_then_whole_directory_then_name(tree):
    order = ["c/z", "c/a/1", "c/a-b/1", "c/a.b/1", "c/a/b/1", "c/a0/1", "c-b/1"]

    assert paths(pfs.DatasetFolder(tree(order), str, "")) == order


def test_names_are_compared_as_text_where_bytes_would_differ(tree):
    names = [os.fsdecode(name) for name in (b"\xc3\xa9", b"\x80", b"\xff", b"\xf0\x9f\x98\x80")]
    entries = [f"{folder}/{name}.jpg" for folder in names for name in names]

    dataset = pfs.ImageFolder(tree(entries))

    assert (dataset.classes, paths(dataset)) == (sorted(names), sorted(entries))


@pytest.mark.parametrize("typed", [".", "./", "../tree0//", pathlib.Path("../tree0")])
def test_paths_start_with_the_root_as_typed(tree, monkeypatch, typed):
    monkeypatch.chdir(tree(PETS))

    dataset = pfs.ImageFolder(typed, walkers=0)

    assert dataset.root == typed
    assert dataset.samples[0] == (os.path.join(typed, "cat", "1.jpg"), 0)


def test_home_is_expanded(tree, monkeypatch):
    root = tree(PETS)
    monkeypatch.setenv("HOME", root)

    assert pfs.ImageFolder("~", walkers=0).samples[0] == (root + "/cat/1.jpg", 0)


@pytest.mark.parametrize(
    "extensions, expected",
    [
        ((".jpg",), [".jpg", "A.JPG", "b.jpg"]),
        ("jpg", [".jpg", "A.JPG", "b.jpg", "njpg"]),
        ((".JPG",), []),
        ((), []),
        ([".tar.gz", ".JPG"], ["d.tar.gz"]),
        ("c/b.jpg", ["b.jpg"]),
    ],
)
def test_extensions_are_suffixes_of_the_lowered_path(tree, extensions, expected):
    root = tree(["c/" + name for name in [".jpg", "A.JPG", "b.jpg", "d.tar.gz", "njpg"]])

    dataset = pfs.DatasetFolder(root, str, extensions, allow_empty=True, walkers=0)

    assert paths(dataset) == ["c/" + name for name in expected]
    assert dataset.extensions is extensions


def test_whatever_is_no_directory_is_a_file(tree):
    root = tree({"c/d.jpg/1.jpg": b"", "c/gone.jpg": Link("nowhere"), "lost": Link("nowhere")})
    os.mkfifo(root + "/c/pipe.jpg")

    assert paths(pfs.ImageFolder(root)) == ["c/gone.jpg", "c/pipe.jpg", "c/d.jpg/1.jpg"]


def test_is_valid_file_sees_each_path_once_in_order_and_is_not_kept(tree):
    root, seen = tree([*PETS, "dog/notes.txt", "README"]), []

    dataset = pfs.ImageFolder(root, is_valid_file=lambda path: seen.append(path) or len(seen) % 2)

    assert seen == [f"{root}/{path}" for path in [*PETS, "dog/notes.txt"]]
    assert found(pickle.loads(pickle.dumps(dataset))) == [("cat/1.jpg", 0), ("dog/1.jpg", 1)]
    assert (dataset.targets, dataset.extensions) == ([0, 1], None)


def test_empty_class_raises_or_keeps_its_number(tree):
    root = tree(["ant/", "bee/notes.txt", "cat/1.png"])

    with pytest.raises(FileNotFoundError) as caught:
        pfs.DatasetFolder(root, str, (".jpg", ".png"))

    assert str(caught.value) == (
        "Found no valid file for the classes ant, bee. Supported extensions are: .jpg, .png"
    )
    assert found(pfs.ImageFolder(root, allow_empty=True)) == [("cat/1.png", 2)]


@pytest.mark.parametrize(
    "below, kind, message",
    [
        ("/cat", FileNotFoundError, "Couldn't find any class folder in .*/cat.$"),
        ("/missing", FileNotFoundError, "check the path"),
        ("/cat/1.jpg", NotADirectoryError, "must be a folder"),
    ],
)
def test_root_without_classes_raises(tree, below, kind, message):
    with pytest.raises(kind, match=message):
        pfs.ImageFolder(tree(PETS) + below, allow_empty=True)


def test_bad_listing_option_is_refused_before_the_root_is_touched():
    with pytest.raises(TypeError, match="did you mean 'walkers'"):
        pfs.ImageFolder("missing", walker=2)


def test_hidden_folder_that_became_a_class_gets_a_warning(tree):
    root = tree([*PETS, ".ipynb_checkpoints/1.jpg", "__MACOSX/._1.jpg", "cat/._1.jpg"])

    with pytest.warns(UserWarning, match=r"2 hidden folder.*'\.ipynb_checkpoints'") as caught:
        warned = pfs.ImageFolder(root)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        kept, clean = pfs.ImageFolder(root, hidden=True), pfs.ImageFolder(root, hidden=False)

    assert caught.pop(UserWarning).filename == __file__
    assert warned.classes == kept.classes == [".ipynb_checkpoints", "__MACOSX", "cat", "dog"]
    assert found(clean) == [("cat/1.jpg", 0), ("cat/2.jpg", 0), ("dog/1.jpg", 1)]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"exclude": "cat"}, [("dog/1.jpg", 0), ("dog/old/1.jpg", 0)]),
        ({"include": "dog/*/"}, [("dog/old/1.jpg", 0)]),
        ({"max_depth": 2}, [("cat/1.jpg", 0), ("cat/2.jpg", 0), ("dog/1.jpg", 1)]),
        ({"extensions": "Gif", "allow_empty": True}, [("dog/2.GIF", 1)]),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_listing_options_apply_to_classes_and_samples(tree, kind, options, expected):
    root = tree([*PETS, "dog/2.GIF", "dog/old/1.jpg"])

    assert found(KINDS[kind](root, walkers=0, **options)) == expected


def test_sizes_follow_the_samples(tree):
    root = tree({"c/a-b/1.jpg": b"1", "c/a/b/1.jpg": b"22", "root.jpg": b"333"})

    assert list(pfs.ImageFolder(root, stat=True).index.sizes) == [1, 2]


def test_unreadable_directory_raises_or_is_skipped_without_renumbering(tree, slow_mount):
    root = slow_mount(tree(["ant@eacces/1.jpg", *PETS])).path

    with pytest.raises(PermissionError) as caught:
        pfs.ImageFolder(root)
    with pytest.warns(UserWarning, match="skipped 1 path"):
        dataset = pfs.ImageFolder(root, allow_empty=True, on_list_error="skip")

    assert caught.value.filename == root + "/ant@eacces"
    assert dataset.targets == [1, 1, 2]
    assert [error.errno for error in dataset.index.errors] == [errno.EACCES]


def test_cache_spares_a_listing_and_notices_a_new_class(tree, tmp_path):
    root, options = tree(PETS), {"cache": tmp_path / "cache", "walkers": 0}
    pfs.ImageFolder(root, **options)
    write_tree(root, ["cat/3.jpg", "ant/1.jpg"])

    assert paths(pfs.ImageFolder(root, refresh="never", **options)) == PETS
    assert pfs.ImageFolder(root, **options).targets == [0, 1, 1, 1, 2]


@pytest.mark.needs("s3fs")
@pytest.mark.parametrize("kind, more", [("ImageFolder", 0), ("Overriding", 1)])
def test_classes_in_a_bucket_cost_one_request_at_most(slow_s3, kind, more):
    keys = ["./1.jpg", "a/deep/1.jpg", *(f"b/{number:02d}.jpg" for number in range(28))]
    bucket = slow_s3(keys, page_size=10)

    dataset = KINDS[kind](bucket.url, storage_options=bucket.options, walkers=0)
    ours = bucket.requests()["list"]
    pfs.list_files(bucket.url, storage_options=bucket.options, hidden=True, walkers=0)

    assert (dataset.classes, paths(dataset)) == ([".", "a", "b"], keys)
    assert ours == bucket.requests()["list"] + more


def test_link_loop_is_cut(tree):
    root = tree({"cat/1.jpg": b"", "cat/again": Link("."), "kitten": Link("cat")})

    with pytest.warns(UserWarning, match="loop"):
        assert found(pfs.ImageFolder(root)) == [("cat/1.jpg", 0), ("kitten/1.jpg", 1)]


def with_classes(class_to_idx):
    class Chosen(pfs.ImageFolder):
        def find_classes(self, directory):
            return list(class_to_idx), class_to_idx

    return Chosen


@pytest.mark.parametrize(
    "class_to_idx, expected",
    [
        ({"dog": "d", "cat": "d"}, [(path, "d") for path in [*PETS, "dog/old/1.jpg"]]),
        ({"dog/old": 5, "cow": 1}, [("dog/old/1.jpg", 5)]),
        (
            {"dog": 0, "./dog/old/": 1},
            [("./dog/old/1.jpg", 1), ("dog/1.jpg", 0), ("dog/old/1.jpg", 0)],
        ),
        ({"": 0}, [(path, 0) for path in ["top.jpg", *PETS, "dog/old/1.jpg"]]),
    ],
)
def test_find_classes_can_be_overridden(tree, class_to_idx, expected):
    root = tree([*PETS, "dog/old/1.jpg", "top.jpg"])

    assert found(with_classes(class_to_idx)(root, allow_empty=True, walkers=0)) == expected


def test_class_outside_the_root_is_refused(tree):
    with pytest.raises(ValueError, match=r"'\.\./cat' is outside the root"):
        with_classes({"../cat": 0})(tree(PETS))


def test_folders_that_are_not_classes_are_not_opened(tree, slow_mount):
    class Pets(pfs.ImageFolder):
        def find_classes(self, directory):
            classes = [name for name in super().find_classes(directory)[0] if "@" not in name]
            return classes, {name: number for number, name in enumerate(classes)}

    root = slow_mount(tree([*PETS, "lost+found@eacces/1.jpg"])).path

    assert paths(Pets(root)) == PETS


def test_overridden_make_dataset_passes_the_listing_options_on(tree):
    class Reversed(pfs.ImageFolder):
        @staticmethod
        def make_dataset(directory, **arguments):
            return pfs.DatasetFolder.make_dataset(directory, **arguments)[::-1]

    root = tree(PETS)

    dataset = Reversed(root, exclude="2.jpg")

    assert (found(dataset), dataset.targets) == ([("dog/1.jpg", 1), ("cat/1.jpg", 0)], [1, 0])
    assert len(pfs.DatasetFolder.make_dataset(root, {"cat": 0}, ".jpg")) == 2  # and only there


def test_subclass_can_skip_the_listing_and_use_any_name(tree):
    class Given(pfs.DatasetFolder):
        def __init__(self, samples):
            super(pfs.DatasetFolder, self).__init__(None, transform=str.upper)
            self.samples, self.loader = samples, str

    class Indexed(pfs.ImageFolder):
        def index(self):
            return "mine"

    assert Given([("a", 1)]).__getitems__([0]) == [("A", 1)]
    assert Indexed(tree(PETS), walkers=0).index() == "mine"


def test_stop_iteration_in_a_transform_does_not_pass_for_the_end(tree):
    dataset = pfs.DatasetFolder(tree(PETS), str, "jpg", transform=lambda _: next(iter([])))

    with pytest.raises(RuntimeError, match="StopIteration"):
        list(torch.utils.data.DataLoader(dataset))


def test_stop_iteration_in_a_loader_does_not_shorten_a_batch(tree):
    dataset = pfs.DatasetFolder(tree(PETS), lambda _: next(iter([])), "jpg")

    with pytest.raises(RuntimeError, match="StopIteration"):
        dataset.__getitems__([0, 1])
