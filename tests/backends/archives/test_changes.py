"""Saving, refreshing, and archives that change after they were indexed."""

import gc
import os
import pickle
import shutil

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.index.build import spool
from tests.support.archives import below, contents, listed, pairs, tarred, zipped
from tests.support.leaks import wait_until
from tests.support.saved import assert_same

OLD, SWAPPED = {"a": b"old a", "b": b"old b"}, {"b": b"new b", "a": b"new a"}
PACKS = [tarred, zipped, lambda members: tarred(members, mode="w:gz")]
TREE = {
    "0.tar": tarred({**pairs(3), ".hidden": b"", "d/in.tar": tarred(OLD)}),
    "1.zip": zipped({**pairs(3, 1), "e/f/x": b"x"}),
    "x/2.tgz": tarred(pairs(3, 2), mode="w:gz"),
    "x/loose": b"loose",
}


def rewrite(path, data, seconds_later=1):
    """Set the mtime by hand, so that nothing depends on the file system's clock."""
    before = os.stat(path).st_mtime_ns
    with open(path, "wb") as file:
        file.write(data)
    os.utime(path, ns=(0, before + seconds_later * 10**9))


def version_of(path):
    with open(path, "rb") as file:
        return file.read(9)[8]


@pytest.mark.parametrize("pack", PACKS)
@pytest.mark.parametrize(
    "members, seconds_later",
    [(SWAPPED, 1), (SWAPPED, 0), ({**OLD, "a": b"new a"}, 1), ({}, 0)],
    ids=["reordered", "reordered-with-the-old-mtime", "same-layout", "emptied"],
)
def test_changed_archive_is_an_error_that_names_it(tree, pack, members, seconds_later):
    root = tree({"a.tar": pack(OLD)})
    index = listed(root)
    rewrite(root + "/a.tar", pack(members), seconds_later)

    for read in (index.read, lambda at: index.open(at).read()):
        with pytest.raises(OSError, match="changed since it was indexed") as caught:
            read(0)
        assert caught.value.filename.startswith(root + "/a.tar")


def test_refresh_indexes_only_the_archives_that_changed(tree, tmp_path):
    root, cache = tree(TREE), tmp_path / "cache"
    first = listed(root, cache=cache)

    unchanged = listed(root, cache=cache, walkers=2)
    rewrite(root + "/1.zip", zipped(OLD))
    os.rename(root + "/x/2.tgz", root + "/x/3.tgz")
    changed = listed(root, cache=cache)

    assert_same(unchanged, first)
    assert_same(changed, listed(root))
    assert contents(changed) == contents(listed(root))
    # The two plain folders are always read, to find the archives.
    assert [each.stats.directories_read for each in (first, unchanged, changed)] == [9, 2, 4]


def test_refresh_does_not_open_an_unchanged_archive(tree, tmp_path):
    path = tree({"a.tar": tarred(OLD)}) + "/a.tar"
    listed(path, cache=tmp_path / "cache")
    rewrite(path, b"x" * len(tarred(OLD)), seconds_later=0)

    assert listed(path, cache=tmp_path / "cache").relpaths() == ["a", "b"]
    with pytest.raises(OSError, match="not a whole tar"):
        listed(path, cache=tmp_path / "cache", refresh="all")


def test_refresh_reports_an_archives_problems_again(tree, tmp_path):
    root = tree({"a.tar": tarred(OLD) + b"rest", "b.tar": tarred({"in.tar": b"junk", "1": b""})})

    for _ in range(2):
        with pytest.warns(UserWarning) as warned:
            index = listed(root, cache=tmp_path / "cache", on_list_error="skip")

        assert "after its end marker" in str(warned[0].message)
        assert [error.filename for error in index.errors] == [root + "/b.tar/in.tar"]


@pytest.mark.parametrize("key", [slice(None), slice(None, None, -1), [15, 0, 9, 15, 21]], ids=str)
def test_saved_or_pickled_index_reads_its_members(tree, tmp_path, key):
    index = listed(tree(TREE))[key]
    index.save(tmp_path / "saved")

    for copy in (pfs.FileIndex.load(tmp_path / "saved"), pickle.loads(pickle.dumps(index))):
        assert (copy, contents(copy)) == (index, contents(index))
    assert version_of(tmp_path / "saved") == 2


def test_index_without_members_is_saved_in_format_1(tree, tmp_path):
    listed(tree(["a", "b/c"])).save(tmp_path / "no archives")
    index = listed(tree(TREE))
    index[index.find(["x/loose"])].save(tmp_path / "a loose file of it")

    assert version_of(tmp_path / "no archives") == 1
    assert contents(pfs.FileIndex.load(tmp_path / "a loose file of it")) == {"x/loose": b"loose"}


def test_index_follows_archives_that_were_copied_and_still_checks_each_member(tree, tmp_path):
    index, copy = listed(tree(TREE)), tree(TREE)
    index.save(tmp_path / "saved")
    for name in TREE:
        os.utime(os.path.join(copy, name), (1, 1))

    moved = pfs.FileIndex.load(tmp_path / "saved", root=copy)

    assert contents(moved) == contents(index)
    shutil.copy(copy + "/0.tar", copy + "/1.zip")
    with pytest.raises(OSError, match="changed since it was indexed"):
        moved.read(moved.find(["1.zip/e/f/x"])[0])


def test_listing_that_spills_to_disk_keeps_its_members_places(tree, monkeypatch):
    root = tree({"a.tar": tarred(OLD), "b.zip": zipped(OLD)})
    monkeypatch.setattr(spool, "MEMORY_BUDGET", 0)

    assert contents(listed(root)) == {**below("a.tar", OLD), **below("b.zip", OLD)}


def test_indexes_of_one_root_can_be_added(tree):
    root = tree(TREE)
    parts = listed(root, include="x/"), listed(root, exclude="x/")

    assert contents(parts[0] + parts[1]) == contents(listed(root))


def test_index_that_met_an_error_closes_its_unpacked_tars_when_dropped(tree):
    root = tree({name: tarred(OLD, mode="w:gz") for name in ("a.tgz", "b.tgz")})
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))

    def read_up_to_the_error(index):
        """The error's traceback holds this frame, and so the index."""
        os.unlink(root + "/b.tgz")
        members = index.read_many([0, 2])
        assert next(members) == b"old a"
        with pytest.raises(FileNotFoundError):
            next(members)

    read_up_to_the_error(listed(root))

    def are_closed():
        gc.collect()
        return len(os.listdir("/proc/self/fd")) <= before

    wait_until(are_closed)
