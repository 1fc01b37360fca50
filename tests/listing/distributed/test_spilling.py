"""Past its memory budget, rank 0 keeps what the ranks find in a temporary file."""

import errno
import tempfile
from unittest import mock

import parallel_fs_dataset as pfs
from parallel_fs_dataset.index.build import spool

from .orders import CLASSES, the_one, together


def spilling(root, open_file=None):
    opener = mock.patch("tempfile.TemporaryFile", wraps=open_file or tempfile.TemporaryFile)
    with mock.patch.object(spool, "MEMORY_BUDGET", 100), opener as opened:
        return together(root, stat=True), opened.call_count


def full_disk(**options):
    return open("/dev/full", "wb")


def test_spilled_listing_is_the_same(job, tree):
    root = tree({name: bytes(size) for size, name in enumerate(CLASSES)})

    indexes, files_opened = zip(*job.call(spilling, root))

    assert files_opened == (1, 0, 0, 0)
    assert list(indexes) == [pfs.list_files(root)] * 4
    assert [index.sizes.tolist() for index in indexes] == [list(range(80))] * 4


def test_full_disk_is_raised_on_all_with_the_way_out(job, tree):
    error = the_one(job.call(spilling, tree(CLASSES), full_disk))

    assert error.errno == errno.ENOSPC
    assert error.strerror.startswith("rank 0: ")
    assert "set TMPDIR" in error.strerror
