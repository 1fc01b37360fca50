"""Reading members: in any order, in workers, and compressed tars without inflating them again."""

import errno
import io
import os
import random
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.archives import compression
from tests.support.archives import below, listed, pairs, tarred, zipped

LARGE = bytes(range(256)) * 3000


def shuffled(items):
    return random.Random(0).sample(list(items), len(items))


@pytest.fixture
def passes(tmp_path):
    """Return a function that counts the passes over compressed tars, in forks too."""
    log, start = tmp_path / "passes", compression.Decompressed.__init__

    def logged(*arguments):
        with open(log, "ab") as file:
            file.write(b"+")
        start(*arguments)

    def count():
        passes = len(log.read_bytes())
        log.write_bytes(b"")
        return passes

    with mock.patch.object(compression.Decompressed, "__init__", logged):
        yield count


@pytest.fixture
def full_disk():
    status = os.statvfs_result((4096, 4096, 1000, 1, 1, 0, 0, 0, 0, 255))
    return mock.patch.object(os, "fstatvfs", return_value=status)


@pytest.mark.parametrize("order", [list, shuffled, lambda rows: [*rows[::-1], 3, 3, 4, 3]])
def test_members_are_read_in_any_order(tree, order):
    members = dict(shuffled({**pairs(30, size=700), "empty": b"", "large": LARGE}.items()))
    packed = {
        "a.tar": tarred(members),
        "b.zip": zipped(members),
        "c.tgz": tarred(members, mode="w:gz"),
    }
    expected = {"loose": b"loose"}
    for name in packed:
        expected.update(below(name, members))
    index = listed(tree({**packed, "loose": b"loose"}))
    positions = order(range(len(index)))

    assert list(index.read_many(positions)) == [expected[index.relpath(at)] for at in positions]


@pytest.mark.parametrize("pack", [tarred, zipped, lambda members: zipped(members, method=0)])
def test_open_member_seeks_and_ends_where_the_member_does(archive, pack):
    index = listed(archive(pack({"a": LARGE, "b": b"next"})))

    with index.open(0) as file:
        assert file.seek(-5, io.SEEK_END) == len(LARGE) - 5
        assert (file.read(99), file.read(), file.name) == (LARGE[-5:], b"", index[0])
        file.seek(70_000)
        assert file.read() == LARGE[70_000:]


def test_reading_many_archives_keeps_few_open(tree):
    modes = ["w", "w:gz"] * 40
    index = listed(tree({f"{n}.tar": tarred({"1": b"1"}, mode=m) for n, m in enumerate(modes)}))
    before = len(os.listdir("/proc/self/fd"))

    most = max(len(os.listdir("/proc/self/fd")) for _ in index.read_many(range(len(index))))

    assert most - before < 40


def test_compressed_tar_in_order_takes_one_pass_an_epoch_and_no_disk(archive, passes, full_disk):
    members = dict(sorted(pairs(400, size=99).items()))
    index = listed(archive(tarred(members, mode="w:gz")))
    passes()

    with full_disk:
        epochs = [list(index.read_many(range(len(index)))), [*map(index.read, range(len(index)))]]

    assert (epochs, passes()) == ([list(members.values())] * 2, 2)


def test_compressed_tar_out_of_order_is_unpacked_once(archive, passes):
    members = dict(shuffled(pairs(100).items()))
    index = listed(archive(tarred(members, mode="w:gz")))
    passes()

    epochs = [list(index.read_many(range(len(index)))), [*map(index.read, range(len(index)))]]

    assert epochs == [[members[path] for path in index.relpaths()]] * 2
    assert passes() == 2  # the first ends when the order is seen to be wrong


def test_compressed_tar_that_would_fill_the_disk_is_refused_out_of_order(archive, full_disk):
    path = archive(tarred(pairs(3), mode="w:gz"))
    index = listed(path)
    index.read(5)

    with full_disk, pytest.raises(OSError, match=r"half the free space.*set TMPDIR") as caught:
        index.read(0)

    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, path)


@pytest.mark.needs("torch")
def test_workers_and_epochs_share_one_unpacked_copy(archive, passes):
    from tests.datasets.streams import flat, loader_of

    members = pairs(100)
    dataset = pfs.IterableDataset(listed(archive(tarred(members, mode="w:gz"))), shuffle=True)
    passes()

    epochs = [sorted(flat(loader_of(dataset, workers=2, batch_size=8))) for _ in range(3)]

    assert epochs == [sorted(members.values())] * 3
    assert passes() <= 3  # each worker of the first epoch may have begun one
