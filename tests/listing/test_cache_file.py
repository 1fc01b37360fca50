"""The cache file is never a sample, never takes a saved selection's place, and stays shared."""

import os
import stat

import pytest

import parallel_fs_dataset as pfs
from tests.support.trees import Link, write_tree


@pytest.mark.parametrize(
    "root, cache",
    [("link", "data/cache"), ("data", "link/cache"), ("link", "other/new/cache"), ("data", "file")],
)
def test_cache_in_the_tree_is_refused_under_any_name(tree, root, cache):
    links = {"link": Link("data"), "other": Link("data/a"), "file": Link("data/cache")}
    top = tree({"data/a/1": b"", **links})

    with pytest.raises(ValueError, match="one of the dataset's files"):
        pfs.list_files(f"{top}/{root}", cache=f"{top}/{cache}", walkers=0)

    assert pfs.list_files(top + "/data", walkers=0).relpaths() == ["a/1"]


def test_cache_that_a_link_in_the_tree_leads_to_is_never_a_sample(tree):
    top = tree({"data/a/cache": b"a namesake", "data/linked": Link("../beside"), "beside/1": b""})
    options = {"cache": top + "/beside/cache", "walkers": 0}
    assert pfs.list_files(top + "/data", **options).relpaths() == ["a/cache", "linked/1"]

    with pytest.raises(ValueError, match="one of the dataset's files"):
        pfs.list_files(top + "/data", **options)


SAVED = {
    "sliced": lambda root: pfs.list_files(root, walkers=0)[:1],
    "filtered": lambda root: pfs.list_files(root, walkers=0, extensions="jpg"),
    "reordered": lambda root: pfs.list_files(root, walkers=0)[::-1],
    "sized": lambda root: pfs.list_files(root, walkers=0, stat=True),
    "elsewhere": lambda root: pfs.FileIndex.from_paths(["1.jpg", "2.txt"], "/elsewhere"),
}


@pytest.mark.parametrize("refresh", ["changed", "all"])
@pytest.mark.parametrize("kind", SAVED)
def test_saved_index_that_holds_something_else_is_kept(tree, tmp_path, kind, refresh):
    root, file = tree(["1.jpg", "2.txt"]), tmp_path / "saved"
    SAVED[kind](root).save(file)
    before = file.read_bytes()

    with pytest.warns(UserWarning, match="not a cache, and it differs from this listing"):
        index = pfs.list_files(root, cache=file, refresh=refresh, walkers=0)

    assert (len(index), file.read_bytes()) == (2, before)


def test_saved_index_of_the_same_files_becomes_the_cache(tree, tmp_path):
    root, file = tree(["1.jpg"]), tmp_path / "saved"
    pfs.list_files(root, walkers=0).save(file)

    with pytest.warns(UserWarning, match="replaces it"):
        pfs.list_files(root, cache=file, walkers=0)

    assert pfs.list_files(root, cache=file, refresh="never").stats.directories_read == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as two users needs root")
@pytest.mark.parametrize("user, owner", [(0, 1001), (1002, 1002)])
def test_shared_cache_keeps_its_group_and_mode(tree, user, owner):
    top = tree(["data/1"])
    os.chmod(top, 0o777)
    pfs.list_files(top + "/data", cache=top + "/cache", walkers=0)
    os.chown(top + "/cache", 1001, 2000)
    os.chmod(top + "/cache", 0o660)
    write_tree(top, ["data/2"])

    child = os.fork()
    if not child:
        try:
            os.chroot(top)  # the folders above it are closed to other users
            os.setgroups([2000])
            os.setgid(user)
            os.setuid(user)
            pfs.list_files("/data", cache="/cache", walkers=0)
        finally:
            os._exit(0)
    os.waitpid(child, 0)

    status = os.stat(top + "/cache")
    assert len(pfs.FileIndex.load(top + "/cache")) == 2
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (owner, 2000, 0o660)
