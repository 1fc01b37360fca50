"""A file that stands in place of an archive or an index is named for what it is."""

import errno
import gzip

import pytest

import parallel_fs_dataset as pfs
from tests.cli.command import error_of, output_of, pfsd
from tests.support.archives import tarred, zipped

pytestmark = pytest.mark.once

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n"
PAGE = b"\n<!DOCTYPE html><html>Sign in</html>"
FILES = {"cat/1.jpg": b"one"}


@pytest.fixture
def saved(tree, tmp_path):
    pfs.list_files(tree(FILES), walkers=0).save(tmp_path / "saved")
    return (tmp_path / "saved").read_bytes()


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
@pytest.mark.parametrize(
    "contents, said",
    [
        (POINTER, "a Git LFS pointer; .* git lfs pull"),
        (PAGE, "a web page; download"),
        (b"Rar!\x1a\x07\1\0", "a RAR or 7z archive; unpack"),
    ],
    ids=["pointer", "page", "rar"],
)
def test_other_file_with_the_name_of_an_archive(tree, name, contents, said):
    root = tree({name: contents})

    with pytest.raises(OSError, match=said) as caught:
        pfs.list_files(root, archives=True, walkers=0)

    assert caught.value.filename == f"{root}/{name}"


@pytest.mark.parametrize(
    "inner, said",
    [(gzip.compress(tarred(FILES)), "compressed"), (zipped(FILES), "a zip")],
    ids=["tar.gz", "zip"],
)
def test_archive_that_was_compressed_again_is_not_called_damaged(tree, inner, said):
    with pytest.raises(OSError, match=f"is {said}, and no tar; decompress it once") as caught:
        pfs.list_files(tree({"a.tar.gz": gzip.compress(inner)}), archives=True, walkers=0)

    assert caught.value.errno == errno.ENOTSUP
    assert pfs.list_files(tree({"a.tar.gz": inner}), archives=True, walkers=0).read(0) == b"one"


def test_other_file_given_to_the_command_as_an_index(tree, saved):
    root = tree({"packed": gzip.compress(saved), "pointer": POINTER, "empty": b""})

    assert "but compressed; decompress it" in error_of("info", root + "/packed")
    assert "git lfs pull" in error_of("diff", root + "/pointer", root)
    assert "but an empty file" in error_of("list", root + "/empty")


def test_other_file_loaded_as_an_index(tree, saved):
    with pytest.raises(pfs.IndexFormatError, match="not a saved index, but compressed; decompress"):
        pfs.FileIndex.load(tree({"train.idx": gzip.compress(saved)}) + "/train.idx")


def test_index_in_a_zip_is_opened_by_its_url(tree, saved):
    url = f"zip://train.idx::{tree({'a.zip': zipped({'train.idx': saved})})}/a.zip"

    assert output_of("list", url, "--relative") == b"cat/1.jpg\n"


def test_options_that_are_not_json_are_refused_with_the_line_and_no_secret(tree):
    root = tree({"options.json": b'{\n"key": "s3cr3t"\n"anon": false}'})

    done = pfsd("list", root, "--storage-options", f"@{root}/options.json")

    assert done.returncode == 2
    assert b"options.json is not JSON at line 3, column 1" in done.stderr
    assert b"s3cr3t" not in done.stderr
