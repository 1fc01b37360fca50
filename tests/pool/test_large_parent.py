"""A parent that is slow to fork starts its walkers as new interpreters, with the same promises."""

import errno
import multiprocessing
import os
import signal
import sys

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.pool import supervisor
from tests.support.clock import idle_clock
from tests.support.leaks import descendants, read_or_empty
from tests.support.programs import run, script
from tests.support.storages import LocalStorage
from tests.support.trees import Link

PATHS = [f"{folder}/{number}" for folder in range(9) for number in range(3)]
CAN_EXEC = sys.version_info >= (3, 10)


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(supervisor, "_SLOW_TO_FORK", 1)


def walkers():
    return [child.pid for child in multiprocessing.active_children()]


def listed(root, **options):
    """Return the paths, and for each walker whether it was a fork."""
    commands, own = {}, read_or_empty("/proc/self/cmdline")

    def watch(_):
        commands.update((pid, read_or_empty(f"/proc/{pid}/cmdline")) for pid in walkers())

    index = pfs.list_files(root, walkers=2, progress=watch, **options)
    return index.relpaths(), [command == own for command in commands.values()]


def test_listing_and_refresh_are_the_same_and_leave_nothing(tree, tmp_path):
    root = tree(PATHS)
    before = descendants(os.getpid()), len(os.listdir("/proc/self/fd"))

    outcomes = [listed(root, cache=tmp_path / "cache", exclude="x") for _ in range(2)]

    assert outcomes == [(PATHS, [not CAN_EXEC] * 2)] * 2
    assert (descendants(os.getpid()), len(os.listdir("/proc/self/fd"))) == before


def test_fork_is_kept_if_it_was_asked_for_or_the_storage_is_not_plain(tree):
    root = tree(PATHS)

    assert listed(root, start_method="fork") == listed(LocalStorage(root)) == (PATHS, [True] * 2)


def test_walkers_error_raises(tree):
    root = tree({"a/link": Link("nowhere")})

    with pytest.raises(FileNotFoundError) as caught:
        pfs.list_files(root, walkers=1)

    assert caught.value.filename == root + "/a/link"


@pytest.mark.once
def test_walker_that_dies_or_stalls_raises(tree, slow_mount):
    root = slow_mount(tree(["a@hang/1"])).path

    def kill(_):
        for pid in walkers():
            os.kill(pid, signal.SIGKILL)

    with pytest.raises(pfs.WorkerDiedError, match="SIGKILL"):
        pfs.list_files(tree(PATHS), walkers=1, progress=kill)
    with idle_clock(), pytest.raises(pfs.ListingStalledError) as caught:
        pfs.list_files(root, walkers=1, stall_timeout=0.3)

    assert (caught.value.errno, caught.value.filename) == (errno.ETIMEDOUT, root + "/a@hang")


def test_script_needs_no_guard_and_runs_once(tree, tmp_path):
    source = """
        import sys, parallel_fs_dataset as pfs
        pfs.pool.supervisor._SLOW_TO_FORK = 1
        print("started", flush=True)
        print(len(pfs.list_files(sys.argv[1], walkers=2)))
    """

    done = run([*script(tmp_path, source), tree(PATHS)])

    assert (done.stdout, done.stderr) == (b"started\n27\n", b"")
