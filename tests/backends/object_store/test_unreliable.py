"""Requests that fail, stall or are cut short cost time, and never a sample or a key."""

import asyncio
import errno

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for
from parallel_fs_dataset.backends.reader import Range, no_progress
from tests.support.clouds import AZURE_MOCK, GCS, S3, on
from tests.tools.gateway import RANDOM_FAULTS

from .listing import in_index_order

SLOW_S3 = pytest.param("slow_s3", marks=S3.marks, id="s3")
# A stalled request is given up after this long. A slow one is only asked again.
QUICK_TO_RETRY = {
    "s3": {"config_kwargs": {"read_timeout": 1}},
    "gs": {"requests_timeout": 1},
    "az": {"read_timeout": 1},
}


def reader_of(bucket):
    return storage_for(bucket.url, bucket.options).reader


@pytest.mark.needs("torch")
@on(SLOW_S3, GCS, AZURE_MOCK)
def test_listing_and_epoch_are_exact_with_5_percent_of_requests_failing(cloud, gateway):
    from torch.utils.data import DataLoader

    keys = in_index_order(f"{number % 7}/{number:03d}.jpg" for number in range(400))
    bucket = gateway(cloud(keys, page_size=3), fault_rate=0.05)
    options = {**bucket.options, **QUICK_TO_RETRY[bucket.protocol]}

    index = pfs.list_files(bucket.url, storage_options=options, walkers=0)
    in_listing = {fault for *_, fault in bucket.requests()}
    loader = DataLoader(pfs.Dataset(index), batch_size=100, num_workers=2)
    samples = [sample.decode() for batch in loader for sample in batch]

    assert list(index.relpaths()) == samples == keys
    assert in_listing == {fault for *_, fault in bucket.requests()} == {None, *RANDOM_FAULTS}


@on(SLOW_S3, GCS, AZURE_MOCK)
@pytest.mark.parametrize("first", ["1", "2"], ids=["first-read", "later-read"])
def test_body_that_is_cut_short_is_fetched_again(cloud, gateway, first):
    stored = cloud(["abcdef"])
    for fault in ("cut", "unsized-cut", "unsized", "chunked"):
        lasting = (
            {first: fault, str(int(first) + 1): fault} if "unsized" in fault else {first: fault}
        )
        reader = reader_of(gateway(stored, faults=lasting))

        assert [reader.read(b"abcdef") for _ in range(3)] == [b"abcdef"] * 3


@on(SLOW_S3, GCS, AZURE_MOCK)
def test_body_that_is_always_cut_short_is_an_error(cloud, gateway, few_retries):
    bucket = gateway(cloud(["abcdef"]), faults={"1+": "cut"})

    with pytest.raises(ConnectionResetError) as caught:
        reader_of(bucket).read(b"abcdef")

    assert caught.value.filename == bucket.url + "/abcdef"


@on(GCS, AZURE_MOCK)
def test_server_that_ignores_or_mistakes_a_range_gives_no_wrong_bytes(cloud, gateway):
    another = [206, "ab", {"content-range": "bytes 0-1/6"}]
    reader = reader_of(gateway(cloud(["abcdef"]), faults={"1": "no-ranges", "2": another}))

    assert [reader.read(Range(b"abcdef", 2, 2)) for _ in range(2)] == [b"cd"] * 2


@on(S3)
def test_object_is_checked_against_the_checksum_that_s3_keeps(cloud, gateway):
    stored = cloud({"a": b"contents"})  # botocore stores a CRC32 with it
    bucket = gateway(stored, faults={"2": "corrupt", "4+": "corrupt"})
    reader = reader_of(bucket)

    assert reader.read(b"a") == reader.read(b"a") == b"contents"
    with pytest.raises(OSError, match="checksum") as caught:
        reader.read(b"a")
    assert caught.value.errno == errno.EBADMSG


@on(GCS)
def test_throttling_leaves_fewer_requests_in_flight(cloud, gateway):
    bucket = gateway(cloud(["a"]), faults={**dict.fromkeys("12345", "429"), "7+": "stall"})
    reader = reader_of(bucket)
    assert reader.read(b"a") == b"a"
    pool, loop = reader._client()._pool, reader.event_loop()

    async def in_flight():
        reads = [asyncio.ensure_future(reader.fetch(b"a", no_progress, 9)) for _ in range(50)]
        while len(pool._busy) < 4:
            await asyncio.sleep(0)
        for _ in range(100):  # enough turns of the loop for any other read to connect
            await asyncio.sleep(0)
        count = len(pool._busy)
        for read in reads:
            read.cancel()
        return count

    assert asyncio.run_coroutine_threadsafe(in_flight(), loop).result() == 4


@on(GCS)
def test_straggler_is_asked_again_long_before_the_drivers_timeout(cloud, gateway, monkeypatch):
    monkeypatch.setattr(
        "parallel_fs_dataset.backends.object_store.http_pool._STRAGGLER_SECONDS", 0.1
    )
    bucket = gateway(cloud(["a"]), faults={"2": "stall"})
    reader = storage_for(bucket.url, {**bucket.options, "requests_timeout": 10**6}).reader

    assert reader.read(b"a") == reader.read(b"a") == b"a"


@on(SLOW_S3, GCS, AZURE_MOCK)
def test_object_over_the_limit_is_left_for_later(cloud):
    reader = reader_of(cloud(["abcdef"]))

    assert [reader.read(b"abcdef", limit=limit) for limit in (5, 5, 6)] == [None, None, b"abcdef"]
