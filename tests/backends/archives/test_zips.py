"""Zips as programs really write them, and as accidents leave them."""

import errno
import io
import os
import struct
import subprocess
import time
import zipfile
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.packed import encode_path
from tests.support.archives import contents, listed, raw_zip, unicode_field, zip_entry, zipped

DOG = "狗/1.jpg"
INNER = zipped({"data.pkl": b"weights"})
CHECKPOINTS = zipped({"a.pt": INNER, "b.npz": INNER}, zipfile.ZIP_STORED)


@pytest.fixture(params=["archives=True", "zip://"])
def names_in(request, archive):
    """List a zip in each of the two ways. Names come in UTF-8, whatever the locale."""

    def names(data, **options):
        path = archive(data, "a.zip")
        is_url = request.param == "zip://"
        index = listed(f"zip://::{path}" if is_url else path, archives=not is_url, **options)
        return [encode_path(relpath).decode() for relpath in index.relpaths()]

    return names


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "entry",
    [
        zip_entry(DOG.encode("gbk"), extra=unicode_field(DOG.encode("gbk"), DOG)),
        zip_entry(b"?/1.jpg", extra=b"UT\1\0\0" + unicode_field(b"?/1.jpg", DOG)),
        zip_entry(DOG.encode(), extra=unicode_field(b"renamed since", "old")),
        zip_entry(DOG.replace("/", "\\").encode(), flags=0x800),
    ],
    ids=["gbk-and-field", "ascii-and-field", "stale-field", "backslash"],
)
def test_name_is_taken_from_where_the_zip_has_it_in_utf8(names_in, entry):
    assert names_in(raw_zip(entry)) == [DOG]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "encoding, name", [("gbk", DOG), ("cp932", "表/ソ.jpg"), ("cp866", "пёс/1"), ("big5", "功/1")]
)
def test_legacy_name_is_decoded_as_the_option_says(names_in, encoding, name):
    data = raw_zip(
        zip_entry(name.replace("/", "\\").encode(encoding)), zip_entry("é".encode(), flags=0x800)
    )

    assert names_in(data, storage_options={"metadata_encoding": encoding}) == ["é", name]


def test_legacy_names_stay_distinct_without_the_option_and_a_warning_names_it(names_in):
    stored = [
        bytes([lead, trail]) + b".jpg" for lead in (0x81, 0x95, 0xB9) for trail in range(64, 255)
    ]

    with pytest.warns(UserWarning, match="metadata_encoding"):
        names = names_in(raw_zip(*map(zip_entry, stored)))

    assert sorted(names) == sorted(name.decode("cp437") for name in stored)


def test_encoding_is_checked_and_is_part_of_a_caches_key(names_in, tmp_path):
    def names(encoding):
        options = {"storage_options": {"metadata_encoding": encoding}, "refresh": "never"}
        return names_in(raw_zip(zip_entry(b"\xe0")), cache=tmp_path / "cache", **options)

    assert (names("cp1251"), names("latin-1")) == (["\u0430"], ["à"])
    with pytest.raises(ValueError, match="metadata_encoding is 'hex'"):
        names("hex")


@pytest.mark.parametrize("flags", ["-r", "-r0", "-ry", "-r -fz", "-r -fd", "-r -Z bzip2"])
def test_zip_of_a_folder_above_lists_as_unzip_unpacks_it(tree, flags):
    root = tree({"data/cat/1.jpg": b"meow" * 99, "data/2.jpg": b"", "work/out/": b""})
    os.symlink("cat/1.jpg", root + "/data/link")
    subprocess.run(
        ["zip", "-q", *flags.split(), "a.zip", "../data"], cwd=root + "/work", check=True
    )
    subprocess.run(["unzip", "-q", "a.zip", "-d", "out"], cwd=root + "/work")  # it warns of ..

    found = contents(listed(root + "/work/a.zip"))

    assert found == contents(listed(root + "/work/out"))
    assert len(found) == 3


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_every_method_of_the_standard_library_is_read(archive, method):
    members = {"a": b"", "b": b"text" * 1000}

    assert contents(listed(archive(zipped(members, method)))) == members


def test_zip64_offsets_and_more_members_than_16_bits_count(archive):
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 5), mock.patch.object(
        zipfile, "ZIP_FILECOUNT_LIMIT", 1
    ):
        data = zipped({"a": b"1" * 99, "b": b"2" * 99})

    assert b"PK\6\6" in data
    assert contents(listed(archive(data))) == {"a": b"1" * 99, "b": b"2" * 99}


def test_zip_of_zips_that_was_cut_anywhere_is_called_cut_short(archive):
    for size in range(4, len(CHECKPOINTS), 3):
        with pytest.raises(OSError, match="cut short") as caught:
            listed(f"zip://::{archive(CHECKPOINTS[:size])}")
        assert caught.value.errno == errno.EIO

    assert listed(archive(CHECKPOINTS)).relpaths() == ["a.pt", "b.npz"]


@pytest.mark.filterwarnings("error")
def test_comment_or_padding_may_follow_the_directory(names_in):
    commented = CHECKPOINTS[:-2] + struct.pack("<H", len(INNER)) + INNER

    assert names_in(commented) == names_in(CHECKPOINTS + bytes(999)) == ["a.pt", "b.npz"]
    assert names_in(zipped({})) == []


def test_program_before_the_zip_is_passed_over_with_a_warning(archive):
    with pytest.warns(UserWarning, match="the 10 bytes before the zip"):
        index = listed(archive(b"#!/bin/sh\n" + INNER, "a.zip"))

    assert contents(index) == {"data.pkl": b"weights"}


def test_members_with_one_path_are_named(archive):
    with pytest.warns(UserWarning, match="the last counts, first 'a'"):
        index = listed(archive(raw_zip(zip_entry(b"../a", b"old"), zip_entry(b"a", b"new"))))

    assert contents(index) == {"a": b"new"}


def test_split_zip_is_refused_with_a_command_that_joins_it(tree):
    root = tree({"1": os.urandom(100_000)})
    subprocess.run(["zip", "-qs", "64k", "a.zip", "1"], cwd=root, check=True)

    with pytest.raises(OSError, match=r"split zip; join the parts with zip -s 0 SPLIT.zip --out"):
        listed(root)
    subprocess.run(["zip", "-qs", "0", "a.zip", "--out", "whole.zip"], cwd=root, check=True)

    assert listed(root + "/whole.zip").read(0) == listed(root, include="1", max_depth=1).read(0)


@pytest.mark.parametrize(
    "entry, cause",
    [
        (zip_entry(b"big.bin", b"?", method=9), "Deflate64"),
        (zip_entry(b"big.bin", flags=1), "encrypted"),
    ],
)
def test_member_that_cannot_be_read_is_refused_at_listing_unless_left_out(names_in, entry, cause):
    data = raw_zip(entry, zip_entry(b"1.jpg"))

    with pytest.raises(OSError, match=f"{cause}.*; unpack") as caught:
        names_in(data)

    assert caught.value.errno == errno.ENOTSUP
    assert "big.bin" in caught.value.filename
    assert names_in(data, extensions="jpg") == ["1.jpg"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_damaged_member_raises_when_read_and_its_neighbour_is_whole(archive, method):
    data = bytearray(zipped({"a": bytes(range(99)), "b": b"two"}, method))
    data[40] ^= 1
    index = listed(archive(data))

    with pytest.raises(OSError, match="damaged") as caught:
        index.read(0)

    assert (caught.value.filename, index.read(1)) == (index[0], b"two")


def test_listing_agrees_with_zipfile_on_sizes_and_times(archive):
    data = zipped({"a": b"1" * 99})
    (info,) = zipfile.ZipFile(io.BytesIO(data)).infolist()

    index = pfs.list_files(f"zip://::{archive(data)}", walkers=0)

    assert index.sizes.tolist() == [info.file_size]
    assert time.localtime(index.mtimes[0] // 10**9)[:6] == info.date_time
