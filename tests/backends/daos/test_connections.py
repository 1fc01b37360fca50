"""Shared connections, forks, and outages."""

import contextlib
import pickle
import subprocess

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from tests.support.daos import REAL, needs_stand_in
from tests.support.programs import environment, run, script

from .conftest import listed

NAMES = [f"{number % 5}/{number:03d}" for number in range(200)]


@pytest.fixture(scope="module")
def many(daos):
    return daos.folder(NAMES)


def succeeds(daos, tmp_path, source, *arguments, **env):
    done = run([*script(tmp_path, source), *arguments], env={**daos.env, **env})
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


# As sitecustomize.py it runs in every Python that the program starts, however it is started.
COUNTS_CONNECTIONS = """
    import os
    from parallel_fs_dataset.backends.daos import library

    connect = library.load().daos_pool_connect2

    def counted(*arguments):
        with open(os.environ["CONNECTIONS"], "a") as log:
            log.write("x")
        return connect(*arguments)

    library.load().daos_pool_connect2 = counted
"""


def connections(daos, tmp_path, source, *arguments):
    script(tmp_path, COUNTS_CONNECTIONS, "sitecustomize.py")
    path = f"{tmp_path}:{environment(**daos.env)['PYTHONPATH']}"
    succeeds(daos, tmp_path, source, *arguments, PYTHONPATH=path, CONNECTIONS=f"{tmp_path}/log")
    return len((tmp_path / "log").read_text())


LISTS_AND_READS = """
    import multiprocessing, sys
    import parallel_fs_dataset as pfs

    def check(index):
        assert list(index.read_many(range(200))) == [name.encode() for name in index.relpaths()]

    if __name__ == "__main__":
        url, method = sys.argv[1:]
        index = pfs.list_files(url, walkers=2, start_method=method)
        child = multiprocessing.get_context(method).Process(target=check, args=(index,))
        child.start()
        child.join()
        sys.exit(child.exitcode)
"""


def test_walkers_and_children_share_one_pool_connection(daos, many, start_method, tmp_path):
    assert connections(daos, tmp_path, LISTS_AND_READS, many.url(), start_method) == 1


LOADS = """
    import sys
    from torch.utils.data import DataLoader
    import parallel_fs_dataset as pfs

    dataset = pfs.Dataset(pfs.FileIndex.load(sys.argv[1]))
    loader = DataLoader(dataset, 20, num_workers=3, collate_fn=list, multiprocessing_context="fork")
    for epoch in range(2):
        assert sum(loader, []) == [name.encode() for name in dataset.index.relpaths()]
"""


@pytest.mark.once
@pytest.mark.needs("torch")
def test_every_epochs_workers_share_the_connection_of_a_dataset_that_did_not_list(
    daos, many, tmp_path
):
    listed(many).save(tmp_path / "index")

    assert connections(daos, tmp_path, LOADS, tmp_path / "index") == 1


@pytest.mark.once
@pytest.mark.needs("torch")
def test_dataset_that_cannot_connect_fails_only_when_it_is_read(daos):
    dataset = pfs.Dataset(pfs.FileIndex.from_paths(["1"], f"daos://{daos.pool}/absent"))

    with pytest.raises(FileNotFoundError, match="DAOS has no container 'absent'"):
        dataset[0]


def test_ordinary_pickle_holds_no_handle(many):
    storage = unwrap(listed(many)).storage

    assert storage.driver.shared.pool not in pickle.dumps(storage)


OUTLIVES_ITS_LENDER = """
    import os, sys
    import parallel_fs_dataset as pfs
    from parallel_fs_dataset.api import unwrap

    index = pfs.list_files(sys.argv[1], walkers=0)
    ready, closed = os.pipe(), os.pipe()
    if os.fork() == 0:
        if sys.argv[2] == "has read":
            index.read(0)
        os.write(ready[1], b"x")
        os.read(closed[0], 1)
        print(list(index.read_many(range(200))) == [name.encode() for name in index.relpaths()])
        sys.exit()
    os.close(ready[1])
    os.read(ready[0], 1)
    storage = unwrap(index).storage
    storage.close()
    os.write(closed[1], b"x")
    sys.exit(os.wait()[1])
"""


@pytest.mark.once
@pytest.mark.parametrize("child", ["has read", "has not"])
def test_child_connects_by_itself_once_its_parent_has_disconnected(daos, many, tmp_path, child):
    assert connections(daos, tmp_path, OUTLIVES_ITS_LENDER, many.url(), child) == 2


FORKS_WHILE_READING = """
    import os, sys, threading
    import parallel_fs_dataset as pfs

    index = pfs.list_files(sys.argv[1], walkers=0)
    expected, finished = [name.encode() for name in index.relpaths()], threading.Event()

    def keep_busy(work):
        while not finished.is_set():
            work()

    works = lambda: list(index.read_many(range(200))), lambda: pfs.list_files(index.root, walkers=0)
    threads = [threading.Thread(target=keep_busy, args=(work,)) for work in works]
    [thread.start() for thread in threads]
    ahead, codes = index.read_many(range(200)), []
    for at in range(10):
        next(ahead)
        if os.fork() == 0:
            os._exit([next(ahead) for _ in range(50)] != expected[at + 1 : at + 51])
        codes.append(os.wait()[1])
    finished.set()
    assert codes == [0] * 10, codes
"""


def test_fork_copies_no_lock_from_threads_that_are_reading_and_listing(daos, many, tmp_path):
    with contextlib.ExitStack() if REAL else daos.flag("slow"):  # so that a thread is often inside
        succeeds(daos, tmp_path, FORKS_WHILE_READING, many.url())


FORKS_IN_AN_OUTAGE = """
    import os, sys, threading
    import parallel_fs_dataset as pfs
    from parallel_fs_dataset.backends.daos import forks, library

    url, stopped = sys.argv[1:]
    forks._STUCK_SECONDS = 0.5
    index, gate = pfs.FileIndex.from_paths(["0/000"], url), library.started()._gate
    open(stopped, "w").close()
    threading.Thread(target=index.read, args=(0,)).start()
    while not gate._inside:
        os.sched_yield()
    child = os.fork()
    if child == 0:
        try:
            pfs.FileIndex.from_paths(["0/000"], url).read(0)
        except TimeoutError as error:
            print(error, flush=True)
        os._exit(0)
    os.unlink(stopped)
    sys.exit(os.wait()[1])
"""


@needs_stand_in
@pytest.mark.once
def test_fork_does_not_wait_for_ever_for_a_call_that_is_stuck(daos, many, tmp_path):
    said = succeeds(daos, tmp_path, FORKS_IN_AN_OUTAGE, many.url(), daos.home / "stopped")

    assert "forked while a call to the DAOS servers had no answer" in said


@pytest.mark.once
def test_read_times_out_in_an_outage_and_its_late_answers_harm_no_other_read(
    daos, many, any_layout
):
    index = listed(many, stat=True)
    expected = [name.encode() for name in index.relpaths()]

    with daos.stopped():
        for first in 0, 100:  # The first leaves every slot waiting.
            with pytest.raises(TimeoutError, match=r"no answer from storage for 0\.3 s") as caught:
                next(index.read_many(range(first, 200), read_timeout=0.3))
            assert caught.value.filename == index[first]

    assert list(index.read_many(range(200))) == expected


EXITS_IN_AN_OUTAGE = """
    import sys
    import parallel_fs_dataset as pfs

    index = pfs.list_files(sys.argv[1], walkers=0, stat=True)
    print(flush=True)
    input()
    try:
        list(index.read_many(range(200), read_timeout=0.2))
    except TimeoutError:
        sys.exit(7)
"""


def test_process_exits_with_calls_in_flight(daos, many, tmp_path):
    command, env = [*script(tmp_path, EXITS_IN_AN_OUTAGE), many.url()], environment(**daos.env)
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with daos.stopped():
            child.communicate(b"\n")

    assert child.returncode == 7
