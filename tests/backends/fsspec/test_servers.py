"""HTTP, SFTP and FTP, each against a server on loopback."""

import gzip
import os

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for
from tests.cli.command import error_of, lines_of
from tests.support.trees import Link

HTTP = pytest.mark.needs("aiohttp", "requests")
SFTP = pytest.param("on_sftp", marks=pytest.mark.needs("paramiko"))
FTP = pytest.param("on_ftp", marks=pytest.mark.needs("pyftpdlib"))


def listed(place, **options):
    return pfs.list_files(place.url(), storage_options=place.options, walkers=0, **options)


@pytest.mark.parametrize("storage", [pytest.param("on_http", marks=HTTP), SFTP, FTP])
def test_refused_folder_raises_and_is_not_taken_for_empty(request, storage):
    place = request.getfixturevalue(storage)(["a/1", "denied/1"])

    with pytest.raises(PermissionError) as caught:
        listed(place)

    assert caught.value.filename == place.url("denied")


@pytest.mark.parametrize("storage", [SFTP, FTP])
def test_password_may_stand_in_the_url_and_is_never_shown(request, storage):
    place = request.getfixturevalue(storage)(["1"])
    options = {name: value for name, value in place.options.items() if name != "password"}

    def signed_in(password):
        url = place.url().replace("reader@", f"reader:{password}@")
        return pfs.list_files(url, storage_options=options, walkers=0)

    index = signed_in("dummy-password")
    with pytest.raises(PermissionError, match="cannot sign in") as caught:
        signed_in("wrong-password")

    assert (list(index), index.read(0)) == ([place.url("1")], b"1")
    assert "wrong-password" not in str(caught.value)


@pytest.mark.needs("paramiko")
def test_sftp_follows_links_cuts_loops_and_leaves_out_a_fifo(on_sftp, served_folder):
    place = on_sftp({"a/1": b"one", "b": Link("a"), "a/up": Link(".."), "c": Link("a/1")})
    os.mkfifo(served_folder / place.url().rpartition("/")[2] / "fifo")

    with pytest.warns(UserWarning, match="loop"):
        index = listed(place)

    assert list(index.relpaths()) == ["c", "a/1", "b/1"]
    assert index.sizes.tolist() == [3, 3, 3]


@HTTP
@pytest.mark.parametrize("login, query", [("me:dummy-password@", ""), ("", "?sig=dummy-signature")])
def test_web_login_reaches_every_request_and_no_path(on_http, login, query):
    root = on_http(["private/a/1", "private/http-1"]).url("private")

    index = pfs.list_files(root.replace("://", "://" + login) + query, walkers=0)

    assert list(index) == [f"{root}/http-1", f"{root}/a/1"]
    assert index.read(1) == b"private/a/1"


@HTTP
@pytest.mark.once
def test_command_reads_an_index_on_the_web_and_never_shows_its_signature(on_http, tmp_path):
    pfs.FileIndex.from_paths(["a"], "/data").save(tmp_path / "index")
    url = on_http({"index": (tmp_path / "index").read_bytes()}).url("index")

    assert lines_of("list", url) == ["/data/a"]
    assert error_of("list", "-l", url + "?sig=dummy-signature").startswith(f"pfsd: {url}: this")


@HTTP
def test_web_page_that_lists_nothing_is_no_empty_folder(on_http):
    with pytest.raises(NotADirectoryError, match="not an index page"):
        listed(on_http({"index.html": b"Welcome", "1": b""}))


@pytest.mark.parametrize("storage", [SFTP, FTP])
def test_connection_that_the_server_closed_while_idle_is_made_again(request, storage):
    large = bytes(range(256)) * 2000
    place = request.getfixturevalue(storage)({"a/1": large})
    kept = storage_for(place.url(), place.options)
    index = pfs.list_files(kept, walkers=0)

    def hang_up():
        with pytest.raises(OSError):
            pfs.list_files(place.url("hang-up"), storage_options=place.options, walkers=0)

    with index.open(0) as file:
        hang_up()
        assert file.read() == large
    hang_up()
    assert index.read(0) == large
    hang_up()
    assert list(pfs.list_files(kept, walkers=0)) == list(index)


@pytest.mark.parametrize("storage", [SFTP, FTP, "on_memory"])
def test_index_is_saved_to_a_server_and_replaced_there(request, storage):
    place = request.getfixturevalue(storage)({"a": b""})
    url, options = place.url("new/saved.idx"), {"storage_options": place.options}

    for name in ("first", "second"):
        pfs.FileIndex.from_paths([name], "/data").save(url, **options)

        assert list(pfs.FileIndex.load(url, **options)) == [f"/data/{name}"]
    assert list(listed(place, hidden=True).relpaths()) == ["a", "new/saved.idx"]


@HTTP
def test_gzip_encoded_file_on_the_web_is_whole_on_every_path(on_http):
    for text in (b"a.jpg\n" * 1000, b"ab"):
        index = listed(on_http({"list.encoded": gzip.compress(text)}))

        with index.open(0) as file:
            assert index.read(0) == file.read() == text
