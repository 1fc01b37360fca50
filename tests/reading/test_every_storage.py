"""The engine gives the same bytes, ranges and cached copies on every storage."""

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends.reader import Range
from parallel_fs_dataset.reading import FileReader, read_options
from parallel_fs_dataset.reading.attempts import start_reads
from tests.backends.test_contract import LISTED, NAMES, STORAGES, listed, place  # noqa: F401

pytestmark = pytest.mark.once


@pytest.mark.parametrize("stat", [False, True])
def test_second_epoch_comes_from_the_cache(place, tmp_path, monkeypatch, stat):  # noqa: F811
    index = listed(place, stat=stat)
    reader = FileReader([unwrap(index)], read_options(local_cache=tmp_path))
    numbers = range(len(NAMES))
    assert reader.read(numbers) == list(index.read_many(numbers)) == list(LISTED.values())

    monkeypatch.setattr(type(reader._source), "_start_uncached", lambda *_: pytest.fail("a miss"))

    assert reader.read(numbers) == list(LISTED.values())


# The tests' web server serves no ranges.
@pytest.mark.parametrize(
    "place", [one for one in STORAGES if "on_http" not in str(one)], indirect=True
)
def test_range_is_exact_and_one_past_the_end_is_an_error(place):  # noqa: F811
    index = pfs.FileIndex.from_paths(NAMES, place.url(""), storage_options=place.options)
    reader, path, large = unwrap(index).storage.reader, b"a/large.bin", LISTED["a/large.bin"]
    ranges = [Range(path, 70_000, 5000, reader.version(path)), Range(path, len(large) - 5, 6)]

    inside, past = start_reads(reader, ranges, 1, 100).outcomes()

    assert inside == large[70_000:75_000]
    assert "has changed" in str(past)
