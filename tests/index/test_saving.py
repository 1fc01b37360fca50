import errno
import multiprocessing
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.index.file_format import loading
from tests.support import programs
from tests.support.saved import assert_same, large_index, varied_index
from tests.support.trees import Link


def reloaded(index, tmp_path):
    index.save(tmp_path / "saved")
    return pfs.FileIndex.load(tmp_path / "saved")


@pytest.mark.parametrize("stat", [False, True])
def test_listing_comes_back_with_its_errors_stats_and_odd_names(tree, tmp_path, stat):
    names = ["top", "a/1", "a/b/2", "a b/\n", b"\xff/\xfe", "empty/", ".hidden"]
    root = tree({**dict.fromkeys(names, b"12"), "a/gone": Link("nowhere")})
    with pytest.warns(UserWarning, match="skipped 1"):
        index = pfs.list_files(root, stat=stat, on_list_error="skip", walkers=0)

    loaded = reloaded(index, tmp_path)

    assert_same(loaded, index)
    assert loaded.stats == index.stats
    assert (len(loaded), loaded.read(0), loaded.errors[0].errno) == (5, b"12", errno.ENOENT)


def test_empty_listing_comes_back(tree, tmp_path):
    index = pfs.list_files(tree([]), stat=True, walkers=0)

    assert_same(reloaded(index, tmp_path), index)


@pytest.mark.parametrize(
    "key",
    [slice(None), slice(1, None), slice(None, None, -1), slice(30, 2, -7), slice(0), [9, 3, 9]],
    ids=str,
)
def test_sub_index_keeps_order_repeats_and_columns(tmp_path, key):
    index = varied_index()[key]

    loaded = reloaded(index, tmp_path)

    assert_same(loaded, index)
    assert_same(pickle.loads(pickle.dumps(loaded)), index)
    assert_same(reloaded(loaded[::-1], tmp_path), index[::-1])


def test_small_sub_index_makes_a_small_file(tmp_path):
    index = large_index()[[50_000, 7, 7]]

    assert_same(reloaded(index, tmp_path), index)
    assert (tmp_path / "saved").stat().st_size < 5000


@pytest.mark.needs("torch")
def test_saved_sub_index_keeps_its_parents_class_numbers(tree, tmp_path):
    index = pfs.list_files(tree(["ant/x/1", "ant/y/2", "bee/1", "cat/1", "cat/2"]), walkers=0)

    dataset = pfs.Dataset(reloaded(index[4:], tmp_path), target="folder")

    assert (dataset.classes, dataset[0]) == (["ant", "bee", "cat"], (b"cat/2", 2))


def test_dataset_copied_to_another_mount_loads_with_its_new_root(tree, tmp_path):
    root, moved = tree({"cat/1.jpg": b"meow", "gone": Link("nowhere")}), str(tmp_path / "moved")
    with pytest.warns(UserWarning, match="skipped"):
        pfs.list_files(root, on_list_error="skip", walkers=0).save(tmp_path / "saved")
    shutil.move(root, moved)

    index = pfs.FileIndex.load(tmp_path / "saved", root=moved)

    assert (list(index), index.read(0)) == ([moved + "/cat/1.jpg"], b"meow")
    assert index.errors[0].filename == moved + "/gone"


def test_file_takes_under_30_bytes_for_each_20_byte_name(tmp_path):
    index = large_index()
    index.save(tmp_path / "saved")

    assert (tmp_path / "saved").stat().st_size < 22 * len(index)


def test_path_may_be_bytes_or_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    varied_index().save("~/saved")

    assert pfs.FileIndex.load(os.fsencode(tmp_path / "saved")) == varied_index()


def test_url_that_cannot_be_written_is_refused_without_its_secret():
    with pytest.raises(ValueError, match="cannot write there") as caught:
        varied_index().save("zip://index::ftp://key:secret@127.0.0.1/a.zip")

    assert "secret" not in str(caught.value)


def test_name_that_could_not_be_loaded_is_not_saved(tmp_path):
    pfs.FileIndex.from_paths(["a", "n" * 8191, "z"], "/data").save(tmp_path / "saved")

    with pytest.raises(ValueError, match="8,191 bytes"):
        pfs.FileIndex.from_paths(["a", "n" * 8192, "z"], "/data").save(tmp_path / "saved")

    assert len(pfs.FileIndex.load(tmp_path / "saved")) == 3


def overwrite_in_place(path):
    path.write_bytes(b"short")


@pytest.mark.parametrize(
    "map_from, disturb",
    [
        (loading.MAP_FROM, overwrite_in_place),
        (0, os.unlink),
        (0, lambda path: varied_index().save(path)),
    ],
    ids=["overwritten", "mapped and removed", "mapped and replaced"],
)
def test_job_outlives_its_file(tmp_path, monkeypatch, map_from, disturb):
    monkeypatch.setattr(loading, "MAP_FROM", map_from)
    loaded = reloaded(large_index(), tmp_path)

    disturb(tmp_path / "saved")

    assert loaded.relpaths() == large_index().relpaths()


def test_file_on_a_server_is_never_mapped(tree, slow_mount, monkeypatch):
    monkeypatch.setattr(loading, "MAP_FROM", 0)
    server = tree([])
    large_index().save(server + "/saved")
    mount = slow_mount(server)

    loaded = pfs.FileIndex.load(mount.path + "/saved")
    os.truncate(server + "/saved", 0)
    mount.requests()

    assert loaded.relpaths() == large_index().relpaths()
    assert not any(mount.requests().values())


def memory_of(index):
    status = os.fstat(unwrap(index).table.buffer.descriptor)
    return status.st_dev, status.st_ino


def send_memory_of(index, pipe):
    pipe.send((memory_of(index), index[-1]))


def test_spawned_worker_gets_the_mapping_of_a_removed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAP_FROM", 0)
    loaded = reloaded(large_index(), tmp_path)
    on_disk = (tmp_path / "saved").stat()
    os.unlink(tmp_path / "saved")
    ours, theirs = multiprocessing.Pipe()
    spawn = multiprocessing.get_context("spawn")

    worker = spawn.Process(target=send_memory_of, args=(loaded, theirs))
    worker.start()
    worker.join()

    assert ours.recv() == ((on_disk.st_dev, on_disk.st_ino), large_index()[-1])


RANK = """
    import os, sys
    import parallel_fs_dataset as pfs
    index = pfs.FileIndex.load(sys.argv[1])
    print(os.fstat(pfs.api.unwrap(index).table.buffer.descriptor).st_ino, index[-1], flush=True)
    sys.stdin.read()
"""


def test_ranks_that_start_together_share_one_copy(tmp_path):
    large_index().save(tmp_path / "saved")
    command = [*programs.script(tmp_path, RANK), str(tmp_path / "saved")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    ranks = [subprocess.Popen(command, env=programs.environment(), **pipes) for _ in range(3)]
    said = {rank.stdout.readline() for rank in ranks}
    for rank in ranks:
        rank.communicate()

    assert [line.split()[1].decode() for line in said] == [large_index()[-1]]


def test_copy_of_an_older_file_is_not_taken_for_the_new_one(tmp_path):
    old = reloaded(large_index(), tmp_path)
    new = reloaded(large_index("b"), tmp_path)

    assert (old[0], new[0]) == (large_index()[0], large_index("b")[0])


def save_for_ever(indexes, path, started):
    started.send(None)
    while True:
        for index in indexes:
            index.save(path)


@pytest.mark.once
def test_sigkill_at_any_moment_leaves_the_old_file_or_the_new_one(tmp_path):
    indexes, path, moments = [large_index(), large_index("b")], tmp_path / "saved", random.Random(7)
    started = time.monotonic()
    indexes[0].save(path)
    one_save = min(0.03, time.monotonic() - started)
    ours, theirs = multiprocessing.Pipe()

    for _ in range(20):
        saver = multiprocessing.get_context("fork").Process(
            target=save_for_ever, args=(indexes, path, theirs)
        )
        saver.start()
        ours.recv()
        time.sleep(moments.uniform(0, 4 * one_save))
        os.kill(saver.pid, signal.SIGKILL)
        saver.join()

        assert pfs.FileIndex.load(path) in indexes


def test_full_disk_names_the_file_and_leaves_the_old_one(tmp_path):
    varied_index().save(tmp_path / "saved")
    source = """
        import resource, sys
        from tests.support.saved import large_index
        index = large_index()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        index.save(sys.argv[1])
    """

    command = [*programs.script(tmp_path, source), tmp_path / "saved"]

    done = programs.run(command, programs.NO_BYTECODE)

    assert f"File too large: '{tmp_path}/saved'" in done.stderr.decode().splitlines()[-1]
    assert sorted(os.listdir(tmp_path)) == ["saved", "script.py"]
    assert_same(pfs.FileIndex.load(tmp_path / "saved"), varied_index())


def test_loading_a_listing_imports_no_numpy(tmp_path):
    large_index().save(tmp_path / "saved")
    source = (
        "import sys, parallel_fs_dataset as p; p.FileIndex.load(sys.argv[1]); print(*sys.modules)"
    )

    done = programs.run([sys.executable, "-c", source, tmp_path / "saved"], check=True)

    assert not {b"numpy", b"fsspec"} & set(done.stdout.split())


def test_numeric_columns_are_read_only(tmp_path):
    column = reloaded(varied_index(), tmp_path).columns["label"]

    assert (column.dtype, column.flags.writeable) == (np.int64, False)


def test_index_file_may_have_any_name_in_an_ascii_locale(tree, tmp_path):
    source = r"""
        import sys
        import parallel_fs_dataset as pfs
        pfs.list_files(sys.argv[1], cache="\xe9.cache", walkers=0).save("\xe9.idx")
        print(len(pfs.FileIndex.load("\xe9.idx")))
    """
    command = [*programs.script(tmp_path, source), tree(["a"])]
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    done = programs.run(command, ascii_locale, cwd=str(tmp_path))

    assert (done.stdout, done.stderr) == (b"1\n", b"")
    assert {b"\xc3\xa9.cache", b"\xc3\xa9.idx"} <= set(os.listdir(os.fsencode(tmp_path)))
