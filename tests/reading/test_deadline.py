"""A read that stalls ends with its path, and one that fails for a passing cause is tried again."""

import contextlib
import errno
import itertools
import os
import pickle
import socket
import threading
import time

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.reading import FileReader, ReadOptions, pending
from tests.support.s3 import options_for
from tests.support.trees import Link

from .storages import CONTENTS, NAMES, Asynchronous, Batching, Watched, outcomes_of, watched

pytestmark = pytest.mark.usefixtures("idle_time")

each_kind = pytest.mark.parametrize("kind", [Watched, Batching, Asynchronous])


def assert_timed_out(error, path):
    assert (type(error), error.errno, error.filename) == (TimeoutError, errno.ETIMEDOUT, path)
    assert "read_timeout" in str(pickle.loads(pickle.dumps(error)))


@pytest.mark.parametrize("linked", [False, True])
def test_file_on_a_mount_that_never_answers_costs_no_other(each_twin, tree, slow_mount, linked):
    names = ["a", "b", "c@hang", "d", "e"]
    root = slow_mount(tree(names)).path
    if linked:
        root = tree({name: Link(f"{root}/{name}") for name in names})
    index = pfs.FileIndex.from_paths(names, root)

    outcomes = outcomes_of(index.read_many(range(5), read_timeout=0.2))

    assert_timed_out(outcomes.pop(2), root + "/c@hang")
    assert outcomes == [b"a", b"b", b"d", b"e"]


def test_fifo_that_nobody_writes_to_times_out(each_twin, tree):
    root = tree(["a", "z"])
    os.mkfifo(root + "/pipe")
    index = pfs.FileIndex.from_paths(["a", "pipe", "z"], root)

    outcomes = outcomes_of(index.read_many([0, 2, 1, 2], read_timeout=0.2))
    os.close(os.open(root + "/pipe", os.O_WRONLY))  # lets the thread go

    assert_timed_out(outcomes.pop(2), root + "/pipe")
    assert outcomes == [b"a", b"z", b"z"]


@each_kind
@pytest.mark.parametrize("concurrency", [1, 32])
def test_stall_is_blamed_on_its_own_file(tree, never, kind, concurrency):
    root = tree(NAMES[:8])
    index, storage = watched(root, latency=0, kind=kind, stat=True)
    storage.concurrency, storage.faults = concurrency, {b"003": itertools.repeat(never)}

    outcomes = outcomes_of(index.read_many(range(8), read_timeout=0.2))

    assert_timed_out(outcomes.pop(3), root + "/003")
    assert outcomes == CONTENTS[:3] + CONTENTS[4:8]


def test_opening_a_file_has_the_deadline_and_the_retries(tree, slow_mount):
    root = slow_mount(tree(["a@estale", "b@hang"])).path
    view = unwrap(pfs.list_files(root, walkers=0))

    with FileReader([view], ReadOptions()).open(0) as file:
        assert file.read() == b"a@estale"
    with pytest.raises(TimeoutError) as caught:
        FileReader([view], ReadOptions(0.2)).open(1)

    assert_timed_out(caught.value, root + "/b@hang")


@contextlib.contextmanager
def server(answer):
    """Serve each connection with this function, on loopback."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen(8)

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    with listener.accept()[0] as connection:
                        connection.recv(1 << 16)
                        answer(connection)

        threading.Thread(target=serve, daemon=True).start()
        yield "http://127.0.0.1:%d" % listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.needs("s3fs", "aiohttp", "requests")
@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_endpoint_that_says_nothing_times_out(never, protocol):
    with server(lambda connection: never.wait()) as url:
        root, options = ("s3://bucket", options_for(url)) if protocol == "s3" else (url, None)
        index = pfs.FileIndex.from_paths(["a"], root, storage_options=options)

        (error,) = outcomes_of(index.read_many([0], read_timeout=0.3))

    assert_timed_out(error, root + "/a")


@pytest.mark.needs("s3fs", "aiohttp", "requests")
@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_object_that_keeps_arriving_is_never_timed_out(idle_time, protocol):
    def trickle(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n")
        for _ in range(8):
            time.sleep(0.1)
            connection.sendall(b"x")

    with server(trickle) as url:
        root, options = ("s3://bucket", options_for(url)) if protocol == "s3" else (url, None)
        index = pfs.FileIndex.from_paths(["a"], root, storage_options=options)
        index.read(0)  # making the client takes CPU time, which the clock cannot see past the GIL

        assert list(index.read_many([0], read_timeout=0.5)) == [b"x" * 8]


@pytest.mark.needs("aiohttp", "requests")
def test_reply_that_is_cut_short_is_asked_for_again():
    bodies = iter([b"wh", b"whole"])

    def answer(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n" + next(bodies))

    with server(answer) as url:
        assert pfs.FileIndex.from_paths(["a"], url).read(0) == b"whole"


def test_file_that_keeps_arriving_from_a_mount_is_never_timed_out(each_twin, tree, slow_mount):
    contents = os.urandom(3 << 20)  # 24 requests, two at a time at most
    root = slow_mount(tree({"large": contents}), latency_ms=60).path

    assert list(pfs.FileIndex.from_paths(["large"], root).read_many([0], read_timeout=0.6)) == [
        contents
    ]


def test_time_while_the_job_is_suspended_does_not_count(monkeypatch):
    class Clock:
        monotonic = itertools.count(0, 3600).__next__

    monkeypatch.setattr(pending, "time", Clock)
    answers = iter([False, False, True])

    assert pending.Deadline(1).wait(lambda _: next(answers), lambda: 0)


def test_stale_handle_on_a_mount_is_tried_again(each_twin, tree, slow_mount):
    index = pfs.list_files(slow_mount(tree(["a@estale"])).path, walkers=0)

    assert index.read(0) == b"a@estale"


@each_kind
def test_passing_errors_are_tried_again_and_no_others(tree, kind):
    index, storage = watched(tree(NAMES[:8]), latency=0, kind=kind, stat=True)
    passing = [errno.ESTALE, errno.EINTR, errno.ECONNRESET, errno.EBUSY, errno.ETIMEDOUT]
    storage.faults = {name: iter([code] * 3) for name, code in zip(CONTENTS, passing)}
    storage.faults[b"005"] = itertools.repeat(errno.EACCES)

    outcomes = outcomes_of(index.read_many(range(8)))

    assert outcomes.pop(5).errno == errno.EACCES
    assert outcomes == CONTENTS[:5] + CONTENTS[6:8]
    assert [storage.attempts[name] for name in CONTENTS[:8]] == [4] * 5 + [1] * 3


@each_kind
def test_error_that_does_not_pass_ends_as_a_timeout_with_its_cause(tree, kind):
    root = tree(NAMES[:3])
    index, storage = watched(root, latency=0, kind=kind, stat=True)
    storage.faults = {b"001": itertools.repeat(errno.ESTALE)}

    first, error, last = outcomes_of(index.read_many(range(3), read_timeout=0.2))

    assert (first, last) == (b"000", b"002")
    assert_timed_out(error, root + "/001")
    assert (error.__cause__.errno, "Stale file handle" in str(error)) == (errno.ESTALE, True)


@pytest.mark.parametrize(
    "value, error",
    [
        (0, ValueError),
        (-1, ValueError),
        (float("nan"), ValueError),
        ("5", TypeError),
        (True, TypeError),
    ],
)
def test_timeout_that_makes_no_sense_is_refused(value, error):
    with pytest.raises(error, match="read_timeout"):
        pfs.FileIndex.from_paths(["a"], "/").read_many([0], read_timeout=value)


def test_no_timeout_still_retries(tree):
    index, storage = watched(tree(["a"]))
    storage.faults = {b"a": iter([errno.ESTALE])}

    assert list(index.read_many([0], read_timeout=None)) == [b"a"]
