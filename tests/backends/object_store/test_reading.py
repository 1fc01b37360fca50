import gc
import os

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for
from tests.support.leaks import wait_until
from tests.support.s3 import options_for

from .listing import listed

pytestmark = pytest.mark.needs("s3fs")

KEYS = [f"{number:02d}.jpg" for number in range(40)]


@pytest.mark.needs("torch")
def test_listed_and_read_in_the_parent_then_read_in_forked_workers(s3_bucket):
    from torch.utils.data import DataLoader

    bucket = s3_bucket(KEYS[:12])
    with pfs.Dataset(bucket.url, storage_options=bucket.options, walkers=0) as dataset:
        assert dataset[0] == b"00.jpg"
        loader = DataLoader(dataset, batch_size=4, num_workers=2, timeout=60)

        assert [sample.decode() for batch in loader for sample in batch] == KEYS[:12]
        assert dataset[1] == b"01.jpg"


def test_spawned_walker_connects_by_itself(slow_s3):
    index = listed(slow_s3(KEYS, page_size=10), walkers=1, start_method="spawn")

    assert list(index.relpaths()) == KEYS


def test_batch_is_read_all_at_once_with_one_request_a_file(slow_s3):
    index = listed(slow_s3(KEYS), stat=True)
    bucket = slow_s3(KEYS, waits_for=len(KEYS))

    contents = list(index.read_many(range(len(KEYS))))

    assert contents == [key.encode() for key in KEYS]
    assert bucket.requests() == {"object": len(KEYS)}


def test_body_that_is_cut_short_is_fetched_again(slow_s3):
    bucket = slow_s3(KEYS, quirks=["cuts-first-object"])

    assert listed(bucket).read(0) == b"00.jpg"
    assert bucket.requests()["object"] == 2


def test_index_that_is_dropped_closes_its_idle_connections(slow_s3, monkeypatch):
    monkeypatch.setattr("parallel_fs_dataset.backends.object_store.http_pool._IDLE_SECONDS", 10**6)
    bucket = slow_s3(KEYS)
    index = pfs.list_files(bucket.url, storage_options=bucket.options, walkers=0)
    before = len(os.listdir("/proc/self/fd"))
    assert len(list(index.read_many(range(40)))) == 40

    del index

    def are_closed():
        gc.collect()
        return len(os.listdir("/proc/self/fd")) <= before

    wait_until(are_closed)


def test_deleted_object_is_named(s3_bucket):
    bucket = s3_bucket(["a", "b"])
    index = listed(bucket)
    bucket.delete("b")

    for use in (index.read, index.open):
        with pytest.raises(FileNotFoundError) as caught:
            use(1)
        assert caught.value.filename == bucket.url + "/b"


def test_location_tells_endpoints_apart_and_not_credentials(monkeypatch):
    def location(port, **more):
        options = {**options_for(f"http://127.0.0.1:{port}"), **more}
        return storage_for("s3://bucket/data", options).location

    first = location(1)
    assert first == location(1, secret="renewed") != location(2)
    monkeypatch.setenv("AWS_PROFILE", "other")
    assert location(1) != first
