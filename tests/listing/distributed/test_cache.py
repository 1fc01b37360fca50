"""With ``cache=``, rank 0 alone reads and writes the file, and all ranks gain from it."""

import os

import pytest

import parallel_fs_dataset as pfs
from tests.support.clock import await_file_clock
from tests.support.trees import write_tree

from .orders import CLASSES, Watched, the_one, together


@pytest.fixture(params=["shared", "one for each rank"])
def caches(request, tmp_path):
    """Options by rank."""
    folders = ["0"] * 4 if request.param == "shared" else "0123"
    return {at: {"cache": tmp_path / "caches" / name / "index"} for at, name in enumerate(folders)}


def test_ranks_read_only_what_changed_since_rank_0_wrote_the_cache(job, tree, tmp_path, caches):
    root = tree(CLASSES)
    await_file_clock()
    job.call(together, root, by_rank=caches)
    write_tree(root, ["class07/new.jpg", "class33/more/new.jpg"])
    await_file_clock()
    storage = Watched(root)

    changed = job.call(together, storage, by_rank=caches)
    unchanged = job.call(together, storage, by_rank=caches)

    assert changed == unchanged == [pfs.list_files(root)] * 4
    assert sorted(path for _, path in storage.log.reads()) == [
        "class07/",
        "class33/",
        "class33/more/",
    ]
    assert [index.stats.directories_read for index in changed + unchanged] == [3] * 4 + [0] * 4
    assert os.listdir(tmp_path / "caches") == ["0"]
    assert pfs.FileIndex.load(caches[0]["cache"]) == changed[0]


def test_trusted_cache_reaches_every_rank_without_the_storage(job, tree, caches):
    root = tree(CLASSES)
    first = job.call(together, root, by_rank=caches, refresh="never")
    os.rename(root, root + ".gone")

    again = job.call(together, root, by_rank=caches, refresh="never")

    assert [index.relpaths() for index in first + again] == [CLASSES] * 8


def test_cache_that_is_somebodys_file_is_refused_on_all_and_kept(job, tree, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes")

    error = the_one(job.call(together, tree(CLASSES), cache=notes))

    assert isinstance(error, pfs.IndexFormatError)
    assert str(error).startswith("rank 0")
    assert notes.read_text() == "my notes"
