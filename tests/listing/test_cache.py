"""The cache file: whose it is, and what happens when it is damaged, contested or out of reach."""

import multiprocessing
import os
import pathlib
import random
import resource
import signal
import sys
import time
import warnings

import pytest

import parallel_fs_dataset as pfs
from tests.support.clock import await_file_clock
from tests.support.saved import assert_same, resealed
from tests.support.storages import LocalStorage
from tests.support.trees import Link, write_tree

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PETS = ["cat/1.jpg", "cat/2.txt", "cat/.junk", "cat/young/3.jpg", "dog/4.jpg"]
FORK = multiprocessing.get_context("fork")


@pytest.fixture
def root(tree):
    return tree(PETS)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def listed(root, cache, **options):
    await_file_clock()
    return pfs.list_files(root, cache=cache, **{"walkers": 0, **options})


def test_never_trusts_the_cache_and_does_not_touch_the_root(root, cache):
    first = listed(root, cache, refresh="never")
    os.rename(root, root + "-gone")

    second = listed(root, cache, refresh="never")

    assert_same(second, first)
    assert (first.stats.directories_read, second.stats.directories_read) == (4, 0)


def test_never_repeats_what_was_skipped(tree, cache):
    root = tree({"file": b"", "gone": Link("nowhere")})
    for _ in range(2):
        with pytest.warns(UserWarning, match="skipped 1"):
            index = listed(root, cache, refresh="never", on_list_error="skip")

    assert [error.filename for error in index.errors] == [root + "/gone"]


def test_all_reads_everything_and_renews_the_cache(root, cache):
    listed(root, cache)
    write_tree(root, ["dog/5.jpg"])

    assert listed(root, cache, refresh="all").stats.directories_read == 4
    assert len(listed(root, cache, refresh="never")) == 5


@pytest.mark.parametrize("options", [{}, {"stat": True}], ids=str)
def test_cache_is_not_rewritten_when_nothing_has_changed(root, cache, options):
    listed(root, cache, **options)
    os.link(cache, str(cache) + "-before")

    listed(root, cache, **options)

    assert os.path.samefile(cache, str(cache) + "-before")


@pytest.mark.parametrize(
    "options",
    [
        {"extensions": "jpg"},
        {"include": "dog"},
        {"exclude": "dog"},
        {"hidden": True},
        {"max_depth": 2},
        {"follow_symlinks": False},
        {"stat": True},
        {"trust_extensions": True},
        {"on_list_error": "skip"},
    ],
    ids=str,
)
def test_cache_of_other_options_is_not_used(root, cache, options):
    listed(root, cache)

    index = listed(root, cache, refresh="never", **options)

    assert_same(index, pfs.list_files(root, walkers=0, **options))
    assert index.stats.directories_read == index.stats.directories


def test_options_that_leave_the_result_alone_share_a_cache(root, cache):
    listed(root, cache, extensions=["jpg", "txt"])

    index = listed(root + "/", cache, extensions=[".TXT", "jpg"], concurrency=3, stall_timeout=None)

    assert index.stats.directories_read == 0


def test_cache_of_another_root_or_endpoint_is_not_used(tree, root, cache):
    class Elsewhere(LocalStorage):
        location = "another endpoint"

    listed(tree(["other"]), cache)

    assert len(listed(root, cache, refresh="never")) == 4
    assert listed(Elsewhere(root), cache, refresh="never").stats.directories_read == 4


def test_true_keeps_a_file_for_each_listing_and_none_in_the_dataset(root, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    before = [(folder, os.stat(folder).st_ctime_ns) for folder, _, _ in os.walk(root)]

    reads = [listed(root, True, hidden=hidden).stats.directories_read for hidden in [0, 1, 0, 1]]

    assert reads == [4, 4, 0, 0]
    assert len(os.listdir(tmp_path / "home/.cache/parallel_fs_dataset")) == 2
    assert before == [(folder, os.stat(folder).st_ctime_ns) for folder, _, _ in os.walk(root)]


def test_true_follows_xdg_cache_home(root, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))

    index = listed(root, True)

    assert [pfs.FileIndex.load(path) for path in tmp_path.glob("xdg/*/*")] == [index]


def test_cache_may_lie_in_the_root_only_where_it_is_not_listed(root):
    with pytest.raises(ValueError, match="would be one of the dataset's files"):
        listed(root, root + "/cat/index")

    assert listed(root, root + "/.index") == listed(root, root + "/.index")


@pytest.mark.parametrize("refresh", ["changed", "never", "all"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: data[:3],
        lambda data: b"",
        lambda data: data.replace(b"4.jpg", b"5.jpg"),
        lambda data: bytes(64) + data[64:],
    ],
    ids=["cut", "stump", "emptied", "altered", "start lost"],
)
def test_damaged_cache_is_rebuilt_with_a_warning(root, cache, damage, refresh):
    first = listed(root, cache)
    cache.write_bytes(damage(cache.read_bytes()))

    with pytest.warns(UserWarning, match="rebuild"):
        assert listed(root, cache, refresh=refresh) == first

    assert listed(root, cache).stats.directories_read == 0


@pytest.mark.parametrize("refresh", ["changed", "never", "all"])
def test_file_that_was_never_an_index_is_an_error_and_stays(root, cache, refresh):
    cache.write_bytes(b"path,label\n")

    with pytest.raises(pfs.IndexFormatError, match="will not be overwritten"):
        listed(root, cache, refresh=refresh)

    assert cache.read_bytes() == b"path,label\n"


def test_file_that_appears_during_the_listing_stays(root, cache):
    with pytest.warns(UserWarning, match="another file has taken its place"):
        listed(root, cache, progress=lambda _: cache.write_bytes(b"notes"))

    assert cache.read_bytes() == b"notes"


@pytest.mark.parametrize(
    "make, error", [(os.mkfifo, pfs.IndexFormatError), (os.mkdir, IsADirectoryError)]
)
def test_pipe_or_folder_is_no_cache(root, cache, make, error):
    make(cache)

    with pytest.raises(error, match=str(cache)):
        listed(root, cache)


def test_cache_of_a_newer_release_is_refused_by_name_and_stays(root, cache):
    listed(root, cache)
    newer = resealed(cache.read_bytes(), version=3)
    cache.write_bytes(newer)

    with pytest.raises(pfs.IndexFormatError, match="format version 3"):
        listed(root, cache)

    assert cache.read_bytes() == newer


def test_saved_part_of_a_listing_is_not_taken_for_a_cache(root, cache):
    pfs.list_files(root, walkers=0)[:1].save(cache)

    with pytest.warns(UserWarning, match="not a cache"):
        assert len(listed(root, cache, refresh="never")) == 4


def test_read_only_cache_is_used_and_a_change_gives_a_warning(root, tree, slow_mount):
    folder = tree([])
    listed(root, folder + "/cache")
    cache = slow_mount(folder).path + "/cache"
    assert listed(root, cache).stats.directories_read == 0
    write_tree(root, ["dog/5.jpg"])

    with pytest.warns(UserWarning, match="cannot write the cache"):
        assert len(listed(root, cache)) == 5


def test_unreadable_cache_gives_a_warning_and_the_listing(root, tree, slow_mount):
    cache = slow_mount(tree(["cache@eio"])).path + "/cache@eio"

    with pytest.warns(UserWarning, match="cannot read the cache .* Input/output error"):
        assert len(listed(root, cache)) == 4


def test_cache_on_a_dead_mount_is_a_stall_and_no_hang(root, tree, slow_mount):
    cache = slow_mount(tree(["cache@hang"])).path + "/cache@hang"

    with pytest.raises(pfs.ListingStalledError) as caught:
        listed(root, cache, stall_timeout=0.3)

    assert caught.value.filename == cache


def in_a_child(action):
    """Start the action in a fork. Return the process, and a function that gives the result."""
    ours, theirs = multiprocessing.Pipe()
    child = FORK.Process(target=lambda: theirs.send(action()))
    child.start()
    theirs.close()
    return child, ours.recv


def test_full_disk_gives_a_warning_and_the_listing_and_leaves_the_old_cache(root, cache):
    listed(root, cache)
    old = cache.read_bytes()
    write_tree(root, ["dog/5.jpg"])

    def fill_disk(_):
        sys.dont_write_bytecode = True  # or one cut short would be kept
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2,) * 2)

    def list_on_a_full_disk():
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            return len(listed(root, cache, progress=fill_disk)), [str(w.message) for w in said]

    child, result = in_a_child(list_on_a_full_disk)
    count, said = result()
    child.join()

    assert (count, len(said), cache.read_bytes()) == (5, 1, old)
    assert f"cannot write the cache '{cache}': File too large" in said[0]


def test_failed_listing_leaves_the_old_cache_whole(root, cache):
    listed(root, cache)
    old = cache.read_bytes()
    write_tree(root, {"dog/gone": Link("nowhere")})

    with pytest.raises(FileNotFoundError):
        listed(root, cache)

    assert cache.read_bytes() == old


def test_eight_processes_that_start_at_once_all_get_the_right_index(root, tmp_path):
    cache, barrier = tmp_path / "new/folder/cache", FORK.Barrier(8)

    def list_thrice():
        await_file_clock()
        barrier.wait()
        return [pfs.list_files(root, cache=cache, walkers=count).relpaths() for count in (1, 0, 0)]

    children = [in_a_child(list_thrice) for _ in range(8)]
    results = [result() for _, result in children]
    for child, _ in children:
        child.join()

    assert results == [[pfs.list_files(root, walkers=0).relpaths()] * 3] * 8
    assert os.listdir(cache.parent) == ["cache"]
    assert listed(root, cache).stats.directories_read == 0


def test_sigkill_at_any_moment_of_a_refresh_leaves_a_whole_cache(root, cache):
    moments = random.Random(7)
    listed(root, cache)

    def refresh_for_ever():
        while True:
            for hidden in (True, False):
                pfs.list_files(root, cache=cache, walkers=0, hidden=hidden)

    for _ in range(10):
        child, _ = in_a_child(refresh_for_ever)
        time.sleep(moments.uniform(0, 0.05))
        os.kill(child.pid, signal.SIGKILL)
        child.join()

        assert len(pfs.FileIndex.load(cache)) in (4, 5)
        assert len(listed(root, cache)) == 4


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_index_from_a_mapped_cache_outlives_the_file(tree, cache, monkeypatch, start_method):
    monkeypatch.setattr("parallel_fs_dataset.listing.cache._MAP_FROM", 0)
    monkeypatch.setattr("parallel_fs_dataset.index.file_format.loading.SHARE_FROM", 0)
    root = tree(PETS)
    first = listed(root, cache).relpaths()
    mapped = listed(root, cache, walkers=1, start_method=start_method)
    assert str(cache) in pathlib.Path("/proc/self/maps").read_text()

    write_tree(root, ["ant/0.jpg"])
    listed(root, cache)
    os.unlink(cache)

    assert (mapped.relpaths(), mapped.stats.directories_read) == (first, 0)
