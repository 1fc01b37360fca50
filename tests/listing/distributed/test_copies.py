"""The root is a copy on each node's own disk. Here a rank's node is a mount namespace."""

import ctypes
import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import parallel_fs_dataset as pfs

from .orders import CLASSES, Watched, rank, the_one, together

_CLONE_NEWNS = 0x20000

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="mount namespaces need root")


def on_own_disks(root, disks, **options):
    """List, with ``disks[rank]`` mounted over the root in a thread that has its own mounts."""

    def list_there():
        if rank() in disks:
            assert ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            subprocess.run(["mount", "--bind", *disks[rank()]], check=True)
        return together(root, **options)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(list_there).result()


def second_node(copy, root):
    return dict.fromkeys([2, 3], (copy, root))


def test_equal_copies_are_each_listed_once_and_give_one_index(job, tree):
    storage = Watched(tree(CLASSES))

    indexes = job.call(on_own_disks, storage, second_node(tree(CLASSES), storage.root), stat=True)

    assert indexes == [pfs.list_files(storage.root)] * 4
    assert sorted(reader for reader, _ in storage.log.reads()) == [0] * 41 + [2] * 41


@pytest.mark.parametrize(
    "copy, example",
    [
        (CLASSES[:30] + CLASSES[31:], "rank 2 lacks 'class15/a.jpg'"),
        (CLASSES[:-1], "rank 2 lacks 'class39/b.txt'"),
        ([*CLASSES, "class07/extra"], "rank 0 lacks 'class07/extra', which rank 2 has"),
        ([*CLASSES, "z/last"], "rank 0 lacks 'z/last', which rank 2 has"),
        (
            {**{name: name.encode() for name in CLASSES}, "class20/a.jpg": b"cut"},
            "'class20/a.jpg' has 13 bytes on rank 0 and 3 on rank 2",
        ),
    ],
    ids=["missing", "last missing", "extra", "extra at the end", "cut short"],
)
def test_copies_that_differ_are_refused_with_the_ranks_and_a_file(
    job, tree, tmp_path, copy, example
):
    root, cache = tree(CLASSES), tmp_path / "cache"

    errors = job.call(on_own_disks, root, second_node(tree(copy), root), stat=True, cache=cache)

    error = the_one(errors)
    assert type(error) is ValueError
    assert f"copy of rank 2, rank 3 differs from that of rank 0, rank 1: {example};" in str(error)
    assert not cache.exists()


def test_copy_that_has_fallen_behind_is_noticed_by_a_refresh(job, tree, tmp_path):
    root, copy, cache = tree(CLASSES), tree(CLASSES), tmp_path / "cache"
    first = job.call(on_own_disks, root, second_node(copy, root), cache=cache)
    os.remove(copy + "/class03/a.jpg")

    error = the_one(job.call(on_own_disks, root, second_node(copy, root), cache=cache))

    assert first == [pfs.list_files(root)] * 4
    assert "rank 2 lacks 'class03/a.jpg'" in str(error)


def test_node_without_a_copy_is_named(job, tree):
    disk = tree(["train/cat/1.jpg"])

    error = the_one(job.call(on_own_disks, disk + "/train", second_node(tree([]), disk)))

    assert (error.errno, error.filename) == (errno.ENOENT, disk + "/train")
    assert error.strerror.startswith("rank 2: ")
