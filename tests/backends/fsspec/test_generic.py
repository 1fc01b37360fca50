import datetime
import pickle
import sys
import traceback

import fsspec
import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for, writer_for
from tests.support.programs import run
from tests.support.storages import read_together

from .drivers import Crowd, Shelf

fsspec.register_implementation("shelf", Shelf)
fsspec.register_implementation("crowd", Crowd)


def listed(**options):
    return pfs.list_files("shelf://top", storage_options=options, walkers=0)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_users_own_file_system_is_made_anew_in_each_process(start_method):
    fsspec.filesystem("shelf").ls("top")

    index = pfs.list_files("shelf://top", walkers=1, start_method=start_method)

    assert list(index) == ["shelf://top/a/1", "shelf://top/a/2", "shelf://top/b/1"]
    assert index.read(2) == b"top/b/1"


def test_folder_that_fails_is_never_dropped_in_silence():
    with pytest.raises(PermissionError) as caught:
        listed(fails="top/b")

    assert caught.value.filename == "shelf://top/b"
    assert pickle.loads(pickle.dumps(caught.value)).filename == "shelf://top/b"


@pytest.mark.parametrize(
    "mtime",
    [
        86400.0,
        datetime.datetime(1970, 1, 2),
        datetime.datetime(1970, 1, 2, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=1))),
        "1970-01-01T22:30:00.000-01:30",
        "19700102000000",
        "Fri, 02 Jan 1970 00:00:00 GMT",
    ],
)
def test_times_are_read_in_each_drivers_form(mtime):
    assert listed(mtime=mtime).mtimes.tolist() == [86400 * 10**9] * 3


def test_time_that_is_not_given_is_not_made_up():
    index = listed()

    assert (index.sizes.tolist(), index.mtimes) == ([7] * 3, None)


def test_async_driver_gets_a_whole_batch_at_once():
    storage = storage_for("crowd://top")

    # The first file is read alone, to learn how large the files are.
    assert read_together(storage, [b"0", b"1", b"2", b"3"]) == [b"1", *[b"4"] * 3]
    with pytest.raises(FileNotFoundError) as caught:
        read_together(storage, [b"1", b"missing"])
    assert caught.value.filename == "crowd://top/missing"


def test_async_wrapper_of_a_plain_driver_is_read_plainly():
    class Wrapper(Crowd):
        protocol = "wrapper"
        fs = Shelf()
        cat_file = fs.cat_file

    fsspec.register_implementation("wrapper", Wrapper)

    assert read_together(storage_for("wrapper://top"), [b"a/1"]) == [b"top/a/1"]


@pytest.mark.parametrize(
    "url, options",
    [
        ("shelf://me:long-s3cr3t@top", {}),
        ("shelf://top?token=long-s3cr3t", {}),
        ("shelf://top", {"anything": {"nested": "long-s3cr3t"}}),
        ("shelf://top", {"headers": {"Authorization": "Bearer long-s3cr3t"}}),
    ],
)
def test_secret_that_a_driver_repeats_is_masked(url, options, monkeypatch):
    secret = "long-s3cr3t"

    def refuse(*_, **__):
        raise RuntimeError(f"bad login {secret}")

    monkeypatch.setattr(Shelf, "ls", refuse)

    with pytest.raises(RuntimeError, match=r"bad login \*\*\*") as caught:
        pfs.list_files(url, storage_options=options, walkers=1)

    storage = storage_for(url, options)
    shown = traceback.format_exception(caught.type, caught.value, None)
    assert "s3cr3t" not in "".join([*shown, repr(storage), storage.location])


def test_missing_driver_says_what_to_install():
    hidden = "import sys; sys.modules.update(s3fs=None, gcsfs=None, adlfs=None, paramiko=None)"
    source = f"""{hidden}
from parallel_fs_dataset.backends import storage_for
for protocol in ("s3", "gs", "az", "sftp"):
    try:
        storage_for(protocol + "://127.0.0.1")
    except ImportError as error:
        print(str(error).rpartition("elsewhere: ")[2].rstrip(")"))
"""
    said = run([sys.executable, "-c", source]).stdout.decode().splitlines()

    assert said == [f"pip install {name}" for name in ("s3fs", "gcsfs", "adlfs", "paramiko")]


def test_unknown_protocol_is_a_bad_argument():
    with pytest.raises(ValueError, match="knows no protocol 's4'"):
        pfs.list_files("s4://bucket")


def test_file_url_is_the_plain_path(tree):
    root = tree(["a/1"])

    assert list(pfs.list_files(f"file://{root}", walkers=0)) == [f"{root}/a/1"]


def test_driver_that_cannot_fork_is_spawned():
    from_arrow = type("Jvm", (Shelf,), {"__module__": "fsspec.implementations.arrow"})
    fsspec.register_implementation("jvm", from_arrow)

    assert storage_for("jvm://top").start_method == "spawn"
    assert storage_for("shelf://top").start_method is None


@pytest.mark.parametrize("root", ["memory://written", "{}/written"])
def test_what_a_writer_wrote_is_listed(root, tmp_path):
    root = root.format(tmp_path)
    writer = writer_for(root)
    assert writer.is_empty()

    writer.make_directory("a/b")
    writer.write("a/b/1", b"one")

    assert not writer.is_empty()
    assert pfs.list_files(root, walkers=0).read(0) == b"one"


def test_writer_refuses_an_archive(tmp_path):
    with pytest.raises(ValueError, match="cannot write there"):
        writer_for(f"zip://::{tmp_path}/a.zip")


@pytest.mark.parametrize("root", ["memory://", "memory://folder"])
def test_memory_that_a_walker_did_not_inherit_is_no_empty_listing(root, monkeypatch):
    memory = fsspec.get_filesystem_class("memory")
    monkeypatch.setattr(memory, "store", {})
    monkeypatch.setattr(memory, "pseudo_dirs", [""])

    with pytest.raises(FileNotFoundError, match="start processes by fork"):
        pfs.list_files(root, walkers=0)


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_download_that_broke_off_is_not_served_from_the_cache(tree, tmp_path, monkeypatch, cache):
    def break_off(self, name, copy, **_):
        with open(copy, "wb") as file:
            file.write(b"who")
        raise ConnectionResetError

    url, options = f"{cache}::file://{tree({'a': b'whole'})}", {"cache_storage": f"{tmp_path}/kept"}
    with monkeypatch.context() as patch:
        patch.setattr(fsspec.get_filesystem_class("file"), "get_file", break_off)
        with pytest.raises(ConnectionError):
            pfs.list_files(url, storage_options=options, walkers=0).read(0)

    assert pfs.list_files(url, storage_options=options, walkers=0).read(0) == b"whole"
