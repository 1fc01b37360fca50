"""The drop-ins beside the real torchvision: the same results and errors, and its tools work."""

import operator
import os
import pathlib
import pickle
import random
import shutil
import sys
import types
import warnings

import pytest

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import parallel_fs_dataset as pfs  # noqa: E402
from tests.support.images import number_of, numbered  # noqa: E402

STEMS = [b"a", b"a-b", b"a.b", b"a0", b"a b", b"B", b"10", b"2", b".h", b"__MACOSX", b"._x", b"[*]"]
STEMS += [b"\xc3\xa9", b"\x80", b"\xff", b"\xf0\x9f\x98\x80", b"new\nline", b"d.jpg"]
ENDINGS = [b".jpg", b".jpg", b".png", b".JPEG", b".txt", b".tar.gz", b"njpg", b".\xc3\x89", b"_"]
EXTENSIONS = [(".jpg",), "jpg", [".png", ".tar.gz"], (".JPG", ".txt"), "", (), "a/2.jpg", ".\xe9"]
PETS = ["cat/1.png", "cat/2.png", "dog/1.png"]


def grow(chance, folder, finished, depth=0):
    """Fill a folder with odd entries. Links lead only to finished folders, so none is a loop."""
    os.mkdir(folder)
    for stem in chance.sample(STEMS, chance.randint(depth == 0, max(0, 4 - depth))):
        if finished and chance.random() < 0.15:
            os.symlink(chance.choice(finished), os.path.join(folder, stem))
        else:
            grow(chance, os.path.join(folder, stem), finished, depth + 1 + (chance.random() < 0.4))
    names = {chance.choice([b"", *STEMS]) + chance.choice(ENDINGS) for _ in range(6)}
    for name in sorted(names)[: chance.choice([0, 6, 6, 6, 6])]:
        path, kind = os.path.join(folder, name), chance.random()
        if kind < 0.1:
            os.symlink(name if depth and kind < 0.05 else b"nowhere", path)
        elif kind < 0.15:
            os.mkfifo(path)
        else:
            open(path, "wb").close()
    finished.append(folder)


def outcome(make, *arguments, **keywords):
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*hidden folder")
            dataset = make(*arguments, **keywords)
    except (OSError, ValueError, TypeError) as error:
        # The system's errors are given a next step, so only their numbers can agree.
        return type(error), getattr(error, "errno", None) or str(error)
    names = ["root", "extensions", "classes", "class_to_idx"]
    lists = [list(dataset.samples), dataset.samples[:], list(dataset.targets)]
    return [getattr(dataset, name) for name in names], lists, repr(dataset)


def assert_alike(name, *arguments, subclass=lambda base: base, walkers=0, **keywords):
    theirs = outcome(subclass(getattr(torchvision.datasets, name)), *arguments, **keywords)
    assert outcome(subclass(getattr(pfs, name)), *arguments, walkers=walkers, **keywords) == theirs
    return theirs


def choosing(class_to_idx):
    def subclass(base):
        return type("Chosen", (base,), {"find_classes": lambda *_: (["x"], class_to_idx)})

    return subclass


def without_first_class(base):
    class Fewer(base):
        def find_classes(self, directory):
            classes, class_to_idx = super().find_classes(directory)
            return classes[1:], {name: class_to_idx[name] for name in classes[1:]}

    return Fewer


@pytest.mark.parametrize("seed", range(40))
def test_odd_tree_gives_the_same_dataset_or_error(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    grow(chance, os.fsencode(tmp_path / "data"), [])
    monkeypatch.chdir(tmp_path)
    root = chance.choice([str(tmp_path / "data"), "data", "./data//", pathlib.Path("data")])
    stems = [os.fsdecode(stem) for stem in chance.sample(STEMS, 8)]
    keys = [*stems, *(f"{a}/{b}" for a in stems for b in stems), chance.choice(["", ".", "a/"])]

    assert_alike("ImageFolder", root, allow_empty=True, walkers=2 * (seed % 8 == 0))
    assert_alike("ImageFolder", root)
    assert_alike("ImageFolder", root, subclass=without_first_class, allow_empty=True)
    for allow_empty in (False, True):
        same = {"allow_empty": allow_empty}
        assert_alike("ImageFolder", root, is_valid_file=lambda path: len(path) % 3, **same)
        assert_alike("DatasetFolder", root, str, chance.choice(EXTENSIONS), **same)
        assert_alike("ImageFolder", root, subclass=choosing({k: len(k) for k in keys}), **same)
    assert_alike("DatasetFolder", b"data", str, (b".jpg",), allow_empty=True)
    assert_alike("ImageFolder", b"data", allow_empty=True)


@pytest.mark.parametrize(
    "root, keywords",
    [
        ("", {"extensions": ".png"}),
        ("missing", {}),
        ("cat/1.png", {}),
        ("cat", {"allow_empty": True}),
        (".", {}),
        (".", {"extensions": ".png", "is_valid_file": bool}),
        (".", {"is_valid_file": int}),
        (".", {"subclass": choosing({})}),
        (".", {"subclass": choosing(None)}),
    ],
)
def test_mistake_gives_the_same_error(tree, monkeypatch, root, keywords):
    monkeypatch.chdir(tree(PETS))

    kind, _ = assert_alike("DatasetFolder", root, str, **keywords)

    assert issubclass(kind, Exception)


def pipeline():
    return v2.Compose([v2.Resize(2), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


def batches(dataset, **options):
    loader = torch.utils.data.DataLoader(dataset, 2, **options)
    return [(images.tolist(), targets.tolist()) for images, targets in loader]


def test_transforms_give_the_same_batches_and_repr(tree):
    arguments = tree(numbered(PETS)), pipeline(), operator.neg
    ours, theirs = pfs.ImageFolder(*arguments), torchvision.datasets.ImageFolder(*arguments)

    assert batches(ours, num_workers=1) == batches(theirs)
    assert repr(ours) == repr(theirs)
    assert isinstance(ours, torchvision.datasets.ImageFolder)


def test_v2_wrapper_gives_the_same_batches_in_any_worker(tree):
    root, wrap = tree(numbered(PETS)), torchvision.datasets.wrap_dataset_for_transforms_v2
    ours = wrap(pfs.ImageFolder(root, pipeline(), operator.neg))
    expected = batches(wrap(torchvision.datasets.ImageFolder(root, pipeline(), operator.neg)))

    assert batches(ours) == expected
    assert batches(pickle.loads(pickle.dumps(ours)), num_workers=1) == expected
    assert isinstance(ours, pfs.ImageFolder)


def test_torchvisions_default_loader_is_taken_for_the_default(tree, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "pets"), "zip", tree(numbered(PETS)))
    loader = torchvision.datasets.folder.default_loader

    dataset = pfs.ImageFolder(f"zip://::file://{archive}", number_of, loader=loader)

    assert list(dataset) == [(0, 0), (1, 0), (2, 1)]


def test_accimage_is_used_where_it_was_selected(tree, monkeypatch):
    monkeypatch.setitem(sys.modules, "accimage", types.SimpleNamespace(Image=os.path.basename))
    monkeypatch.setattr(torchvision, "_image_backend", "accimage")

    assert pfs.ImageFolder(tree(PETS)).__getitems__([1, 2]) == [("2.png", 0), ("1.png", 1)]
