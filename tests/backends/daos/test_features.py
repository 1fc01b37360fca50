"""What is built on ranges and versions: archives and the local cache."""

import pytest

import parallel_fs_dataset as pfs
from tests.support import archives

from .conftest import listed

pytestmark = pytest.mark.once

MEMBERS = archives.pairs(20, size=60_000)  # more than one of DAOS's chunks


def test_members_of_archives_are_listed_and_read(daos, reading_driver):
    folder = daos.folder({"a.tar": archives.tarred(MEMBERS), "b.zip": archives.zipped(MEMBERS)})
    expected = {f"{name}/{key}": MEMBERS[key] for name in ("a.tar", "b.zip") for key in MEMBERS}

    index = listed(folder, reading_driver, archives=True, walkers=2)
    alone = listed(folder, reading_driver, "a.tar", archives=True)

    assert dict(zip(index.relpaths(), index.read_many(range(len(index))))) == expected
    assert archives.contents(alone) == MEMBERS
    with index.open(1) as member:
        assert member.read() == expected[index.relpath(1)]


def test_archive_that_was_rewritten_at_the_same_size_raises(daos, any_layout):
    folder = daos.folder({"a.tar": archives.tarred({"1": b"old"})})
    index = listed(folder, archives=True)
    assert index.read(0) == b"old"

    folder.add({"a.tar": archives.tarred({"1": b"new"})})

    with pytest.raises(OSError, match="changed since it was indexed"):
        index.read(0)


@pytest.mark.needs("torch")
@pytest.mark.parametrize("stat", [False, True])
def test_local_cache_serves_only_the_version_that_it_kept(daos, any_layout, tmp_path, stat):
    folder = daos.folder({"changes": b"old", "stays": b"old"})
    folder.set_mtime("stays", 1_000_000_000)

    def epoch():
        with pfs.Dataset(listed(folder, stat=stat), local_cache=tmp_path) as dataset:
            return dataset.__getitems__([0, 1])

    assert epoch() == [b"old", b"old"]
    folder.add({"changes": b"new", "stays": b"new"})
    folder.set_mtime("stays", 1_000_000_000)  # so that only a copy can give the old bytes

    assert epoch() == [b"new", b"old"]
