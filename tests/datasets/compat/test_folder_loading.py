"""The drop-ins' items: the default loader on any storage, and reading ahead."""

import os
import pickle
import shutil
import sys

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.posix.reader import PosixReader
from tests.support.images import image, number_of, numbered
from tests.support.overlap import Overlap

torch = pytest.importorskip("torch")
pytest.importorskip("PIL")

PATHS = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(10)]
ITEMS = [(number, number // 10) for number in range(20)]


def test_item_is_an_rgb_image_through_both_transforms(tree):
    dataset = pfs.ImageFolder(tree({"cat/1.png": image(7, mode="P")}), target_transform=str)
    picture, target = dataset[0]
    dataset.transform = number_of

    assert (picture.mode, target) == ("RGB", "0")
    assert dataset[-1] == (7, "0")


def test_workers_give_every_item(tree):
    dataset = pfs.ImageFolder(tree(numbered(PATHS)), number_of)
    loaders = (
        torch.utils.data.DataLoader(
            dataset, 8, num_workers=workers, collate_fn=list, multiprocessing_context=method
        )
        for workers, method in [(2, "fork"), (1, "spawn")]
    )

    assert [[item for batch in loader for item in batch] for loader in loaders] == [ITEMS] * 2


@pytest.mark.parametrize("fetch", ["__getitem__", "__getitems__"])
@pytest.mark.parametrize(
    "contents, kind",
    [
        (image(1, "JPEG", (64, 64))[:-20], OSError),
        (b"not an image", OSError),
        (None, FileNotFoundError),
    ],
    ids=["truncated", "text", "deleted"],
)
def test_bad_file_is_named(tree, fetch, contents, kind):
    root = tree({"cat/bad.jpg": contents or b""})
    dataset = pfs.ImageFolder(root, walkers=0)
    if contents is None:
        os.remove(root + "/cat/bad.jpg")

    with pytest.raises(kind, match=r"cat/bad\.jpg"):
        getattr(dataset, fetch)(0 if fetch == "__getitem__" else [0])


@pytest.mark.parametrize(
    "contents, advice",
    [
        (image(1, "JPEG", (64, 64))[:-20], "truncated.*on_sample_error"),
        (b"not an image", "cannot identify image file.*on_sample_error"),
        (b"", "empty; mend or remove"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>\n<p>Not found</p>", "a web page; download the file again"),
    ],
    ids=["truncated", "text", "empty", "pointer", "page"],
)
def test_file_that_is_no_image_gets_a_next_step(tree, contents, advice):
    root = tree({"cat/bad.jpg": contents})

    for dataset in pfs.ImageFolder(root, walkers=0), pfs.Dataset(root, read="image", walkers=0):
        with pytest.raises(OSError, match=advice) as caught:
            dataset[0]
        assert str(caught.value).count("cat/bad.jpg") == 1
        assert "BytesIO" not in str(caught.value)


def test_missing_pillow_says_what_to_install(tree, monkeypatch):
    dataset = pfs.ImageFolder(tree(numbered(PATHS)), walkers=0)
    monkeypatch.setitem(sys.modules, "PIL.Image", None)

    with pytest.raises(ModuleNotFoundError, match=r"pip install '\.\[image\]'"):
        dataset[0]


class WithPath(pfs.ImageFolder):
    def __getitem__(self, index):
        path, target = self.samples[index]
        return number_of(self.loader(path)), target


def edited(root):
    dataset = pfs.ImageFolder(root, number_of)
    dataset.samples = list(dataset.samples)
    return dataset


@pytest.mark.parametrize("make", [lambda root: pfs.ImageFolder(root, number_of), WithPath, edited])
def test_slow_storage_is_read_concurrently_and_each_file_once(tree, slow_mount, make, monkeypatch):
    overlap = Overlap(2)
    monkeypatch.setattr(PosixReader, "start", lambda *_: None)  # leaves the reads to Python
    monkeypatch.setattr(PosixReader, "read", overlap.call()(PosixReader.read))
    mount = slow_mount(tree(numbered(PATHS)), latency_ms=1)
    dataset = make(mount.path)
    mount.requests()

    assert dataset.__getitems__(range(20)) == ITEMS
    assert overlap.most > 1
    assert mount.requests()["open"] == 20


@pytest.mark.parametrize(
    "keys, position_of",
    [([0, 1, 2], lambda key: 19 - key), ([20, 21], lambda key: key % 20), ([(1, 224)], min)],
    ids=["other positions", "beyond the end", "not positions"],
)
def test_subclass_with_its_own_keys_gets_its_own_items(tree, keys, position_of):
    class Mapped(pfs.ImageFolder):
        def __getitem__(self, key):
            return super().__getitem__(position_of(key))

    dataset = Mapped(tree(numbered(PATHS)), number_of, walkers=0)

    assert dataset.__getitems__(keys) == [ITEMS[position_of(key)] for key in keys]


def test_wrapper_that_forwards_attributes_is_not_bypassed(tree):
    dataset = pfs.ImageFolder(tree(numbered(PATHS)), number_of, walkers=0)

    class Relabelled:
        def __getattr__(self, name):
            return getattr(dataset, name)

        def __getitem__(self, key):
            return dataset[key][0], "new"

    loader = torch.utils.data.DataLoader(Relabelled(), batch_sampler=[[3]], collate_fn=list)

    assert list(loader) == [[(3, "new")]]


def test_samples_of_another_local_root_can_be_added(tree):
    dataset = pfs.ImageFolder(tree(numbered(PATHS)), number_of, walkers=0)
    dataset.samples += pfs.ImageFolder(tree({"eel/1.png": image(99)}), walkers=0).samples

    assert dataset.__getitems__([1, 20]) == [(1, 0), (99, 0)]


@pytest.fixture
def url(tree, tmp_path):
    root = tree({**numbered("set/" + path for path in PATHS), "set/top.png": b""})
    return "zip://set::file://" + shutil.make_archive(str(tmp_path / "pets"), "zip", root)


def test_default_loader_reads_a_url(url):
    dataset = pickle.loads(pickle.dumps(pfs.ImageFolder(url, number_of)))

    assert dataset.classes == ["cat", "dog"]
    assert list(dataset) == dataset.__getitems__(range(20)) == ITEMS
    with pytest.raises(ValueError, match="outside the root"):
        dataset.loader("memory://cat/1.png")


@pytest.mark.needs("s3fs")
def test_default_loader_reads_a_bucket_with_its_options(s3_bucket):
    bucket = s3_bucket({**numbered(PATHS), "ant/": b"", "top.png": b""})

    dataset = pfs.ImageFolder(
        bucket.url, number_of, allow_empty=True, storage_options=bucket.options, walkers=0
    )

    assert dataset.samples[0] == (bucket.url + "/cat/0.png", 1)
    assert dataset.__getitems__([3, 12]) == [dataset[3], dataset[12]] == [(3, 1), (12, 2)]


def test_custom_loader_is_given_the_full_url(url):
    import fsspec

    def loader(path):
        with fsspec.open(path) as file:
            return file.read()

    assert pfs.DatasetFolder(url, loader, ".png").__getitems__([11]) == [(image(11), 1)]
