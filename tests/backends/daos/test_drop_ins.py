import errno
import pickle

import pytest

from tests.support.daos import REAL
from tests.support.programs import run, script
from tests.support.trees import Link

torch = pytest.importorskip("torch")

from torch.utils.data import DataLoader  # noqa: E402

import parallel_fs_dataset as pfs  # noqa: E402
from parallel_fs_dataset.daos import Dataset, IterableDataset  # noqa: E402

NAMES = [".hidden", "top", *(f"a/{number:03d}" for number in range(520)), "a/b/deep"]
CONTENTS = [name.encode() for name in NAMES]


@pytest.fixture(scope="module")
def folder(daos):
    return daos.folder([*NAMES, "vacant/"], "SX")


@pytest.fixture(scope="module")
def small(daos):
    return daos.folder(list("12345"))


def where(folder, below=""):
    return folder.pool, folder.container, folder.path + below


def loaded(dataset, **options):
    loader = DataLoader(dataset, collate_fn=list, timeout=60, **options)
    return [sample for batch in loader for sample in batch]


def test_files_and_contents_are_upstreams_in_one_order(folder):
    from pydaos.torch import Dataset as Upstream

    with Upstream(*where(folder)) as theirs, Dataset(*where(folder), readdir_workers=2) as ours:
        samples = ours.__getitems__(range(len(ours)))

        assert dict(zip(ours.objects, samples)) == dict(zip(theirs.objects, theirs))
        assert samples == CONTENTS and type(samples[0]) is type(ours[-1]) is bytearray
        assert ours._storage.client()["entry_fetches"]


@pytest.mark.once
def test_links_are_listed_as_upstream_does_unless_told_to_follow(daos, any_layout):
    from pydaos.torch import Dataset as Upstream

    folder = daos.folder({"a/1": b"data", "file": Link("a/1"), "folder": Link("a")})
    followed = Dataset(*where(folder), walkers=0, follow_symlinks=True)
    folder.add({"dangling": Link("/nowhere")})

    with Upstream(*where(folder)) as theirs, Dataset(*where(folder), walkers=0) as ours:
        assert sorted(ours.objects) == sorted(theirs.objects) and len(ours) == 4
        assert ours[1] == b"data"
    assert list(followed) == [b"data"] * 3


def test_arguments_have_upstreams_order(small):
    assert list(Dataset(*where(small, "/"), bytes, 1, 1, 1)) == [b"1", b"2", b"3", b"4", b"5"]
    assert list(IterableDataset(*where(small), int, 1, 2, 1, 1)) == [1, 2, 3, 4, 5]


def test_changes_to_objects_and_workset_decide_what_is_read(small):
    dataset, stream = (kind(*where(small), int, walkers=0) for kind in (Dataset, IterableDataset))

    dataset.objects.reverse()
    del dataset.objects[1]
    stream.workset = stream.objects[::2]

    assert (len(dataset), dataset[0], dataset.__getitems__([1, 3])) == (4, 5, [3, 1])
    assert list(pickle.loads(pickle.dumps(dataset))) == [5, 3, 2, 1]
    assert list(stream) == loaded(stream, num_workers=2, batch_size=2) == [1, 3, 5]


def test_subclass_is_not_bypassed(small):
    class Doubled(Dataset):
        def __getitem__(self, idx):
            return super().__getitem__(idx) * 2

    assert Doubled(*where(small), walkers=0).__getitems__([0, 1]) == [b"11", b"22"]


def test_edges_are_upstreams(folder):
    assert Dataset(*where(folder, "/vacant"), walkers=0).objects == []
    with pytest.raises(FileNotFoundError):
        Dataset(*where(folder, "/absent"), walkers=0)
    with pytest.raises(OSError) as caught:
        Dataset(*where(folder, "/top"), walkers=0)
    assert caught.value.errno == errno.EINVAL
    with Dataset(*where(folder, "/a/b"), walkers=0) as dataset, pytest.raises(IndexError):
        dataset[1]
    with pytest.raises(TypeError, match="closed"):
        len(dataset)
    assert dataset.objects is None


@pytest.mark.parametrize(
    "change",
    [
        {"pool": None},
        {"cont": "a/b"},
        {"path": "relative"},
        {"path": ""},
        {"readdir_batch_size": 0},
        {"dir_cache_size": 0},
        {"readdir_workers": 0},
        {"batch_size": 0},
    ],
)
def test_bad_argument_is_a_value_error(change):
    with pytest.raises(ValueError):
        IterableDataset(**{"pool": "p", "cont": "c", **change})


def test_error_in_reading_or_transforming_names_the_file(daos):
    folder = daos.folder({"gone": b"", "text": b"no number"})
    dataset = Dataset(*where(folder), int, walkers=0)
    folder.remove("gone")

    with pytest.raises(FileNotFoundError, match=folder.url("gone")):
        dataset.__getitems__([0, 1])
    with pytest.raises(ValueError, match=folder.url("text")):
        dataset[1]


def test_forked_loaders_with_large_batches_need_no_worker_init(folder, driver):
    options = {"storage_options": driver, "walkers": 2}
    dataset, stream = (kind(*where(folder), **options) for kind in (Dataset, IterableDataset))
    ours = pfs.Dataset(folder.url(), hidden=True, **options)
    assert dataset[0] == ours[0] == next(iter(stream))  # the parent is connected when it forks
    loader = {"batch_size": 500, "num_workers": 4, "multiprocessing_context": "fork"}

    assert loaded(dataset, **loader) == loaded(ours, **loader) == CONTENTS
    assert loaded(stream, **loader) == CONTENTS
    assert loaded(stream, worker_init_fn=stream.worker_init, **loader) == CONTENTS


SPAWNS = """
    import multiprocessing, sys
    from torch.utils.data import ConcatDataset, DataLoader
    import parallel_fs_dataset as pfs
    from parallel_fs_dataset.daos import Dataset

    if __name__ == "__main__":
        from pydaos.torch import Checkpoint

        pool, cont, path, prefix, workers = sys.argv[1:]
        both = [Dataset(pool, cont, path, readdir_workers=1)]
        both.append(pfs.Dataset(f"daos://{pool}/{cont}{path}", hidden=True, walkers=1))
        expected = [name.encode() for name in both[1].index.relpaths()]
        assert both[0][0] == both[1][0] == expected[0]
        with Checkpoint(pool, cont, prefix) as checkpoint, checkpoint.writer("model") as file:
            file.write(b"weights")
        options = dict(num_workers=int(workers), collate_fn=list, multiprocessing_context="spawn")
        loader = DataLoader(ConcatDataset(both), 500, timeout=90, **options)
        assert [sample for batch in loader for sample in batch] == expected * 2
"""


@pytest.mark.once
def test_process_that_has_read_saves_a_checkpoint_and_spawns_a_loader(daos, folder, tmp_path):
    saved, workers = daos.folder(), 4 if REAL else 1  # each imports torch

    done = run([*script(tmp_path, SPAWNS), *where(folder), saved.path, workers], env=daos.env)

    assert done.returncode == 0, done.stderr.decode()
    assert pfs.list_files(saved.url(), walkers=0).read(0) == b"weights"
