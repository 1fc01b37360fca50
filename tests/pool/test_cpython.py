"""What pool/cpython.py and _shared.py assume of ``multiprocessing``.

If one of these fails on a new Python, mend that file before trusting the rest.
"""

import inspect
import multiprocessing
import multiprocessing.pool
import os
import re
import stat
import sys
import threading
from multiprocessing.connection import Connection

import parallel_fs_dataset as pfs
from parallel_fs_dataset.pool import cpython
from parallel_fs_dataset.system.shared_memory import SharedBytes

SOURCE = inspect.getsource(multiprocessing.pool.Pool)


def attributes_used(pattern, source=SOURCE):
    return set(re.findall(rf"\b(?:{pattern})\.(\w+)", source))


def test_pool_asks_its_context_only_for_queues_and_processes():
    assert attributes_used("_ctx|ctx") == {"Process", "SimpleQueue"}


def test_pool_uses_only_what_our_queues_have():
    source = SOURCE + inspect.getsource(multiprocessing.pool.worker)
    used = attributes_used("_?inqueue|_?outqueue|_?change_notifier", source)

    # _rlock is used only by the termination that we replace.
    assert used - {"empty"} == {"_reader", "_writer", "_rlock", "get", "put"}


def test_what_we_override_is_still_there_and_called_through_self():
    called = attributes_used("self|pool")

    assert {"_terminate_pool", "_setup_queues", "_quick_get"} <= called
    assert len({"_get_sentinels", "_maintain_pool"} & called) == 1


def test_pool_runs_its_loop_where_we_put_it_and_dismantles_at_once():
    threads_before, loops = set(threading.enumerate()), []
    plumbing = cpython.PoolContext(multiprocessing.get_context("fork"), loops.append)

    pool = cpython.Pool(2, print, (), plumbing)
    started = set(threading.enumerate()) - threads_before
    handlers = set(pool._handlers())
    pool.dismantle(10)
    plumbing.close()

    assert [work for work, _ in loops] == [multiprocessing.pool.worker] * 2
    assert started == handlers
    assert not any(thread.is_alive() for thread in started)


def test_listing_is_driven_by_a_real_pool(tree, monkeypatch):
    real, pools = multiprocessing.pool.Pool.imap_unordered, []

    def spy(pool, *arguments):
        pools.append(pool)
        return real(pool, *arguments)

    monkeypatch.setattr(multiprocessing.pool.Pool, "imap_unordered", spy)

    assert len(pfs.list_files(tree(["a/1", "b/c/1"]), walkers=2)) == 2
    assert len(pools) == 1


def test_disowned_process_is_not_joined_at_exit():
    process = multiprocessing.get_context("fork").Process(target=threading.Event().wait)
    process.start()

    cpython.disown(process)
    waited_for = multiprocessing.active_children()
    process.terminate()
    process.join()

    assert waited_for == []


def exit_with_count_of_helper_pipes():
    helpers = [
        getattr(getattr(sys.modules[f"multiprocessing.{name}"], f"_{name}"), field)
        for name, field in cpython.HELPER_PIPES.items()
        if f"multiprocessing.{name}" in sys.modules
    ]
    sys.exit(sum(stat.S_ISFIFO(os.fstat(pipe).st_mode) for pipe in set(filter(None, helpers))))


def test_worker_finds_its_pipes_to_the_forkserver_and_the_tracker():
    child = multiprocessing.get_context("forkserver").Process(
        target=exit_with_count_of_helper_pipes
    )

    child.start()
    child.join()

    assert child.exitcode == 2


def write_through(shared):
    shared.memory[:2] = b"hi"


def test_child_gets_the_very_memory_under_every_start_method(start_method):
    shared = SharedBytes.zeros(2)
    child = multiprocessing.get_context(start_method).Process(target=write_through, args=(shared,))

    child.start()
    child.join()

    assert shared.memory[:] == b"hi"


def test_walker_threads_never_close_a_shared_pipe(tree, monkeypatch):
    """Two threads that closed it at once would kill their worker, or close some other file."""
    parent, real = os.getpid(), Connection._close

    def close(connection):
        assert os.getpid() == parent or threading.current_thread() is threading.main_thread()
        real(connection)

    monkeypatch.setattr(Connection, "_close", close)

    assert len(pfs.list_files(tree(["a/1", "b/1"]), walkers=1, start_method="fork")) == 2
