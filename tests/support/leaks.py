"""See that nothing outlives a listing."""

import contextlib
import gc
import glob
import multiprocessing
import os
import threading
import time


def wait_until(condition, seconds=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def read_or_empty(path):
    with contextlib.suppress(OSError), open(path) as file:
        return file.read()
    return ""


def children(pid):
    # A thread that ends leaves its children to the main thread, so that one is read again, last.
    threads = [*glob.glob(f"/proc/{pid}/task/*"), f"/proc/{pid}/task/{pid}"]
    lists = [read_or_empty(thread + "/children") for thread in threads]
    return {int(child) for listed in lists for child in listed.split()}


def descendants(pid):
    return {found for child in children(pid) for found in (child, *descendants(child))}


def is_running(pid):
    state = read_or_empty(f"/proc/{pid}/status").partition("State:\t")[2][:1]
    return state not in ("", "Z")


def holdings():
    return {
        "descriptors": set(os.listdir("/proc/self/fd")),
        "threads": set(threading.enumerate()),
        "children": children(os.getpid()),
        "running": set(filter(is_running, descendants(os.getpid()))),
    }


@contextlib.contextmanager
def nothing_left():
    """No garbage collection is needed for this to hold."""
    gc.collect()
    before = holdings()
    yield
    assert multiprocessing.active_children() == []
    after = holdings()
    assert {name: after[name] - before[name] for name in after} == {name: set() for name in after}
