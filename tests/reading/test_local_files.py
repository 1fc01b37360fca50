"""Local and mounted files read the same in C and in Python, cold and warm."""

import errno
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import parallel_fs_dataset as pfs
from parallel_fs_dataset import scanner
from parallel_fs_dataset.backends import storage_for
from parallel_fs_dataset.backends.reader import Range
from parallel_fs_dataset.reading import PathReader, ReadOptions, lanes
from parallel_fs_dataset.reading.attempts import start_reads
from parallel_fs_dataset.scanner import portable
from tests.support.clock import IdleClock
from tests.support.leaks import wait_until
from tests.support.programs import run, script
from tests.support.trees import Link

from .storages import CONTENTS, NAMES, helpers, outcomes_of, reading_threads, watched

SIZES = [0, 1, 7, 8, 4095, 4096, 4097, (128 << 10) - 1, 128 << 10, (128 << 10) + 1, 3 << 20]

needs_c = pytest.mark.skipif(not scanner.native, reason="needs the C extension")
needs_helper = pytest.mark.skipif(
    not scanner.native or bool(os.environ.get("LD_PRELOAD")), reason="needs the helper process"
)


def listed(root, **options):
    return pfs.list_files(root, walkers=0, **options)


def make_cold(index):
    for path in index:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.parametrize("stat", [False, True])
@pytest.mark.parametrize("where", ["warm", "cold", "mount"])
def test_files_of_any_size_come_whole_and_in_order(each_twin, tree, request, where, stat):
    files = {f"{at:02d}": os.urandom(size) for at, size in enumerate(SIZES)}
    root = tree(files)
    if where == "cold":
        make_cold(listed(root))
    if where == "mount":
        root = request.getfixturevalue("slow_mount")(root).path
    order = random.Random(0).choices(range(len(files)), k=70)

    contents = listed(root, stat=stat).read_many(order)

    assert list(contents) == [files[f"{at:02d}"] for at in order]
    assert list(map(listed(root).read, range(len(files)))) == list(files.values())


def test_file_larger_than_one_piece_and_one_move_is_whole(each_twin, tree):
    contents = os.urandom(1 << 20) * 35 + b"end"
    index = listed(tree({"large": contents}))
    make_cold(index)

    assert index.read(0) == contents


def test_each_error_belongs_to_its_own_file(each_twin, tree):
    root = tree({"a": b"a", "folder/": b"", "loop": Link("loop"), "z": b"z"})
    names = ["a", "gone", "folder", "loop", "a/below", "x" * 300, "z"]

    outcomes = outcomes_of(pfs.FileIndex.from_paths(names, root).read_many(range(len(names))))

    codes = [errno.ENOENT, errno.EISDIR, errno.ELOOP, errno.ENOTDIR, errno.ENAMETOOLONG]
    assert (outcomes[0], outcomes[-1]) == (b"a", b"z")
    assert [(error.errno, error.filename) for error in outcomes[1:-1]] == [
        (code, f"{root}/{name}") for code, name in zip(codes, names[1:])
    ]


@pytest.mark.parametrize("cold", [False, True])
def test_ranges_are_exact_and_notice_another_version(each_twin, tree, cold):
    data = os.urandom(300_000)
    root = tree({"shard": data})
    reader = storage_for(root).reader
    version = reader.version(b"shard")
    good = [(0, 0), (0, 10), (299_990, 10), (5, 290_000)]
    bad = [
        Range(b"shard", 299_990, 11),
        Range(b"shard", 0, 10, version._replace(size=5)),
        Range(b"shard", 0, 10, version._replace(mtime=5)),
    ]
    if cold:
        make_cold(listed(root))

    requests = [b"shard", *(Range(b"shard", *span, version) for span in good), *bad]
    outcomes = start_reads(reader, requests, 1e9, 100).outcomes()

    assert outcomes[:5] == [data, *(data[at : at + length] for at, length in good)]
    assert [("has changed" in str(error), error.filename) for error in outcomes[5:]] == [
        (True, root + "/shard")
    ] * 3


def test_root_may_itself_be_the_file(each_twin, tree):
    reader = storage_for(tree(["shard"]) + "/shard").reader

    assert start_reads(reader, [b"", Range(b"", 1, 2)], 9, 100).outcomes() == [b"shard", b"ha"]


def test_path_that_starts_with_a_slash_stays_below_the_root(each_twin, tree):
    reader = PathReader(storage_for(tree(["etc/passwd"])), ReadOptions())

    assert reader.read([b"/etc/passwd"] * 2) == [b"etc/passwd"] * 2


@needs_c
def test_warm_files_get_no_thread_and_are_not_read_past_their_chunk(tree, request):
    root = tree(NAMES)
    if not storage_for(root).reader.opens_at_once(b"000"):  # an overlay, as in a container
        folder = tempfile.TemporaryDirectory(dir="/dev/shm")
        request.addfinalizer(folder.cleanup)
        root = shutil.copytree(root, folder.name + "/files")
    index = listed(root, stat=True)
    if not storage_for(root).reader.opens_at_once(b"000"):
        pytest.skip("needs Linux 5.12")
    wait_until(lambda: not reading_threads())
    contents = index.read_many(range(100))
    assert next(contents) == b"000"

    with open(root + "/040", "wb") as file:
        file.write(b"new")

    assert list(contents) == [*CONTENTS[1:40], b"new", *CONTENTS[41:]]
    assert not reading_threads()


def test_storage_that_turns_fast_is_soon_read_by_one_thread_again(tree, monkeypatch):
    monkeypatch.setattr(lanes, "_READS_BETWEEN_PROBES", 50)
    monkeypatch.setattr(lanes, "perf_counter", lambda: 0)
    monkeypatch.setattr(lanes._Lane, "hurry", lambda *_: None)  # a busy machine would call it
    index, storage = watched(tree(NAMES), latency=0.001, stat=True)
    assert list(index.read_many(range(100))) == CONTENTS
    storage.overlap.most = 0

    assert list(index.read_many(range(100))) == CONTENTS
    assert storage.overlap.most == 1


def test_opens_on_a_mount_are_in_flight_together_and_made_once(each_twin, tree, slow_mount):
    names = [f"{number}@crowd" for number in range(8)]
    mount = slow_mount(tree(names), latency_ms=1)
    index = listed(mount.path, stat=True)
    mount.requests()

    assert list(index.read_many(range(8))) == [name.encode() for name in names]
    assert mount.requests()["open"] == 8


def test_links_from_a_local_folder_into_a_mount_are_read(each_twin, tree, slow_mount):
    mount = slow_mount(tree(NAMES[:40]))
    index = listed(tree({name: Link(f"{mount.path}/{name}") for name in NAMES[:40]}), stat=True)
    mount.requests()

    assert list(index.read_many(range(40))) == CONTENTS[:40]
    assert mount.requests()["open"] == 40


def test_stream_that_was_begun_before_a_fork_goes_on_in_the_child(each_twin, tree, slow_mount):
    index = listed(slow_mount(tree(NAMES), latency_ms=5).path, stat=True)
    contents = index.read_many(itertools.islice(itertools.cycle(range(100)), 200))
    first = list(itertools.islice(contents, 33))
    ours, theirs = multiprocessing.Pipe()
    fork = multiprocessing.get_context("fork").Process
    child = fork(target=lambda: theirs.send(list(contents)))

    child.start()
    theirs.close()

    assert first + ours.recv() == first + list(contents) == CONTENTS * 2
    child.join()


@needs_helper
def test_helper_holds_no_descriptor_of_ours_and_is_replaced_if_killed(tree, slow_mount):
    names = [f"{number}@crowd" for number in range(4)]
    mount = slow_mount(tree(names))
    index = listed(mount.path, stat=True)
    contents, opens = [], []
    wait_until(lambda: not helpers())
    thread = threading.Thread(target=lambda: contents.extend(index.read_many(range(4))))
    thread.start()

    def server_has_every_open():
        opens.append(mount.requests()["open"])
        return sum(opens) == 4

    (helper,) = wait_until(helpers)
    wait_until(server_has_every_open)
    wait_until(IdleClock(helper).is_idle)  # so that it holds no lock when it is killed
    wait_until(lambda: not os.listdir(f"/proc/{helper}/fd"))
    os.kill(helper, signal.SIGKILL)
    # Four more opens make the crowd, which lets the killed helper's threads end.
    crowd = [threading.Thread(target=lambda: open(index[1]).close()) for _ in range(4)]
    [one.start() for one in crowd]
    [one.join() for one in [*crowd, thread]]

    assert contents == [name.encode() for name in names]


LOW_LIMIT = """
    import os, resource, sys
    import parallel_fs_dataset as pfs

    index = pfs.list_files(sys.argv[1], walkers=0)
    expected = [name.encode() for name in index.relpaths()] * 3
    for path in index:
        with open(path) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[2]),) * 2)
    assert list(index.read_many(list(range(len(index))) * 3)) == expected
    assert not {"torch", "numpy", "fsspec"} & set(sys.modules)
"""


@pytest.mark.parametrize(
    "pure, limit", [("0", 256), ("1", 256), *[("0", 24)] * bool(scanner.native)]
)
def test_epoch_fits_a_low_limit_on_descriptors(tree, tmp_path, pure, limit):
    root = tree([str(number) for number in range(300)])

    done = run([*script(tmp_path, LOW_LIMIT), root, limit], env={"PFSD_PURE_PYTHON": pure})

    assert (done.returncode, done.stderr) == (0, b"")


@given(st.binary(max_size=300))
def test_checksum_is_the_same_in_both_twins(data):
    assert scanner.checksum(data) == portable.checksum(data) != portable.checksum(data + b"\0")
