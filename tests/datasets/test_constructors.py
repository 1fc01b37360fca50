"""Both constructors list at once, and raise at once."""

import errno
import inspect
import multiprocessing
import os
import pickle
import re

import pytest

pytest.importorskip("torch")

import parallel_fs_dataset as pfs
from tests.support.trees import Link

from .streams import flat, loader_of


@pytest.mark.parametrize(
    "name, error, code",
    [
        ("@eacces", PermissionError, errno.EACCES),
        ("@enoent", FileNotFoundError, errno.ENOENT),
        ("@cut", OSError, errno.EIO),
    ],
)
def test_error_in_a_walker_raises_in_the_constructor(kind, tree, slow_mount, name, error, code):
    root = slow_mount(tree(["cat/1.jpg", f"dog/{name}/1.jpg"])).path

    with pytest.raises(OSError) as caught:
        kind(root, walkers=2)

    raised = caught.value
    assert (type(raised), raised.errno, raised.filename) == (error, code, f"{root}/dog/{name}")
    assert "Traceback" in str(raised.__cause__)
    assert multiprocessing.active_children() == []


def test_skipped_error_is_in_the_index(kind, tree):
    root = tree({"cat/1.jpg": b"1", "dog": Link("gone")})
    with pytest.raises(FileNotFoundError, match="link that leads nowhere"):
        kind(root)

    with pytest.warns(UserWarning):
        dataset = kind(root, on_list_error="skip")

    assert list(dataset) == [b"1"]
    assert [error.filename for error in dataset.index.errors] == [root + "/dog"]


def test_nothing_matched_says_what_was_left_out(kind, tree):
    root = tree(["a/1.png", "a/2.png", "a/.3.jpg"])

    with pytest.raises(FileNotFoundError, match=r"2 file\(s\).*\.png.*1 hidden") as caught:
        kind(root, extensions="jpg")

    assert caught.value.filename == root


@pytest.mark.usefixtures("no_walkers")
def test_empty_folder_and_empty_selection_raise(kind, tree):
    with pytest.raises(FileNotFoundError, match="no file found in 2 folder"):
        kind(tree(["a/"]))
    with pytest.raises(FileNotFoundError, match="selects none of 1 files"):
        kind(pfs.list_files(tree(["1"]))[:0])


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.filterwarnings("ignore:This DataLoader will")
@pytest.mark.usefixtures("no_walkers")
def test_each_file_comes_once_with_any_workers(kind, tree, workers):
    names = [b"top", b"a/1", b"a/2", b"a/\xff", b"a/b/3", b"c/4", b"c/5"]

    batches = loader_of(kind(tree(names)), workers, batch_size=2)

    assert sorted(flat(batches)) == sorted(names)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"transform": "decode"}, TypeError, "transform must be callable"),
        ({"transforms": len}, TypeError, "did you mean 'transform'"),
        ({"extension": "jpg"}, TypeError, "did you mean 'extensions'"),
        ({"walkers": -1}, ValueError, "walkers"),
        ({"read": "text"}, ValueError, "read must be one of"),
        ({"on_sample_error": "skip"}, ValueError, "'replace'"),
        ({"target": "label"}, ValueError, r"index\.columns"),
        ({"target": {"a": 1}}, TypeError, "cannot be a mapping"),
        ({"target": 3}, TypeError, "not int"),
        ({"target_transform": int}, ValueError, "pass target="),
        ({"classes": ["a"]}, ValueError, "needs target='folder'"),
        ({"target": "folder", "classes": "cat"}, TypeError, "list of folder names"),
        ({"target": "folder", "classes": {"a", "b"}}, TypeError, "not a set"),
        ({"target": "folder", "classes": ["a", "a"]}, ValueError, "twice"),
        ({"target": "folder", "classes": ["a/b"]}, ValueError, "top-level"),
        ({"target": "folder", "classes": {"a": "0"}}, TypeError, "whole numbers"),
        ({"target": "folder", "classes": []}, ValueError, "empty"),
    ],
)
def test_bad_argument_is_refused_before_listing(kind, tmp_path, arguments, error, message):
    with pytest.raises(error, match=message):
        kind(tmp_path / "missing", **arguments)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"shuffle": "yes"}, TypeError, "True or False"),
        ({"seed": None}, TypeError, "whole number"),
        ({"batch_size": 0}, ValueError, "at least 1"),
        ({"uneven": "wrap"}, ValueError, "'pad'"),
        ({"rank": 0}, ValueError, "together"),
        ({"world_size": 2}, ValueError, "together"),
        ({"rank": 2, "world_size": 2}, ValueError, "below world_size"),
    ],
)
def test_bad_order_is_refused_before_listing(tmp_path, arguments, error, message):
    with pytest.raises(error, match=message):
        pfs.IterableDataset(tmp_path / "missing", **arguments)
    with pytest.raises(TypeError, match="an argument of IterableDataset"):
        pfs.Dataset(tmp_path / "missing", **arguments)


@pytest.mark.usefixtures("no_walkers")
def test_bad_source_is_refused(kind, tree):
    root = tree(["1", "2"])
    index = pfs.list_files(root)

    with pytest.raises(TypeError, match="root must be a path or a URL, not list"):
        kind([[root, root]])
    with pytest.raises(TypeError, match="must hold FileIndexes"):
        kind({"image": root})
    with pytest.raises(ValueError, match="differ in length"):
        kind({"image": index, "mask": index[:1]})
    with pytest.raises(TypeError, match="to pair them, pass a dict"):
        kind(pfs.align(index, index))
    assert len(kind(list(pfs.align(index, index)))) == 4
    with pytest.raises(NotADirectoryError, match="from_manifest"):
        kind(root + "/1")
    with pytest.raises(TypeError, match="with list_files"):
        kind(pfs.FileIndex(root))
    with pytest.raises(TypeError, match="extensions cannot apply to an index"):
        kind(index, extensions="jpg")


@pytest.mark.usefixtures("no_walkers")
def test_pickle_stands_alone(kind, tree):
    with kind(tree(["a/1", "b/2"]), len, target="folder") as dataset:
        pickled = pickle.dumps(dataset)

    copy = pickle.loads(pickled)

    assert list(copy) == list(dataset) == [(3, 0), (3, 1)]
    assert (copy.index, copy.classes, list(copy.targets)) == (dataset.index, ["a", "b"], [0, 1])


@pytest.mark.usefixtures("no_walkers")
def test_repr_is_short(kind, tree):
    root = tree(["a/1", "a/2", "b/3"])

    shown = repr(kind(root, target="folder"))

    assert shown == f"<{kind.__name__} of 3 samples in 2 classes from {os.fspath(root)!r}>"


def test_editors_are_shown_the_listing_options(kind):
    ours = inspect.signature(kind.__init__).parameters["listing_options"]
    theirs = inspect.signature(pfs.list_files).parameters["options"]
    names = set(re.findall(r"^\s+(\w+): ", pfs.list_files.__doc__, re.MULTILINE)) - {"root"}

    assert ours.annotation == theirs.annotation
    assert set() < names <= set(re.findall(r"\w+", pfs.Dataset.__doc__))
