import errno
import logging
import os
import time

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends.daos.address import parse_url
from parallel_fs_dataset.backends.daos.driver import Settings
from parallel_fs_dataset.backends.daos.storage import DaosStorage
from tests.support.daos import needs_stand_in
from tests.support.trees import Link

from .conftest import listed

PYDAOS = {"driver": "pydaos"}
MANY = [f"{number:03d}.jpg" for number in range(150)] + [f"sub{n}/in.jpg" for n in range(5)]


@pytest.fixture(scope="module", params=["S1", "SX"])
def large(request, daos):
    return daos.folder(MANY, request.param)


@pytest.mark.parametrize("walkers, page", [(0, 1), (2, 3), (0, 1024)])
def test_directory_gives_each_file_once_wherever_anchors_cut_it(large, driver, walkers, page):
    storage = DaosStorage(parse_url(large.url()), [driver["driver"]], Settings(page))

    index = pfs.list_files(storage, walkers=walkers, stat=True)

    assert index.relpaths() == MANY
    assert index.sizes.tolist() == list(map(len, MANY))
    assert index.stats.directories == 6


@needs_stand_in
@pytest.mark.parametrize(
    "options, lookups",
    [
        ({"extensions": "jpg", "trust_extensions": True}, 0),
        ({"exclude": "1*.jpg"}, 105),
        ({"extensions": "jpg"}, 155),  # a directory may be called 1.jpg
    ],
)
def test_entry_costs_a_request_only_if_its_type_is_in_doubt(daos, large, options, lookups):
    with daos.flag("requests") as log:
        listed(large, **options)
        requests = log.read_text()

    assert (
        lookups <= requests.count("l") <= lookups + 16
    )  # three for each directory, one for the root
    assert "s" not in requests


@needs_stand_in
def test_one_thread_keeps_many_lookups_and_reads_in_flight(daos, large):
    daos.most_in_flight.value = 0
    index = listed(large, stat=True)
    listing, daos.most_in_flight.value = daos.most_in_flight.value, 0

    assert list(index.read_many(range(len(MANY)))) == [name.encode() for name in MANY]
    assert listing >= 20 and daos.most_in_flight.value >= 32


@pytest.mark.once
@pytest.mark.parametrize("stat", [False, True])
def test_public_calls_list_what_entry_fetches_do(daos, request, stat):
    folder = daos.folder({"empty": b"", "a/dated": b"12", "a/link": Link("dated"), "b": Link("a")})
    folder.set_mtime("a/dated", 1_000_000_000)
    folder.add({"a/rewritten": b"1"}).set_mtime("a/rewritten", 1_000_000_000)
    folder.add({"a/rewritten": b"123"})
    folder.link_to_container("other", daos.new_container(["far"]))

    def rows():
        index = listed(folder, stat=stat)
        columns = (index.sizes.tolist(), index.mtimes.tolist()) if stat else ()
        return unwrap(index).storage.client()["entry_fetches"], index.relpaths(), columns

    fetched = rows()
    request.getfixturevalue("unknown_layout")
    looked_up = rows()

    assert (fetched[0], looked_up[0], len(fetched[1])) == (True, False, 8)
    assert fetched[1:] == looked_up[1:]


def test_directory_with_a_trusted_extension_fails_when_read(daos):
    folder = daos.folder(["a.jpg/in.jpg"])
    index = listed(folder, extensions="jpg", trust_extensions=True)

    with pytest.raises(IsADirectoryError) as caught:
        index.read(0)

    assert caught.value.filename == folder.url("a.jpg")
    assert listed(folder, extensions="jpg").relpaths() == ["a.jpg/in.jpg"]


def test_libdfs_records_mtimes_when_asked_and_pydaos_always_sizes(daos):
    before = time.time()
    folder = daos.folder(["a/one"])

    assert before - 5 < listed(folder, stat=True).mtimes[0] / 1e9 < time.time() + 5
    assert listed(folder).sizes is None
    assert listed(folder, PYDAOS).sizes.tolist() == [5]
    assert listed(folder, PYDAOS, stat=True).mtimes is None


def test_awkward_names_list_and_a_url_takes_them_literally(daos, driver):
    names = sorted(os.fsdecode(name) for name in ["é😀".encode(), b"new\nline", b"n" * 255])
    folder = daos.folder([f"a%20?#:/{name}" for name in names])

    assert listed(folder, driver, "a%20?#:").relpaths() == names


def test_name_that_is_not_utf8_is_read_by_libdfs_and_reported_by_pydaos(daos):
    name = os.fsdecode(b"bad/caf\xe9/\xff.jpg")
    folder = daos.folder({name: b"latin", "good/1.jpg": b""})

    with pytest.raises(OSError, match=r"not UTF-8.*libdfs") as caught:
        listed(folder, PYDAOS, walkers=1)

    assert (caught.value.errno, caught.value.filename) == (errno.EILSEQ, folder.url("bad"))
    assert (listed(folder).relpath(0), listed(folder).read(0)) == (name, b"latin")


def test_links_are_followed_as_on_a_mount(daos):
    folder = daos.folder(
        {
            "blobs/x": b"blob",
            "in/deep/far": Link("../../blobs/x"),
            "in/deep/chain": Link("./far"),
            "in/folder": Link("../blobs/"),
            "in/through": Link("folder/../blobs/x"),
        }
    )

    index = listed(folder, below="in", stat=True)

    assert index.relpaths() == ["through", "deep/chain", "deep/far", "folder/x"]
    assert [index.read(at) for at in range(4)] == [b"blob"] * 4
    assert index.sizes.tolist() == [4] * 4
    assert listed(folder, follow_symlinks=False).relpaths() == ["blobs/x"]


@pytest.mark.parametrize("target", ["..", "../..", "."])
def test_link_to_an_ancestor_is_cut_with_a_warning(daos, target):
    folder = daos.folder({"root/a/1": b"", "root/a/loop": Link(target)})

    with pytest.warns(UserWarning, match="loop"):
        assert listed(folder, below="root").relpaths() == ["a/1"]


@pytest.mark.parametrize(
    "target, said",
    [("nowhere", "No such"), ("bad", "levels"), ("/etc", "absolute"), ("../" * 30, "outside")],
)
def test_link_that_cannot_be_followed_is_an_error(daos, target, said):
    folder = daos.folder({"good": b"", "bad": Link(target)})

    with pytest.raises(OSError, match=f"leads nowhere.*{said}") as caught:
        listed(folder)

    assert caught.value.filename == folder.url("bad")


@pytest.fixture(scope="module")
def linked(daos):
    other = daos.new_container(["far/1.jpg"])
    other.link_to_container("far/back", other)
    folder = daos.folder(["near/1.jpg", "vacant/"])
    folder.link_to_container("other", other)
    return folder


def test_libdfs_follows_a_link_to_another_container_and_cuts_its_loop(linked):
    with pytest.warns(UserWarning, match="other/far/back"):
        index = listed(linked, walkers=2)

    assert index.relpaths() == ["near/1.jpg", "other/far/1.jpg"]
    assert index.read(1) == b"far/1.jpg"


def test_pydaos_reports_a_link_to_another_container(linked):
    with pytest.warns(UserWarning, match="skipped"):
        index = listed(linked, PYDAOS, on_list_error="skip", walkers=2)

    [error] = index.errors
    assert (error.errno, error.filename) == (errno.EXDEV, linked.url("other"))
    assert index.relpaths() == ["near/1.jpg"]


def test_link_to_a_container_that_cannot_be_listed_is_an_error(daos, driver):
    folder = daos.folder()
    folder.link_to_container("gone", None)
    folder.link_to_container("hdf5", folder, layout="HDF5")

    with pytest.warns(UserWarning, match="skipped"):
        gone, other_type = listed(folder, driver, on_list_error="skip").errors

    assert "links to another container" in str(gone) and gone.filename == folder.url("gone")
    assert "no POSIX container" in str(other_type) and other_type.filename == folder.url("hdf5")


@needs_stand_in
def test_pydaos_tries_again_when_a_deletion_fails_its_listing(daos, caplog):
    folder = daos.folder(["1", "2", "3"])

    with daos.flag("deleting", "xx"), caplog.at_level(logging.INFO):
        assert listed(folder, PYDAOS).relpaths() == ["1", "2", "3"]
    assert caplog.text.count("trying again") == 2
    with daos.flag("deleting", "x" * 9), pytest.raises(OSError, match="being deleted"):
        listed(folder, PYDAOS)


def test_new_listing_sees_a_directory_that_was_replaced(daos, driver):
    folder = daos.folder(["a/old"])
    first = listed(folder, driver)

    folder.remove("a")
    folder.add(["a/new"])

    assert (first.relpaths(), listed(folder, driver).relpaths()) == (["a/old"], ["a/new"])
