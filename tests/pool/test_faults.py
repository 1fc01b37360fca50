"""The fault table: each way a walker can fail raises promptly, and leaves nothing behind."""

import contextlib
import errno
import logging
import multiprocessing
import os
import re
import signal
import sys
import sysconfig
import time

import pytest

import parallel_fs_dataset as pfs
from tests.support import faults
from tests.support.clock import idle_clock
from tests.support.leaks import children, nothing_left, read_or_empty, wait_until

GENEROUS_SECONDS = 20  # far below the default stall_timeout, which none of these may wait for

# Starting a new interpreter is slow, and how a Python does it has no bearing on these faults.
spawning_once = pytest.mark.parametrize(
    "start_method",
    ["fork", *(pytest.param(name, marks=pytest.mark.once) for name in ("spawn", "forkserver"))],
)


@contextlib.contextmanager
def raises_cleanly(error, match=None):
    with nothing_left():
        started = time.monotonic()
        with pytest.raises(error, match=match) as caught:
            yield caught
        assert time.monotonic() - started < GENEROUS_SECONDS


def exit_text(text, start_method):
    """Python 3.6's forkserver passes on no exit status."""
    return "code 255" if start_method == "forkserver" and sys.version_info[:2] == (3, 6) else text


def signal_the_idle(root, number):
    """Return a progress function that signals each walker but the one in ``@slow``."""

    idle = []

    def progress(stats):
        busy = read_or_empty(root.path(b".busy"))
        # Only once: after a death, active_children() could take the exit status for itself.
        if busy and stats.directories_pending == 1 and not idle:
            idle.extend({walker.pid for walker in multiprocessing.active_children()} - {int(busy)})
            for pid in idle:
                os.kill(pid, number)

    return progress


@pytest.mark.parametrize("fault", ["os_error", "custom_os_error", "will_not_exit"])
def test_os_error_keeps_its_class_errno_and_filename(faulty, fault, start_method):
    root = faulty(fault)

    with raises_cleanly(PermissionError) as caught:
        pfs.list_files(root, walkers=2, start_method=start_method)

    assert (caught.value.errno, caught.value.filename) == (errno.EACCES, f"{root.root}/@{fault}")
    assert "faults.py" in str(caught.value.__cause__)


@pytest.mark.parametrize(
    "fault, error, message",
    [
        ("stop_iteration", Exception, "StopIteration"),
        ("system_exit", RuntimeError, "SystemExit"),
        ("unpicklable_error", RuntimeError, "ValueError.*holds a lock"),
        ("unpicklable_result", TypeError, "pickle"),
        ("result_that_fails_to_unpickle", RuntimeError, "unpickled.*bad bytes"),
        ("broken_pipe", pfs.WorkerDiedError, "exited with code"),
    ],
)
@spawning_once
def test_no_error_is_swallowed_on_its_way(faulty, fault, error, message, start_method):
    root = faulty(fault)

    with raises_cleanly(error, message):
        pfs.list_files(root, walkers=2, start_method=start_method, on_list_error="skip")


def test_failing_initializer_raises_its_own_error(tree, start_method):
    root = faults.FailsToStart(tree(["a"]))

    with raises_cleanly(LookupError, "cannot start"):
        pfs.list_files(root, walkers=2, start_method=start_method)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_job_that_fails_to_unpickle_raises_its_own_error(tree, method):
    root = faults.FailsToArrive(tree(["a"]))

    with raises_cleanly(LookupError, "cannot start"):
        pfs.list_files(root, walkers=2, start_method=method)


@pytest.mark.parametrize(
    "fault, message",
    [("killed", "SIGKILL.*OOM"), ("crashed", "SIGSEGV"), ("exited", "code (0|255)")],
)
def test_death_names_the_signal_and_the_path(faulty, fault, message, start_method):
    root = faulty(fault)

    with raises_cleanly(pfs.WorkerDiedError, exit_text(message, start_method)) as caught:
        pfs.list_files(
            root, walkers=2, concurrency=2, start_method=start_method, on_list_error="skip"
        )

    assert caught.value.filename == f"{root.root}/@{fault}"


@pytest.mark.parametrize(
    "fault, message", [("killed_in_result", "SIGKILL"), ("exited_in_result", "code (0|255)")]
)
@spawning_once
def test_death_halfway_through_a_result_raises(faulty, fault, message, start_method):
    root = faulty(fault)

    with raises_cleanly(pfs.WorkerDiedError, exit_text(message, start_method)):
        pfs.list_files(root, walkers=2, start_method=start_method, stall_timeout=None)


def test_death_of_an_idle_walker_raises(tree, start_method):
    root = faults.Faulty(tree(["@slow/1", ".wait"]))
    progress = signal_the_idle(root, signal.SIGKILL)

    with raises_cleanly(pfs.WorkerDiedError, exit_text("SIGKILL", start_method)):
        pfs.list_files(root, walkers=2, start_method=start_method, progress=progress)


# On a free-threaded Python, a call that would hold the GIL stops no other thread.
HELD_GIL = "free" if sysconfig.get_config_var("Py_GIL_DISABLED") else "stuck"


@pytest.mark.parametrize(
    "fault, findings",
    [
        ("blocked", ["state S", "GIL: free", "in blocked\n"]),
        ("blocked_with_gil", ["state S", f"GIL: {HELD_GIL}", "in blocked_with_gil"]),
        ("stopped", ["state T", "GIL: stuck", "stack: no answer"]),
    ],
)
@spawning_once
def test_stall_is_diagnosed_in_order_of_safety(faulty, fault, findings, start_method, caplog):
    root = faulty(fault)
    options = {"walkers": 1, "concurrency": 1, "stall_timeout": 0.5, "on_list_error": "skip"}

    with idle_clock(), raises_cleanly(pfs.ListingStalledError) as caught:
        pfs.list_files(root, start_method=start_method, **options)

    assert caught.value.filename == f"{root.root}/@{fault}"
    assert re.search(".*".join(["wait channel", *findings[1:]]), str(caught.value), re.DOTALL)
    assert findings[0] in caught.value.diagnosis
    assert [caught.value.filename in message for message in caplog.messages] == [True]


def test_walker_stopped_halfway_through_a_result_is_a_stall(faulty, start_method):
    root = faulty("stopped_in_result")

    with idle_clock(), raises_cleanly(pfs.ListingStalledError, "state T"):
        pfs.list_files(root, walkers=1, concurrency=1, start_method=start_method, stall_timeout=0.5)


@spawning_once
def test_walker_stopped_while_idle_is_a_stall(tree, start_method):
    root = faults.Faulty(tree(["@stopped_when_idle/1"]))
    said = "no answer from the walkers(.|\n)*state T"

    with idle_clock(), raises_cleanly(pfs.ListingStalledError, said):
        pfs.list_files(root, walkers=1, concurrency=1, start_method=start_method, stall_timeout=0.5)


@spawning_once
def test_one_stuck_directory_is_caught_while_others_advance(tree, start_method):
    root = faults.Faulty(tree(["@blocked/1", "@slow/1", ".wait"]))

    with idle_clock(), raises_cleanly(pfs.ListingStalledError) as caught:
        pfs.list_files(root, walkers=2, start_method=start_method, stall_timeout=0.5)

    assert caught.value.filename == root.root + "/@blocked"


def test_stall_on_threads_raises_with_the_stack(tree, slow_mount):
    root = slow_mount(tree(["a@hang/1"])).path

    with idle_clock(), pytest.raises(pfs.ListingStalledError) as caught:
        pfs.list_files(root, walkers=0, stall_timeout=0.3)

    assert caught.match(r"Python stack:[\s\S]*walker.py")
    assert caught.value.filename == root + "/a@hang"


@pytest.mark.once
def test_walker_that_was_left_behind_is_reaped_when_it_ends(tree, slow_mount):
    mount = slow_mount(tree(["a@hang/1"]))
    before = children(os.getpid())
    with idle_clock(), pytest.raises(pfs.ListingStalledError):
        pfs.list_files(mount.path, walkers=1, stall_timeout=0.3, start_method="fork")
    (walker,) = children(os.getpid()) - before

    mount.server.terminate()

    wait_until(lambda: walker not in children(os.getpid()))


@spawning_once
def test_slow_progress_is_no_stall(tree, start_method):
    root = faults.Faulty(tree(["a/1", "b/1", "c/1", "@slow/1", ".wait"]))
    busy_at = []

    def release_after_the_timeout(_):
        if os.path.exists(root.path(b".busy")):
            busy_at.append(clock.monotonic())
            if busy_at[-1] - busy_at[0] > 0.7:
                with contextlib.suppress(FileNotFoundError):
                    os.remove(root.path(b".wait"))

    options = {"start_method": start_method, "progress": release_after_the_timeout}
    with idle_clock() as clock, nothing_left():
        index = pfs.list_files(root, walkers=2, stall_timeout=0.5, **options)

    assert len(index) == 4


def test_slow_progress_function_is_no_stall(tree):
    root, pauses = tree(["a/b/1"]), [1]

    with idle_clock() as clock:
        index = pfs.list_files(
            root, stall_timeout=0.5, progress=lambda _: pauses and clock.sleep(pauses.pop())
        )

    assert index.relpaths() == ["a/b/1"]


def test_error_in_the_progress_function_ends_the_walkers(faulty):
    root = faulty("blocked")

    with raises_cleanly(ZeroDivisionError):
        pfs.list_files(root, walkers=2, progress=lambda stats: 1 / 0)


@pytest.mark.parametrize(
    "fault, code",
    [
        ("@eio", errno.EIO),
        ("@eacces", errno.EACCES),
        ("@enoent", errno.ENOENT),
        ("@cut", errno.EIO),
    ],
)
@spawning_once
def test_storage_fault_raises_with_its_path(tree, slow_mount, fault, code, start_method):
    root = slow_mount(tree(["a/1", f"b/c{fault}/1", "d/1"])).path

    with raises_cleanly(type(OSError(code, ""))) as caught:
        pfs.list_files(root, walkers=2, start_method=start_method)

    assert (caught.value.errno, caught.value.filename) == (code, f"{root}/b/c{fault}")


@spawning_once
def test_stale_handle_on_a_mount_is_retried(tree, slow_mount, start_method):
    root = slow_mount(tree(["a@estale/1", "b/1"])).path

    assert pfs.list_files(root, start_method=start_method).relpaths() == ["a@estale/1", "b/1"]


@pytest.mark.parametrize("name", ["ESTALE", "EINTR", "EAGAIN"])
def test_transient_error_is_retried_without_duplicates_then_raised(tree, name):
    passing, lasting = (faults.Faulty(tree([f"@{name}-{how}/1"])) for how in ("twice", "always"))

    index = pfs.list_files(passing)
    with raises_cleanly(OSError) as caught:
        pfs.list_files(lasting)

    assert index.relpaths() == [f"@{name}-twice/1", f"@{name}-twice/early"]
    assert caught.value.errno == getattr(errno, name)


def test_logs_and_warnings_reach_the_parent_once(faulty, start_method, caplog):
    caplog.set_level(logging.INFO, "some.driver")

    with pytest.warns(FutureWarning, match="old driver") as warned:
        pfs.list_files(faulty("chatty"), start_method=start_method)

    assert caplog.record_tuples == [("some.driver", logging.INFO, "said hello")]
    assert [os.path.basename(warning.filename) for warning in warned] == ["faults.py"]


@pytest.mark.once
def test_many_failures_in_a_row_leave_nothing(faulty):
    roots = [faulty(fault) for fault in ("os_error", "killed", "system_exit")]

    with nothing_left():
        for root in roots * 8:
            with pytest.raises((OSError, RuntimeError)):
                pfs.list_files(root, walkers=3)
