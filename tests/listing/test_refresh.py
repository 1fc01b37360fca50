"""Whatever has happened to a tree, a refresh gives what a new listing would, and reads little."""

import itertools
import os
import random
import shutil
import subprocess
import time

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends.lister import DirectoryStatus, Entries, Part
from parallel_fs_dataset.backends.posix import ext4_split, volumes
from parallel_fs_dataset.backends.posix.storage import PosixStorage
from parallel_fs_dataset.index.directory_stamps import RECORD
from parallel_fs_dataset.listing import io_wait, walker
from parallel_fs_dataset.packed import UNKNOWN, pack, unpack
from parallel_fs_dataset.system.clock import now
from parallel_fs_dataset.system.mounts import Mount
from tests.support.clock import await_file_clock
from tests.support.saved import assert_same, resealed
from tests.support.storages import LocalStorage
from tests.support.trees import Link, write_tree

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

PETS = [
    "top.jpg",
    "cat/1.jpg",
    "cat/.junk",
    "cat/young/2.jpg",
    "cat-a/3.txt",
    "dog/4.jpg",
    "empty/",
]


class WithoutFastWalk(LocalStorage):
    def fast_walk(self, pending, seconds, request, previous):
        return None


class InParts(WithoutFastWalk):
    """Like DAOS: no entry types, and each directory in parts whose names interleave."""

    def scan(self, directory, part, request):
        if part is None:
            yield from (Part(1), Part(2))
        pages = list(super().scan(directory, None, request))
        names = sorted(name for page in pages for name in unpack(page.names))
        own = names[part or 0 :: 3]
        yield Entries(directory, pack(own), bytes([UNKNOWN]) * len(own), handle=pages[0].handle)


@pytest.fixture
def refresh(tmp_path):
    """List through the cache, and check the result against a listing without it."""

    def listed(root, **options):
        options = {"walkers": 0, **options}
        await_file_clock()
        index = pfs.list_files(root, cache=tmp_path / "cache", **options)
        assert_same(index, pfs.list_files(root, **{**options, "walkers": 0}))
        assert_same(pfs.FileIndex.load(tmp_path / "cache", unwrap(index).storage), index)
        return index

    return listed


@pytest.mark.parametrize("storage", [PosixStorage, WithoutFastWalk, InParts])
@pytest.mark.parametrize(
    "options", [{}, {"stat": True}, {"extensions": "jpg", "max_depth": 2}], ids=str
)
def test_build_add_one_file_build_again_reads_one_directory(tree, refresh, storage, options):
    root = tree(PETS)
    first = refresh(storage(root), **options)
    write_tree(root, ["cat/new.jpg"])

    second, third = refresh(storage(root), **options), refresh(storage(root), **options)

    assert root + "/cat/new.jpg" in second
    reads = [index.stats.directories_read for index in (first, second, third)]
    assert reads == [first.stats.directories, 1, 0]


def test_walkers_read_only_the_changed_directories(tree, refresh, start_method):
    root = tree([f"{number // 20}/{number}/file" for number in range(200)])
    refresh(root, walkers=2)
    write_tree(root, ["3/65/new", "9/199/new"])

    assert refresh(root, walkers=2, start_method=start_method).stats.directories_read == 2


@pytest.mark.parametrize("changed", [[0], [1], [0, 1], [0, 1, 2]], ids=str)
def test_folders_whose_names_begin_alike_keep_their_order(tree, refresh, changed):
    folders = ["dogs/golden retriever", "dogs/golden retriever puppy", "dogs/pug"]
    root = tree([f"{folder}/1.jpg" for folder in folders])
    refresh(root)
    write_tree(root, [f"{folders[at]}/2.jpg" for at in changed])

    index = refresh(root)

    assert (len(index), index.stats.directories_read) == (3 + len(changed), len(changed))


def test_cache_that_the_first_release_left_out_of_order_is_put_right(tree, refresh, tmp_path):
    root, cache = tree(["a/1", "b/1"]), tmp_path / "cache"
    refresh(root)
    stamps = unwrap(pfs.FileIndex.load(cache)).table.sections["stamps"].tobytes()
    _, a, b = (stamps[at : at + RECORD.size] for at in range(0, len(stamps), RECORD.size))
    swapped = cache.read_bytes().replace(b"a/\0b/\0", b"b/\0a/\0").replace(a + b, b + a)
    cache.write_bytes(resealed(swapped))
    assert pfs.FileIndex.load(cache).relpaths() == ["b/1", "a/1"]

    assert refresh(root).relpaths() == ["a/1", "b/1"]


def test_threads_do_not_each_ask_whether_the_root_has_a_stamp(tree, refresh, monkeypatch):
    probed = []

    class Counting(WithoutFastWalk):
        def probe(self, directory):
            probed.append(directory)
            return super().probe(directory)

    monkeypatch.setattr(walker, "waited_for", lambda *_: io_wait.SERVER)  # starts every thread
    refresh(Counting(tree([f"{number}/1" for number in range(40)])), concurrency=8)

    assert probed.count(b"") == 2  # the second takes the root's own stamp


def test_huge_directory_that_was_read_in_parts_is_reused(tree, refresh, monkeypatch):
    monkeypatch.setattr(ext4_split, "SPLIT_FROM", 2000)
    root = tree(
        [f"huge/{'.' * (number % 9 == 0)}{number:030d}" for number in range(4000)] + ["huge/a/1"]
    )
    refresh(root, walkers=2)
    write_tree(root, ["huge/a/2"])

    assert refresh(root, walkers=2).stats.directories_read == 1


def test_stat_sees_a_file_rewritten_in_place(tree, refresh):
    root = tree({"a/1": b"short"})
    refresh(root, stat=True)
    write_tree(root, {"a/1": b"much longer"})

    index = refresh(root, stat=True)

    assert (index.sizes.tolist(), index.stats.directories_read) == ([11], 0)


def test_change_under_a_restored_mtime_is_seen(tree, refresh):
    root = tree(PETS)
    refresh(root)
    before = os.stat(root + "/dog")
    write_tree(root, ["dog/5.jpg"])
    os.utime(root + "/dog", ns=(before.st_atime_ns, before.st_mtime_ns))

    assert root + "/dog/5.jpg" in refresh(root)


@pytest.mark.parametrize("storage", [PosixStorage, InParts])
def test_link_whose_target_goes_is_an_error_as_in_a_new_listing(tree, refresh, storage):
    elsewhere = tree(["file"])
    root = tree({"a/1": b"", "a/link": Link(elsewhere + "/file")})
    refresh(storage(root))
    os.unlink(elsewhere + "/file")

    with pytest.raises(FileNotFoundError, match="leads nowhere"):
        refresh(storage(root))


@pytest.mark.parametrize("failing_part", [None, 2])
def test_directory_that_failed_is_tried_again(tree, refresh, failing_part):
    class Failing(InParts):
        def scan(self, directory, part, request):
            if (directory, part) == (b"cat/", failing_part):
                raise OSError(5, "Input/output error")
            return super().scan(directory, part, request)

    root = tree(PETS)
    assert len(refresh(Failing(root), on_list_error="skip").errors) == 1

    assert len(refresh(root, on_list_error="skip")) == 5


def test_change_while_a_directory_is_read_is_seen_next_time(tree, refresh, tmp_path):
    class Overtaken(WithoutFastWalk):
        def scan(self, directory, part, request):
            yield from super().scan(directory, part, request)
            write_tree(self.path(directory), ["late"])

    root = tree(PETS)
    pfs.list_files(Overtaken(root), cache=tmp_path / "cache", walkers=0)

    assert root + "/dog/late" in refresh(root)


def test_listing_waits_out_the_tick_of_a_fresh_change(tree, tmp_path, monkeypatch):
    root = tree(["file"])
    seconds = [os.stat(root).st_ctime]
    monkeypatch.setattr(time, "clock_gettime", lambda _: sum(seconds))
    monkeypatch.setattr(time, "sleep", seconds.append)

    _, again = (pfs.list_files(root, cache=tmp_path / "cache", walkers=0) for _ in range(2))

    assert again.stats.directories_read == 0
    assert 0.01 < sum(seconds[1:]) < 0.05


@pytest.mark.parametrize("base", [WithoutFastWalk, InParts])
@pytest.mark.parametrize("swapped_in", ["scan", "stat_entries"])
def test_root_that_is_swapped_during_a_listing_leaves_no_stale_cache(
    tree, refresh, tmp_path, base, swapped_in
):
    top = tree({"one/a/1": b"", "one/a/2": b"", "two/a/3": b"", "root": Link("one")})
    options = {"stat": True, "on_list_error": "skip"}

    def point_at(name):
        os.unlink(top + "/root")
        os.symlink(name, top + "/root")

    def in_the_other_tree(self, *arguments):
        point_at("two")
        try:
            return tuple(getattr(base, swapped_in)(self, *arguments))
        finally:
            point_at("one")

    swapping = type("Swapping", (base,), {swapped_in: in_the_other_tree})
    await_file_clock()
    pfs.list_files(swapping(top + "/root"), cache=tmp_path / "cache", walkers=0, **options)

    assert refresh(top + "/root", **options).relpaths() == ["a/1", "a/2"]


def test_second_change_within_one_tick_of_a_coarse_clock_is_seen(tree, refresh, monkeypatch):
    monkeypatch.setattr(time, "clock_gettime", lambda _: 1_700_000_000.5)
    tick = now()

    class Coarse(WithoutFastWalk):
        def probe(self, directory):
            return DirectoryStatus(directory, (tick, tick))

    root = tree(PETS)
    refresh(Coarse(root))
    write_tree(root, ["dog/5.jpg"])

    assert root + "/dog/5.jpg" in refresh(Coarse(root))


@pytest.mark.parametrize("storage", [PosixStorage, WithoutFastWalk])
@pytest.mark.parametrize(
    "kind, age, reads",
    [
        (b"nfs4", 200, 6),
        (b"nfs4", 400, 0),
        (b"lustre", 400, 0),
        (b"fuse.s3fs", 400, 6),
        (b"", 400, 6),
    ],
)
def test_only_old_stamps_of_known_servers_are_trusted(
    tree, refresh, monkeypatch, storage, kind, age, reads
):
    root, clock = tree(PETS), time.clock_gettime
    monkeypatch.setattr(volumes, "mount_of", lambda _: Mount(kind, b"server:/data"))
    monkeypatch.setattr(time, "clock_gettime", lambda which: clock(which) + age)
    refresh(storage(root))

    assert refresh(storage(root)).stats.directories_read == reads


def test_fuse_mount_is_listed_again_with_no_request_for_each_stamp(tree, slow_mount, tmp_path):
    mount = slow_mount(tree([f"{number}/file" for number in range(30)]))
    options = {"walkers": 0, "concurrency": 1}
    pfs.list_files(mount.path, cache=tmp_path / "cache", **options)
    mount.requests()
    pfs.list_files(mount.path, **options)
    plain = sum(mount.requests().values())

    index = pfs.list_files(mount.path, cache=tmp_path / "cache", **options)

    assert index.stats.directories_read == 31
    assert sum(mount.requests().values()) < plain + 15


def test_overlay_whose_lower_layer_changed_between_mounts_is_not_stale(tree, refresh):
    layers = tree(["low/both/1", "low/under/2", "up/both/3", "up/over/4", "work/", "view/"])
    settings = f"lowerdir={layers}/low,upperdir={layers}/up,workdir={layers}/work"

    def listed():
        if subprocess.call(["mount", "-t", "overlay", "-o", settings, "none", layers + "/view"]):
            pytest.skip("mounting an overlay needs root, and cannot be done on another overlay")
        try:
            return refresh(layers + "/view")
        finally:
            subprocess.check_call(["umount", layers + "/view"])

    listed()
    write_tree(layers, ["low/both/5", "low/over/6"])

    assert len(listed()) == 6


def test_sizes_that_come_with_the_names_are_renewed(tree, refresh):
    class Sized(WithoutFastWalk):
        def scan(self, directory, part, request):
            return [
                self.stat_entries(run, request)[0] for run in super().scan(directory, part, request)
            ]

    root = tree({"a/1": b"short"})
    refresh(Sized(root))
    write_tree(root, {"a/1": b"much longer"})

    assert refresh(Sized(root)).sizes.tolist() == [11]


def test_storage_without_stamps_is_told_where_the_earlier_listing_can_be_split(tmp_path):
    names, told = [b"%04d" % number for number in range(3500)], []

    class Bucket(WithoutFastWalk):
        def probe(self, directory):
            return None

        def scan(self, directory, part, request):
            told.append(request.split_hints)
            yield Entries(b"", pack(names), b"f" * len(names))

    for _ in range(2):
        pfs.list_files(Bucket("/bucket"), cache=tmp_path / "cache", walkers=0)

    assert told == [(), (b"0998", b"1997", b"2996")]


@pytest.mark.needs("s3fs")
def test_bucket_is_listed_again_and_its_secret_is_not_kept(slow_s3, refresh, tmp_path):
    keys = [f"{number % 3}/{number}" for number in range(4500)]
    bucket = slow_s3(keys)
    refresh(bucket.url, storage_options=bucket.options)
    bucket.serve(keys[1::2] + [key + "-new" for key in keys] + ["!first", "~last/key"])

    index = refresh(bucket.url, storage_options=bucket.options)

    assert len(index) == 6752
    assert b"dummy" not in (tmp_path / "cache").read_bytes()


NAMES = ["a", "a.b", "a-", "b.jpg", "c.JPG", "d.txt", ".e", "x", "\xe9 \n"]


def disturb(top, chance):
    """Make one random change in or beside the root, and maybe hide it from mtime."""
    folders, entries = [], []
    for folder, below, files in sorted(os.walk(top)):
        folders += [folder] * (folder != top)
        entries += [os.path.join(folder, name) for name in sorted(below + files) if folder != top]
    folder, old = chance.choice(folders), chance.choice(entries or [top + b"/none"])
    new = os.path.join(folder, chance.choice(NAMES).encode())
    times = {path: os.stat(path) for path in (folder, os.path.dirname(old))}

    def remove():
        shutil.rmtree(old) if os.path.isdir(old) and not os.path.islink(old) else os.unlink(old)

    def write(path):
        if not os.path.islink(path):
            with open(path, "ab") as file:
                file.write(b"more")

    changes = [
        *[lambda: write(new), lambda: os.mkdir(new)] * 3,
        lambda: write(old),
        remove,
        lambda: os.rename(old, new),
        lambda: os.symlink(old, new),
        lambda: (remove(), os.symlink(chance.choice(entries), old)),
        lambda: (remove(), os.mkdir(old)),
    ]
    try:
        chance.choice(changes)()
        for path, status in times.items():
            if chance.random() < 0.5:
                os.utime(path, ns=(0, chance.choice([status.st_mtime_ns, 10**9])))
    except OSError:
        pass  # such as a name that is taken


OPTIONS = [
    {},
    {"stat": True},
    {"extensions": "jpg", "max_depth": 3},
    {"follow_symlinks": False, "hidden": True},
    {"follow_symlinks": False, "exclude": "x/"},
]


@pytest.mark.parametrize(
    "seed, case", list(enumerate(itertools.product([PosixStorage, InParts], OPTIONS)))
)
def test_refresh_equals_a_new_listing_after_random_changes(tree, refresh, seed, case):
    chance, (storage, options) = random.Random(seed), case
    top = tree(
        [
            f"{side}/{one}/{two}/b.jpg"
            for side in ("root", "beside")
            for one in "ax"
            for two in ("a", "a-")
        ]
    )
    spared = 0
    for _ in range(int(os.environ.get("PFSD_REFRESH_ROUNDS", 15))):
        stats = refresh(storage(top + "/root"), on_list_error="skip", **options).stats
        spared += stats.directories - stats.directories_read
        for _ in range(chance.randrange(5)):
            disturb(os.fsencode(top), chance)

    assert spared > 10
