"""What every back end promises: the same tree gives the same index and the same bytes.

To add a storage, write a fixture that returns a function from a dict of path to contents (a path
that ends in a slash is an empty folder) to a ``Place``, put it in tests/support/places.py, and
name it in STORAGES.
"""

import errno
import io
import multiprocessing
import pickle

import pytest

import parallel_fs_dataset as pfs
from tests.support.daos import PYDAOS_READS

STORAGES = [
    "on_posix",
    "on_memory",
    "on_zip",
    "on_tar",
    pytest.param("on_http", marks=pytest.mark.needs("aiohttp", "requests")),
    pytest.param("on_sftp", marks=pytest.mark.needs("paramiko")),
    pytest.param("on_ftp", marks=pytest.mark.needs("pyftpdlib")),
    pytest.param("on_old_ftp", marks=pytest.mark.needs("pyftpdlib")),
    pytest.param("on_s3", marks=pytest.mark.needs("s3fs")),
    pytest.param("on_zip_in_s3", marks=pytest.mark.needs("s3fs")),
    pytest.param("on_cached_s3", marks=pytest.mark.needs("s3fs")),
    pytest.param("on_gcs", marks=[pytest.mark.needs("gcsfs"), pytest.mark.once]),
    pytest.param("on_azure", marks=[pytest.mark.needs("adlfs"), pytest.mark.once]),
    pytest.param("on_hub", marks=[pytest.mark.needs("huggingface_hub"), pytest.mark.once]),
    "on_libdfs",
    *["on_pydaos"] * PYDAOS_READS,
]

# In the index's order, which is not that of whole paths: "a/b/" comes before "a-b/".
LISTED = {
    "top.txt": b"top",
    "a/1.jpg": b"one",
    "a/empty.jpg": b"",
    "a/large.bin": bytes(range(256)) * 1200,
    "a/b/c/deep.JPG": b"deep",
    "a-b/[1]*?.jpg": b"no glob",
    "a-b/a b+c%20&<d>#.jpg": b"no escapes",
    "a.b/1.jpg": b"another one",
}
TREE = {**LISTED, "a/.hidden.jpg": b"", ".git/objects/1.jpg": b"", "vacant/": b""}
NAMES = list(LISTED)
_places = {}


@pytest.fixture(params=STORAGES)
def place(request):
    """One tree a storage, for all tests: none changes it. Its fixture must last the session."""
    if request.param not in _places:
        _places[request.param] = request.getfixturevalue(request.param)(TREE)
    return _places[request.param]


def listed(place, below="", **options):
    options.setdefault("walkers", 0)
    return pfs.list_files(place.url(below), storage_options=place.options, **options)


def test_tree_gives_the_same_index_as_on_any_other_storage(place):
    index = listed(place, walkers=2, stat=True)

    assert list(index.relpaths()) == NAMES
    assert index.fingerprint == pfs.FileIndex.from_paths(NAMES, "/").fingerprint
    assert index.sizes.tolist() == [len(content) for content in LISTED.values()]
    assert (index.stats.directories, index.stats.hidden) == (7, 2)
    assert list(index) == [place.url(name) for name in NAMES]


def test_files_give_their_bytes_and_seek(place):
    index = listed(place)
    large = LISTED["a/large.bin"]

    assert [index.read(at) for at in range(len(index))] == list(LISTED.values())
    with index.open(NAMES.index("a/large.bin")) as file:
        assert file.read(3) == large[:3]
        assert file.seek(-5, io.SEEK_END) == len(large) - 5
        assert (file.read(), file.read()) == (large[-5:], b"")
        file.seek(70_000)
        assert file.read(100_000) == large[70_000:170_000]
    with index.open(NAMES.index("a/empty.jpg")) as file:
        assert file.read() == b""


def test_filters_choose_the_same_files(place):
    shallow = listed(place, max_depth=2, extensions="jpg", exclude="a-b/")
    hidden = listed(place, hidden=True, include=["/.git", "a/b"])

    assert list(shallow.relpaths()) == ["a/1.jpg", "a/empty.jpg", "a.b/1.jpg"]
    assert list(hidden.relpaths()) == [".git/objects/1.jpg", "a/b/c/deep.JPG"]


def test_root_is_a_whole_folder_name_and_may_be_empty(place):
    assert list(listed(place, "a").relpaths()) == [name[2:] for name in NAMES[1:5]]
    assert len(listed(place, "vacant")) == 0


def test_missing_root_raises_with_its_name(place):
    with pytest.raises(FileNotFoundError) as caught:
        listed(place, "a/missing")

    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, place.url("a/missing"))


def test_root_that_is_a_file_raises(place):
    with pytest.raises((NotADirectoryError, FileNotFoundError)) as caught:
        listed(place, "top.txt")

    assert caught.value.filename == place.url("top.txt")


def _send_contents(index, pipe):
    pipe.send([index.read(at) for at in range(len(index))])


def test_index_that_the_parent_has_read_is_read_in_a_fork_and_from_a_pickle(place):
    index = listed(place)
    index.read(0)
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=_send_contents, args=(index, theirs))

    child.start()
    theirs.close()

    assert ours.recv() == list(LISTED.values())
    child.join()
    assert index.read(1) == pickle.loads(pickle.dumps(index)).read(1) == b"one"
