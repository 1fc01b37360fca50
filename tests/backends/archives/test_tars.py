"""Tars as programs really write them, and as accidents leave them."""

import errno
import gzip
import os
import subprocess
from unittest import mock

import pytest
from fsspec.compression import compr

from tests.support.archives import contents, listed, tar_header, tarred
from tests.support.trees import Link

ONE, TWO = tarred({"1": b"one"}), tarred({"2": b"two"})


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_tars_that_were_joined_are_all_listed_with_a_warning(archive, compress):
    path = archive(compress(ONE) + compress(TWO), "a.tar")

    with pytest.warns(UserWarning, match=r"a\.tar': another tar starts .* byte 10,240"):
        index = listed(path)

    assert contents(index) == {"1": b"one", "2": b"two"}


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "data",
    [
        ONE + b"x",
        ONE + bytes(3_000_000) + b"signature" * 100,
        ONE[:1024] + bytes(512) + TWO[512:],
        ONE[:-1] + b"x",
    ],
    ids=["a-byte", "far-behind", "zeroed-header", "in-the-padding"],
)
def test_other_data_after_the_end_marker_is_named(archive, compress, data):
    with pytest.warns(UserWarning, match="data after its end marker, at byte"):
        index = listed(archive(compress(data)))

    assert contents(index) == {"1": b"one"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("data", [ONE[:1536], ONE + bytes(100_001)], ids=["short", "long"])
def test_any_amount_of_zeros_may_end_a_tar(archive, data):
    assert contents(listed(archive(data))) == {"1": b"one"}


@pytest.mark.parametrize(
    "data, cause",
    [
        (b"", "cut short"),
        (ONE[:1024] + b"x" + TWO[1:], "wrong checksum in the header at byte 1,024"),
        (gzip.compress(ONE[:600]), "cut short"),
        (gzip.compress(ONE)[:-6], "gzip"),
        (gzip.compress(ONE)[:-8] + bytes(8), "gzip"),
    ],
    ids=["empty", "header", "cut-then-compressed", "compressed-then-cut", "gzip-checksum"],
)
def test_damaged_tar_is_refused_with_the_cause(archive, data, cause):
    path = archive(data, "a.tar")

    with pytest.raises(OSError, match=f"not a whole tar archive .*{cause}") as caught:
        listed(path)

    assert (caught.value.errno, caught.value.filename) == (errno.EIO, path)


@pytest.mark.parametrize(
    "compression", ["gzip", "bz2", "xz", pytest.param("zstd", marks=pytest.mark.needs("zstandard"))]
)
def test_compressed_tar_is_read_even_if_it_is_in_several_streams(tmp_path, compression):
    data = tarred({"b": b"two" * 999, "a": b"one"})
    for part in (data[:2000], data[2000:]):
        with open(tmp_path / "a.tar", "ab") as file, compr[compression](file, mode="wb") as stream:
            stream.write(part)

    assert contents(listed(tmp_path)) == {"a.tar/a": b"one", "a.tar/b": b"two" * 999}


@pytest.mark.parametrize(
    "magic, said",
    [(b"\x28\xb5\x2f\xfd", "zstd, .* pip install zstandard"), (b"LZIP", "lzip, .* decompress it")],
)
@pytest.mark.parametrize("root", ["{}", "tar://::{}"])
def test_compression_that_has_no_library_is_refused_with_the_true_cause(archive, magic, said, root):
    path = archive(magic + bytes(600), "a.tar.zst" if b"\xb5" in magic else "a.tar.lz")

    with mock.patch.dict(compr), pytest.raises(OSError, match=f"compressed with {said}") as caught:
        compr.pop("zstd", None)
        listed(root.format(path))

    assert caught.value.errno == errno.ENOTSUP


@pytest.mark.parametrize(
    "flags",
    ["--format=gnu", *(f"--format=pax --sparse-version={v}" for v in ("0.0", "0.1", "1.0"))],
)
def test_sparse_file_is_read_with_its_holes(tree, tmp_path, flags):
    root = tree({"after": b"after"})
    with open(root + "/sparse", "wb") as file:
        for _ in range(30):
            file.seek(16384, os.SEEK_CUR)
            file.write(b"data")
    command = ["tar", "cSf", tmp_path / "a.tar", *flags.split(), "sparse", "after"]
    subprocess.run(list(map(str, command)), cwd=root, check=True)

    index = listed(tmp_path / "a.tar")

    assert os.path.getsize(tmp_path / "a.tar") < index.sizes[1]
    assert contents(index) == contents(listed(root))


def test_incremental_backup_with_a_label_lists_its_files(tree, tmp_path):
    root = tree({"d/1": b"one"})
    command = ["tar", "cf", tmp_path / "a.tar", "-g", tmp_path / "state", "-V", "label", "d"]
    subprocess.run(list(map(str, command)), cwd=root, check=True)

    assert contents(listed(tmp_path / "a.tar")) == {"d/1": b"one"}


@pytest.mark.parametrize(
    "members, warning, expected",
    [
        ({"../a/1": b"1"}, r"paths with \.\. in them", {"a/1": b"1"}),
        ({"a": b"1", "a/b": b"2"}, "both a file and a folder, first 'a'", {"a": b"1", "a/b": b"2"}),
        ({"a/.": b"1", "b": b"2"}, "without a name", {"b": b"2"}),
        ({"a/up": Link(".."), "b": b"2"}, "a loop", {"b": b"2"}),
        (
            {"a/b": Link("../b"), "b/a": Link("../a"), "b/1": b"1"},
            "a loop",
            {"a/b/1": b"1", "b/1": b"1"},
        ),
    ],
)
def test_what_tar_would_not_unpack_is_named(archive, members, warning, expected):
    with pytest.warns(UserWarning, match=warning):
        assert contents(listed(archive(tarred(members)))) == expected


@pytest.mark.parametrize("target", ["/etc/passwd", "../beside", "link", "1/below", ""])
def test_link_that_leaves_the_archive_or_never_ends_leads_nowhere(archive, target):
    archive(b"", "beside")
    path = archive(tarred({"1": b"", "link": Link(target)}), "a.tar")

    with pytest.raises(OSError, match="leads nowhere") as caught:
        listed(path)

    assert caught.value.filename == path + "/link"


def test_devices_and_pipes_are_not_files(archive):
    data = tar_header("fifo", type=b"6") + tar_header("null", type=b"3") + ONE

    assert listed(archive(data)).relpaths() == ["1"]
