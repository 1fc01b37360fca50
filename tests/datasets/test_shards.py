"""Datasets over archives."""

import os
import pickle
import sys

import pytest

pytest.importorskip("torch")

import parallel_fs_dataset as pfs
from tests.support import programs
from tests.support.archives import listed, pairs, tarred, zipped

from .streams import flat, loader_of

SHARDS = {f"{n}.tar": tarred(pairs(10, n, size=99), mtime=n / 2) for n in range(3)}


@pytest.mark.once
@pytest.mark.needs("webdataset")
def test_shuffled_epoch_has_the_samples_that_webdataset_gives(tree):
    import webdataset

    odd = {"d/1.seg.PNG": b"mask", "d/1.txt": b"", "v1.0/2.txt": b"2", "n" * 200 + ".txt": b"long"}
    root = tree({**SHARDS, "3.tar": tarred(odd), "4.tar.gz": tarred(pairs(5), mode="w:gz")})
    paths = [os.path.join(root, name) for name in sorted(os.listdir(root))]
    theirs = {}
    for sample in webdataset.WebDataset(paths, shardshuffle=False):
        key = os.path.basename(sample["__url__"]) + "/" + sample["__key__"]
        theirs[key] = {name: data for name, data in sample.items() if not name.startswith("__")}

    stream = pfs.IterableDataset(listed(root).group(), shuffle=True, batch_size=2)
    ours = flat(loader_of(stream, workers=2, batch_size=2))

    keys = [sample.pop("__key__") for sample in ours]
    assert len(stream) == len(keys) == len(theirs) == 38
    assert keys != sorted(keys)
    assert dict(zip(keys, ours)) == theirs


def test_tar_of_tars_has_a_class_for_each_inner_tar(tree):
    classes = {f"n0{n}.tar": tarred({f"n0{n}_{i}.JPEG": b"%d" % n for i in (1, 2)}) for n in (1, 0)}
    root = tree({"train.tar": tarred(classes)}) + "/train.tar"

    dataset = pfs.Dataset(root, archives=True, target="folder", extensions="jpeg")

    assert dataset.classes == ["n00.tar", "n01.tar"]
    assert list(dataset) == [(b"0", 0), (b"0", 0), (b"1", 1), (b"1", 1)]


@pytest.mark.needs("PIL")
def test_image_folder_loads_members(tree):
    from .test_examples import png

    root = tree({"cat.tar": tarred({"1.png": png(1)}), "dog/more.zip": zipped({"2.png": png(2)})})

    dataset = pfs.ImageFolder(root, lambda image: image.getpixel((0, 0))[0], archives=True)

    assert dataset.classes == ["cat.tar", "dog"]
    assert list(dataset) == flat(loader_of(dataset, 1, 2)) == [(1, 0), (2, 1)]


@pytest.mark.once
def test_spawned_worker_and_pickle_read_every_kind_of_archive(tree):
    members = {"b": b"2", "a": b"1"}
    packed = {
        "a.tar": tarred(members),
        "b.zip": zipped(members),
        "c.tgz": tarred(members, mode="w:gz"),
    }
    dataset = pfs.Dataset(tree(packed), archives=True)

    spawned = flat(loader_of(dataset, workers=1, start_method="spawn"))

    assert spawned == list(pickle.loads(pickle.dumps(dataset))) == [b"1", b"2"] * 3


def test_local_cache_serves_members_and_never_those_of_a_rewritten_shard(tree, tmp_path):
    root, options = tree({"a.tar": tarred({"1": b"old"})}), {"local_cache": tmp_path / "cache"}
    dataset = pfs.Dataset(root, archives=True, **options)
    first = dataset[0]

    with open(root + "/a.tar", "wb") as file:
        file.write(tarred({"1": b"new"}))
    os.utime(root + "/a.tar", (1, 1))

    assert (first, dataset[0]) == (b"old", b"old")
    assert pfs.Dataset(root, archives=True, **options)[0] == b"new"


def test_member_can_be_given_as_an_open_file(tree):
    dataset = pfs.Dataset(tree(SHARDS), lambda file: file.read(), read="file", archives=True)

    assert dataset[0] == b"000000" * 10


@pytest.mark.once
@pytest.mark.needs("PIL")
def test_example_is_killed_on_two_ranks_and_ends_the_epoch_on_three():
    done = programs.run(
        [sys.executable, os.path.join(programs.PROJECT, "examples/train_shards.py")]
    )

    assert done.stdout.decode().splitlines() == [
        "2 ranks were killed, with 96 samples in their last checkpoint",
        "3 ranks ended the epoch: 240 samples, 240 of them distinct",
    ], done.stderr.decode()
