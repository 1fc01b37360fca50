"""What archives cost on S3, counted at a gateway in front of the server."""

import json
import os
import random
import sys

import pytest

import parallel_fs_dataset as pfs
from tests.support.archives import contents, listed, pairs, tarred, zipped
from tests.support.clock import idle_clock
from tests.support.s3 import options_for
from tests.support.servers import announced, fetch

pytestmark = pytest.mark.needs("s3fs")


class Counted:
    def __init__(self, bucket, gateway):
        self.bucket, self._gateway = bucket, gateway
        self.set_up()

    def set_up(self, **plan):
        setup = json.dumps({"upstream": self.bucket.endpoint, **plan}).encode()
        fetch(self._gateway + "/_setup", setup).close()

    def listed(self, **options):
        settings = {**options_for(self._gateway), **options.pop("storage_options", {})}
        return listed(self.bucket.url, storage_options=settings, **options)

    def ranges(self):
        """Return the size of each GET of an object since the last call."""
        with fetch(self._gateway + "/_stats") as reply:
            gets = [each for each in json.load(reply) if each[0] == "GET" and "?" not in each[1]]
        spans = (headers["range"][len("bytes=") :].split("-") for _, _, headers, _ in gets)
        return [int(last) + 1 - int(first) for first, last in spans]


@pytest.fixture(scope="module")
def gateway():
    with announced([sys.executable, "-m", "tests.tools.gateway"]) as url:
        yield url


@pytest.fixture
def counted(s3_bucket, gateway):
    return lambda entries: Counted(s3_bucket(entries), gateway)


def test_shuffled_epoch_makes_a_request_a_sample_and_fetches_little_else(counted):
    shards = [pairs(25, shard) for shard in range(4)]
    # A fraction of a second gives each member of every other shard a pax header.
    store = counted(
        {f"{n}.tar": tarred(each, mtime=[0, 0.5][n % 2]) for n, each in enumerate(shards)}
    )
    index = store.listed()
    store.ranges()
    samples = random.Random(0).sample(range(100), 100)

    read = list(index.read_many([2 * sample + file for sample in samples for file in (0, 1)]))

    ranges, stored = store.ranges(), [content for each in shards for content in each.values()]
    assert sorted(read) == sorted(stored)
    assert len(ranges) <= 100
    assert sum(ranges) <= 1.2 * sum(map(len, stored))


def test_files_of_a_sample_share_a_request_whatever_their_order_in_the_shard(counted):
    members = {"1.a": bytes(50_000), "1.c": bytes(60_000), "1.b": bytes(70_000), "2.a": b""}
    store = counted({"a.tar": tarred(members)})
    index = store.listed()
    store.ranges()

    assert [*map(len, index.read_many([0, 1, 2]))] == [50_000, 70_000, 60_000]
    assert len(store.ranges()) == 1
    assert index.read(3) == b""


def test_shard_of_small_members_is_streamed_once(counted):
    shard = tarred(pairs(300))
    store = counted({"a.tar": shard})

    assert len(store.listed()) == 600

    ranges = store.ranges()
    assert len(ranges) <= 5
    assert sum(ranges) <= 1.01 * len(shard)


def test_shard_of_large_members_is_indexed_by_its_headers(counted):
    shard = tarred(pairs(5, size=2_000_000))
    store = counted({"a.tar": shard})

    assert len(store.listed()) == 10

    ranges = store.ranges()
    assert len(ranges) <= 7
    assert sum(ranges) <= 0.02 * len(shard)


def test_zip_is_indexed_by_its_directory_and_takes_an_encoding(counted):
    store = counted({"a.zip": zipped({str(n): os.urandom(50_000) for n in range(40)})})

    assert len(store.listed(storage_options={"metadata_encoding": "gbk"})) == 40

    ranges = store.ranges()
    assert (len(ranges), sum(ranges) < 70_000) == (2, True)


def test_etag_shows_a_change_that_keeps_the_size_and_every_header(counted, tmp_path):
    store = counted({name: tarred({"1": b"old"}) for name in ("a.tar", "b.tar")})
    stale = store.listed(cache=tmp_path / "cache")
    store.bucket.put({"b.tar": tarred({"1": b"new"})})

    with pytest.raises(OSError, match="changed since it was indexed") as caught:
        stale.read(1)
    store.ranges()
    fresh = store.listed(cache=tmp_path / "cache")

    assert caught.value.filename == store.bucket.url + "/b.tar"
    assert store.ranges() == [10240]
    assert contents(fresh) == {"a.tar/1": b"old", "b.tar/1": b"new"}


def test_indexing_outlasts_throttling_and_broken_replies(counted):
    store = counted({"a.tar": tarred(pairs(30))})
    store.set_up(faults={"3": "503", "5": "cut"})

    assert len(store.listed()) == 60


def test_shard_that_never_arrives_stalls_the_listing_with_its_name(counted):
    store = counted({"a.tar": tarred(pairs(1))})
    store.set_up(faults={"3+": "stall"})

    with idle_clock(), pytest.raises(pfs.ListingStalledError) as caught:
        store.listed(walkers=1, stall_timeout=1)

    assert caught.value.filename == store.bucket.url + "/a.tar"
