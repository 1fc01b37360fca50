"""A storage that stops answering ends in an error, and then everything can exit."""

import errno
import itertools
import os

import pytest

pytest.importorskip("torch")
pytest.importorskip("PIL")

import parallel_fs_dataset as pfs
from parallel_fs_dataset import scanner
from tests.reading.storages import CONTENTS, NAMES, Asynchronous, Watched, watched
from tests.support.images import image, number_of
from tests.support.programs import run, script

from .streams import flat, loader_of

pytestmark = pytest.mark.usefixtures("no_walkers", "idle_time")

TRAINING = """
    import multiprocessing, sys
    from torch.utils.data import DataLoader
    import parallel_fs_dataset as pfs

    multiprocessing.set_start_method("fork")
    for kind, workers in [(pfs.Dataset, 0), (pfs.Dataset, 2), (pfs.IterableDataset, 1)]:
        dataset = kind(pfs.FileIndex.from_paths(["a@hang"], sys.argv[1]), read_timeout=0.2)
        try:
            list(DataLoader(dataset, num_workers=workers))
        except TimeoutError as error:
            print(sys.argv[1] + "/a@hang" in str(error))
"""


@pytest.mark.parametrize("obstacle", ["mount", "fifo"])
def test_workers_and_the_process_exit_while_the_read_is_still_stuck(
    tree, tmp_path, request, obstacle
):
    """The mount's wait cannot be killed, which only the C extension's helper process survives."""
    if obstacle == "mount":
        if not scanner.native or os.environ.get("LD_PRELOAD"):
            pytest.skip("needs the helper process")
        root = request.getfixturevalue("slow_mount")(tree(["a@hang"])).path
    else:
        root = tree([])
        os.mkfifo(root + "/a@hang")
    pure = {"PFSD_PURE_PYTHON": "1"} if obstacle == "fifo" else {}

    done = run([*script(tmp_path, TRAINING), root], env=pure)

    assert (done.returncode, done.stdout) == (0, b"True\n" * 3), done.stderr.decode()


@pytest.mark.parametrize("reader", [Watched, Asynchronous])
@pytest.mark.parametrize("fault", ["silent", "stale"])
def test_storage_that_is_down_is_no_bad_sample(kind, tree, never, idle_time, reader, fault):
    index, storage = watched(tree(NAMES), latency=0, kind=reader, stat=True)
    action = never if fault == "silent" else errno.ESTALE
    storage.faults = {name: itertools.repeat(action) for name in CONTENTS}
    dataset = kind(index, on_sample_error="replace", read_timeout=0.4)
    started = idle_time.monotonic()

    raises = pytest.raises(TimeoutError, match=r"storage is down.*/001")
    with pytest.warns(UserWarning, match="/000") as warned, raises:
        flat(loader_of(dataset, batch_size=8))

    assert len(warned) == 1
    assert idle_time.monotonic() - started < 4 * 0.4


@pytest.mark.parametrize("read", ["bytes", "file"])
def test_one_file_that_hangs_is_a_bad_sample(kind, tree, slow_mount, read):
    def contents_of(sample):
        if read == "bytes":
            return sample
        with sample:
            return sample.read()

    root = slow_mount(tree(["a", "b@hang", "c"])).path
    dataset = kind(root, contents_of, read=read, on_sample_error="replace", read_timeout=0.4)

    with pytest.warns(UserWarning, match="TimeoutError.*b@hang"):
        assert flat(loader_of(dataset, batch_size=3)) == [b"a", b"c", b"c"]


def test_image_folder_has_the_timeout_and_the_cache(tree, slow_mount, tmp_path):
    mount = slow_mount(tree({"cat/1.png": image(1), "cat/2@hang.png": image(2)}))
    dataset = pfs.ImageFolder(mount.path, number_of, read_timeout=0.3, local_cache=tmp_path / "c")
    assert dataset[0] == (1, 0)
    mount.requests()

    assert dataset.__getitems__([0]) == [dataset[0]] == [(1, 0)]
    assert not any(mount.requests().values())
    with pytest.raises(TimeoutError, match="2@hang"):
        dataset[1]
