"""Files of each released format must open for ever. The samples are never written again."""

import os
import pathlib
import shutil
import textwrap

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.lister import DirectoryStatus, Entries
from parallel_fs_dataset.packed import pack
from tests.support import archives, programs
from tests.support.saved import assert_same, resealed, varied_index
from tests.support.storages import MadeUpStorage

SAMPLES = pathlib.Path(__file__).parent / "samples"
SAMPLE_ROWS = [*range(39, 3, -1), 9]
SAMPLE_OPTIONS = {"extensions": "jpg", "exclude": "tmp/", "follow_symlinks": False, "walkers": 0}


class SampleTree(MadeUpStorage):
    """The tree that the sample cache was listed from."""

    root = "/data/pets"

    def scan(self, directory, part, request):
        names, kinds = {
            b"": ([b"cat", b"dog", b"tmp", b".git", b"notes.txt"], b"ddddf"),
            b"cat/": ([b"2.jpg", b"1.jpg", b"latest"], b"ffl"),
            b"dog/": ([b"3.jpg"], b"f"),
        }[directory]
        yield Entries(directory, pack(names), kinds)

    def probe(self, directory):
        return DirectoryStatus(directory, (1_500_000_000_123_456_789, 1_600_000_000_987_654_321))


def test_saved_index_of_version_1_opens():
    assert_same(pfs.FileIndex.load(SAMPLES / "v1.idx"), varied_index()[SAMPLE_ROWS])


def test_saved_index_of_version_2_reads_its_members():
    index = pfs.FileIndex.load(SAMPLES / "v2.idx", root=SAMPLES / "v2")

    assert archives.contents(index) == {
        "loose": b"loose",
        "a.tar/d/1": b"one",
        "a.tar/in.zip/2": b"two",
        "b.tgz/3": b"three",
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("refresh", ["never", "changed"])
def test_cache_of_version_1_is_used(tmp_path, refresh):
    cache = shutil.copy(str(SAMPLES / "v1.cache"), str(tmp_path))

    index = pfs.list_files(SampleTree(), cache=cache, refresh=refresh, **SAMPLE_OPTIONS)

    assert index.relpaths() == ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg"]
    assert index.stats.directories_read == 0
    assert_same(index, pfs.list_files(SampleTree(), **SAMPLE_OPTIONS))


@pytest.fixture(scope="module")
def read_index():
    page = pathlib.Path(programs.PROJECT, "docs/internals/index-format.rst").read_text(
        encoding="utf-8"
    )
    source, names = textwrap.dedent(page.split(".. code-block:: python\n")[1]), {}
    assert "parallel_fs_dataset" not in source
    exec(source, names)
    return names["read_index"]


@pytest.mark.parametrize("key", [slice(None), slice(30, 2, -1), slice(0), [9, 3, 9]], ids=str)
def test_documented_reader_agrees_with_load(read_index, tmp_path, key):
    index = varied_index()[key]
    index.save(tmp_path / "saved")

    root, paths, sizes = read_index(tmp_path / "saved")

    assert (root, list(map(os.fsdecode, paths))) == (index.root, index.relpaths())
    assert sizes.tolist() == index.sizes.tolist()


def test_newer_version_is_refused_by_name(tmp_path):
    (tmp_path / "newer").write_bytes(resealed((SAMPLES / "v1.idx").read_bytes(), version=7))

    with pytest.raises(pfs.IndexFormatError, match=r"format version 7, newer than .* upgrade"):
        pfs.FileIndex.load(tmp_path / "newer")


@pytest.mark.once
def test_any_flipped_bit_or_lost_end_is_noticed(tmp_path):
    data = (SAMPLES / "v1.cache").read_bytes()
    flipped = [
        data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(len(data))
    ]

    for number, damaged in enumerate(flipped + [data[:at] for at in range(1, len(data), 7)]):
        (tmp_path / str(number)).write_bytes(damaged)
        with pytest.raises(pfs.IndexFormatError, match="is a damaged index"):
            pfs.FileIndex.load(tmp_path / str(number))


def test_file_that_is_no_index_points_to_from_manifest(tmp_path):
    (tmp_path / "list").write_text("cat/1.jpg\n")

    with pytest.raises(pfs.IndexFormatError, match="from_manifest"):
        pfs.FileIndex.load(tmp_path / "list")
