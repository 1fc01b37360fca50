"""A password in a URL is never shown, whatever characters it holds."""

import traceback

import pytest

import parallel_fs_dataset as pfs

LOGINS = [
    "me:s3cr3t/s3cr3t",
    "me:s3cr3t@s3cr3t",
    "me:123/s3cr3t",
    "me:/s3cr3t",
    "me:s3cr3t@s3cr3t/s3cr3t",
    "me:s3cr3t/s3cr3t@s3cr3t",
    "me:s3cr3t@s3cr3t.s3cr3t/s3cr3t",
    "me:s3cr3t@s3cr3t:1/s3cr3t",
    "me:s3cr3t::s3cr3t",
    "me:s3cr3t?s3cr3t#s3cr3t",
    "me:s3cr3t://s3cr3t",
    "me@example.com:s3cr3t",
    "me@example.com:12/s3cr3t",
    "first.last:12/s3cr3t",
]
STARTS = [
    "ftp://",
    "simplecache::ftp://",
    pytest.param("http://", marks=pytest.mark.needs("aiohttp", "requests")),
    pytest.param("sftp://", marks=pytest.mark.needs("paramiko")),
    pytest.param("s3://", marks=pytest.mark.needs("s3fs")),
]


@pytest.mark.parametrize("start", STARTS)
def test_password_is_left_out_or_the_url_is_refused_without_it(start, tmp_path):
    for login in LOGINS:
        try:
            index = pfs.FileIndex.from_paths(["a"], f"{start}{login}@127.0.0.1:1/data")
        except ValueError as error:
            shown = traceback.format_exception(ValueError, error, None)
            assert "storage_options" in shown[-1]
        else:
            index.save(tmp_path / "index")
            shown = [repr(index), index[0], repr((tmp_path / "index").read_bytes())]
            assert index[0].endswith("127.0.0.1:1/data/a")

        assert "s3cr3t" not in "".join(shown), login


@pytest.mark.parametrize(
    "root",
    [
        "ftp://host/a@b",
        "ftp://me@host/a@b.c",
        "ftp://127.0.0.1:21/a@b.c",
        "ftp://me@host:21/icons@2x",
        "ftp://files.example.com:21/icons@2x",
    ],
)
def test_path_may_hold_an_at_sign(root):
    assert pfs.FileIndex.from_paths(["a"], root)[0] == root + "/a"


def test_path_may_hold_an_at_sign_after_a_password():
    for host in ("127.0.0.1", "host:21", "files.example.com"):
        index = pfs.FileIndex.from_paths(["a"], f"ftp://me:s3cr3t@{host}/icons@2x")

        assert index[0] == f"ftp://me@{host}/icons@2x/a"
