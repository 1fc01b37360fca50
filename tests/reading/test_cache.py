"""The local cache serves only whole, current copies, and any trouble with it costs only speed."""

import contextlib
import errno
import multiprocessing
import os
import random
import shutil
import stat
import subprocess
import warnings
from pathlib import Path

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.reading import FileReader, cache, read_options
from parallel_fs_dataset.reading.ledger import Ledger

from .storages import CONTENTS, NAMES, watched

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def reader_of(index, folder, size=None, timeout=300):
    return FileReader([unwrap(index)], read_options(timeout, folder, size))


def epoch(reader, seed=0):
    """Read in a shuffled order, and return the contents in the index's."""
    order = random.Random(seed).sample(range(reader.starts[-1]), reader.starts[-1])
    return [contents for _, contents in sorted(zip(order, reader.read_each(order)))]


def copies_in(folder):
    return sorted(folder.glob("*/*/*"))


@contextlib.contextmanager
def one_warning(words):
    with pytest.warns(UserWarning, match=words) as caught:
        yield
    assert len(caught) == 1


@pytest.mark.parametrize("has_sizes", [True, False])
def test_second_epoch_asks_the_mount_nothing(each_twin, tree, slow_mount, folder, has_sizes):
    mount = slow_mount(tree(NAMES))
    reader = reader_of(pfs.list_files(mount.path, walkers=0, stat=has_sizes), folder)
    mount.requests()
    child = multiprocessing.get_context("fork").Process(target=epoch, args=[reader])
    child.start()
    child.join()
    assert mount.requests()["open"] == 100

    assert epoch(reader, seed=1) == CONTENTS
    assert not any(mount.requests().values())


@pytest.mark.needs("s3fs")
def test_second_job_makes_no_request_to_the_bucket(slow_s3, folder):
    bucket = slow_s3(NAMES[:20])
    index = pfs.list_files(bucket.url, storage_options=bucket.options, walkers=0, stat=True)
    bucket.requests()

    assert epoch(reader_of(index, folder)) == epoch(reader_of(index, folder), 1) == CONTENTS[:20]
    assert bucket.requests() == {"object": 20}


def test_room_for_half_gives_half_the_hits_and_one_warning(tree, folder):
    files = {name: os.urandom(992) for name in NAMES}  # a seal makes 1000
    index, storage = watched(tree(files), latency=0, stat=True)
    reader = reader_of(index, folder, "50k")

    with one_warning("is full.*local_cache_size"):
        assert [epoch(reader, seed) for seed in range(3)] == [list(files.values())] * 3

    assert len(storage.sizes) == 100 + 50 + 50
    assert sum(copy.stat().st_size for copy in copies_in(folder)) == 50_000


def test_processes_that_fill_one_cache_keep_to_its_size(tree, folder):
    index = pfs.list_files(tree({name: os.urandom(92) for name in NAMES}), walkers=0, stat=True)

    def fill(part):
        warnings.simplefilter("ignore")
        reader = reader_of(part, folder, 6000)
        [reader.read([at]) for at in range(len(part))]

    fork = multiprocessing.get_context("fork").Process
    jobs = [fork(target=fill, args=[index[at::4]]) for at in range(4)]
    [job.start() for job in jobs]
    [job.join() for job in jobs]

    assert [job.exitcode for job in jobs] == [0] * 4
    assert 57 <= len(copies_in(folder)) <= 60


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:5],
        lambda data: data[:-1],
        lambda data: data[:-8],
        lambda data: data[:4096],
        lambda data: bytes(len(data)),
        lambda data: data[:4096] + bytes(4096) + data[8192:],
        lambda data: bytes([data[0] ^ 1]) + data[1:],
        lambda data: data + b"more",
    ],
)
def test_damaged_copy_is_never_served_and_is_replaced(each_twin, tree, folder, damage):
    contents = os.urandom(10_000)
    index, storage = watched(tree({"a": contents}), latency=0, stat=True)
    reader = reader_of(index, folder)
    epoch(reader)
    (copy,) = copies_in(folder)

    copy.write_bytes(damage(copy.read_bytes()))

    assert epoch(reader) == epoch(reader) == [contents]
    assert len(storage.sizes) == 2


@pytest.mark.parametrize("has_sizes", [True, False])
@pytest.mark.parametrize("new, later", [(b"new", 1), (b"longer", 0), (b"", 0)])
def test_changed_file_is_read_anew_and_takes_the_old_copys_place(
    each_twin, tree, folder, new, later, has_sizes
):
    path = Path(tree({"a": b"old"}), "a")
    mtime = path.stat().st_mtime_ns

    def read():
        return epoch(reader_of(pfs.list_files(path.parent, walkers=0, stat=has_sizes), folder))

    assert read() == [b"old"]
    path.write_bytes(new)
    os.utime(path, ns=(mtime, mtime + later))

    assert read() == read() == [new]
    assert len(copies_in(folder)) == 1


def test_roots_with_the_same_names_sizes_and_times_are_kept_apart(tree, folder):
    roots = [tree({"a": b"one"}), tree({"a": b"two"})]
    for root in roots:
        os.utime(root + "/a", (1, 1))
    indexes = [pfs.list_files(root, walkers=0, stat=True) for root in roots] * 2

    assert [epoch(reader_of(index, folder)) for index in indexes] == [[b"one"], [b"two"]] * 2


@pytest.mark.needs("s3fs")
def test_no_name_leads_out_of_the_folder(slow_s3, tmp_path):
    keys = ["../../../up", "a/../../b", "x" * 900]
    bucket = slow_s3(keys)
    options = {"storage_options": bucket.options, "walkers": 0, "stat": True, "hidden": True}
    index = pfs.list_files(bucket.url, **options)
    folder = tmp_path / "a/b/c/cache"

    contents = epoch(reader_of(index, folder))

    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "ledger"]
    assert sorted(files) == copies_in(folder)
    assert len(files) == sum(isinstance(one, bytes) for one in contents) >= 1


def test_nobody_else_can_enter_whatever_the_umask(tree, folder):
    index = pfs.list_files(tree(["a", "b"]), walkers=0, stat=True)
    before = os.umask(0)
    try:
        epoch(reader_of(index[:1], folder))
        next(folder.iterdir()).chmod(0o755)
        epoch(reader_of(index, folder))
    finally:
        os.umask(before)

    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")} == {0o600, 0o700}


@needs_root
def test_folder_of_another_user_is_neither_read_nor_written(each_twin, tree, folder):
    index, storage = watched(tree(["a", "b"]), latency=0, stat=True)
    epoch(reader_of(index[:1], folder))
    for path in folder.rglob("*"):
        os.chown(path, 12345, -1)

    with one_warning("another user"):
        assert epoch(reader_of(index, folder)) == [b"a", b"b"]

    assert (len(storage.sizes), len(copies_in(folder))) == (3, 1)


def test_link_in_place_of_our_folder_is_not_written_through(tree, folder, tmp_path):
    folder.mkdir()
    (tmp_path / "elsewhere").mkdir()
    (folder / f"pfsd-{os.geteuid()}").symlink_to(tmp_path / "elsewhere")

    with one_warning("cannot be written"):
        assert epoch(reader_of(pfs.list_files(tree(["a"]), walkers=0), folder)) == [b"a"]

    assert os.listdir(tmp_path / "elsewhere") == []


def test_removed_cache_is_filled_again_with_one_warning(tree, folder):
    index, storage = watched(tree(NAMES), latency=0, stat=True)
    reader = reader_of(index, folder, 1100)
    epoch(reader)

    shutil.rmtree(folder)

    with one_warning("was removed"):
        assert epoch(reader) == epoch(reader) == CONTENTS
    assert len(storage.sizes) == 200


def test_file_in_place_of_the_folder_costs_one_warning(tree, folder):
    folder.write_bytes(b"mine")
    reader = reader_of(pfs.list_files(tree(NAMES), walkers=0), folder)

    with one_warning("cannot be written"):
        assert epoch(reader) == epoch(reader) == CONTENTS

    assert folder.read_bytes() == b"mine"


def test_read_only_cache_serves_what_it_has(tree, folder, slow_mount):
    index, storage = watched(tree(NAMES[:20]), latency=0, stat=True)
    epoch(reader_of(index[:10], folder))

    with one_warning("Read-only file system"):
        assert epoch(reader_of(index, slow_mount(folder).path)) == CONTENTS[:20]

    assert len(storage.sizes) == 20


@pytest.fixture
def small_disk(folder):
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", str(folder)]
    if subprocess.run(command, stderr=subprocess.DEVNULL).returncode:
        pytest.skip("needs root, to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", str(folder)], check=True)


@pytest.mark.parametrize("size, words", [(None, "is full"), ("1G", "No space left")])
def test_full_disk_costs_one_warning_and_by_default_a_tenth_stays_free(
    tree, small_disk, size, words
):
    files = {name: os.urandom(20_000) for name in NAMES}
    reader = reader_of(pfs.list_files(tree(files), walkers=0, stat=True), small_disk, size)

    with one_warning(words):
        assert epoch(reader) == epoch(reader, 1) == list(files.values())

    disk = os.statvfs(small_disk)
    assert {copy.stat().st_size for copy in copies_in(small_disk)} == {20_008}
    assert (0.08 if size is None else 0) <= disk.f_bavail / disk.f_blocks < 0.15


def test_cache_that_stops_answering_costs_one_timeout(tree, folder, never, idle_time, monkeypatch):
    monkeypatch.setattr(cache.CacheWriter, "write", lambda *_: never.wait())
    reader = reader_of(pfs.list_files(tree(NAMES), walkers=0, stat=True), folder, timeout=0.3)

    with one_warning("no answer"):
        assert epoch(reader) == epoch(reader) == CONTENTS


@pytest.mark.parametrize("keeps_ledger", [True, False])
def test_room_that_a_cleaner_made_is_used_again(tree, folder, keeps_ledger):
    index = pfs.list_files(tree(NAMES[:20]), walkers=0, stat=True)
    epoch(reader_of(index[:10], folder, 110))
    (ledger,) = folder.glob("*/ledger")
    os.utime(ledger, (1, 1))
    for path in copies_in(folder)[:5] + [ledger] * (not keeps_ledger):
        path.unlink()

    with one_warning("is full"):
        epoch(reader_of(index[10:], folder, 110))

    assert len(copies_in(folder)) == 10


def test_opening_and_adding_to_a_cache_lists_nothing(tree, folder, monkeypatch):
    index = pfs.list_files(tree(NAMES), walkers=0, stat=True)
    epoch(reader_of(index[:50], folder, "1M"))
    monkeypatch.setattr(Ledger, "_subfolders", lambda _: pytest.fail("listed"))

    assert epoch(reader_of(index, folder, "2M")) == CONTENTS
    assert len(copies_in(folder)) == 100


def test_failed_read_is_not_kept(tree, folder):
    index, storage = watched(tree(["a"]), latency=0)
    storage.faults = {b"a": iter([errno.EIO])}
    reader = reader_of(index, folder)

    assert (epoch(reader)[0].errno, epoch(reader)) == (errno.EIO, [b"a"])


@pytest.mark.parametrize(
    "size, expected",
    [("200G", 200e9), ("1.5 MiB", 1.5 * 2**20), ("10kb", 1e4), ("512", 512), (2e9, 2e9), (0, 0)],
)
def test_size_is_read_as_people_write_it(folder, size, expected):
    assert read_options(local_cache=folder, local_cache_size=size).cache is cache.cache_in(
        str(folder), int(expected)
    )


@pytest.mark.parametrize(
    "options, error",
    [
        ({"local_cache": True}, TypeError),
        ({"local_cache": ""}, ValueError),
        ({"local_cache": "s3://bucket"}, ValueError),
        ({"local_cache_size": "1G"}, ValueError),
        ({"local_cache": "c", "local_cache_size": "lots"}, ValueError),
        ({"local_cache": "c", "local_cache_size": -1}, ValueError),
        ({"local_cache": "c", "local_cache_size": True}, TypeError),
    ],
)
def test_option_that_makes_no_sense_is_refused(options, error):
    with pytest.raises(error, match="local_cache"):
        read_options(**options)
