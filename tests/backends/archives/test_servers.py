"""What reading members costs on each kind of server, and what a change to an archive does there."""

import gzip
import os

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import writer_for
from tests.support.archives import contents, listed, pairs, tarred
from tests.support.clouds import AZURE, AZURE_MOCK, GCS, on

pytestmark = pytest.mark.once

HUB = pytest.param("hub_mock", marks=pytest.mark.needs("huggingface_hub"), id="hub")
WEB = pytest.mark.needs("aiohttp", "requests")
MEMBERS = pairs(40)
APART = [71, 3, 41, 11]  # positions of members that share no request


def read_apart(index):
    read = list(index.read_many(APART))
    assert read == [MEMBERS[index.relpath(at).rpartition("/")[2]] for at in APART]


@on(GCS, AZURE_MOCK, HUB)
def test_member_takes_one_request_and_no_call_to_an_api(cloud):
    bucket = cloud({"a.tar": tarred(MEMBERS)})
    index = listed(bucket.url, storage_options=bucket.options)
    bucket.requests()

    read_apart(index)

    assert bucket.requests() == {"object": len(APART)}


@on(HUB)
def test_shards_on_the_hub_cost_no_api_call_each(cloud):
    bucket = cloud({f"{number}.tar": tarred({"1": b""}) for number in range(10)})

    assert len(listed(bucket.url, storage_options=bucket.options)) == 10

    counts = bucket.requests()
    assert (counts["list"], counts["stat"]) == (1, 1)


@on(GCS, AZURE)
def test_change_that_keeps_the_size_and_every_header_is_seen(cloud, tmp_path):
    bucket = cloud({"a.tar": tarred({"1": b"old"})})
    options = {"storage_options": bucket.options, "cache": tmp_path / "cache"}
    stale = listed(bucket.url, **options)
    writer_for(bucket.url, bucket.options).write("a.tar", tarred({"1": b"new"}))

    with pytest.raises(OSError, match="changed since it was indexed") as caught:
        stale.read(0)

    assert caught.value.filename == bucket.url + "/a.tar"
    assert contents(listed(bucket.url, **options)) == {"a.tar/1": b"new"}


@on(HUB)
def test_shard_on_the_hub_that_has_grown_is_an_error_that_names_it(cloud):
    bucket = cloud({"a.tar": tarred(MEMBERS)})
    index = listed(bucket.url, storage_options=bucket.options)
    bucket.put({"a.tar": tarred(pairs(45))})

    with pytest.raises(OSError, match="changed since it was indexed") as caught:
        index.read(0)

    assert caught.value.filename == bucket.url + "/a.tar"


@on(GCS, AZURE_MOCK)
def test_shard_with_a_content_encoding_is_not_fetched_again_for_each_member(cloud, tmp_path):
    bucket = cloud().put({"a.tar.gz": gzip.compress(tarred(MEMBERS))}, "gzip")
    listed(bucket.url, storage_options=bucket.options).save(tmp_path / "index")
    index = pfs.FileIndex.load(tmp_path / "index", storage_options=bucket.options)
    bucket.requests()

    assert list(contents(index).values()) == [MEMBERS[name] for name in sorted(MEMBERS)]
    assert bucket.requests()["object"] <= 2


@pytest.fixture
def on_the_web(gcs_mock, gateway):
    """Return a shard's index, and the gateway through which it is a file on a plain web server."""
    bucket = gcs_mock({"a.tar": tarred(MEMBERS)})
    seen = gateway(bucket)
    url = f"tar://::{seen.endpoint}/download/storage/v1/b/{bucket.name}/o/a.tar?alt=media"
    return pfs.list_files(url, walkers=0), bucket, seen


@WEB
@pytest.mark.parametrize("fault", [None, "no-ranges"])
def test_member_on_the_web_takes_one_request_even_if_the_server_ignores_its_range(
    on_the_web, gateway, fault
):
    index, bucket, seen = on_the_web
    gateway(bucket, faults={"1+": fault})

    read_apart(index)

    assert [method for method, *_ in seen.requests()] == ["GET"] * len(APART)


@WEB
@pytest.mark.parametrize("fault", [None, "no-ranges"])
@pytest.mark.parametrize("samples", [1, 45])
def test_shard_on_the_web_that_has_changed_its_size_is_an_error(
    on_the_web, gateway, fault, samples
):
    index, bucket, _ = on_the_web
    bucket.put({"a.tar": tarred(pairs(samples))})
    gateway(bucket, faults={"1+": fault})

    with pytest.raises(OSError, match="changed since it was indexed"):
        index.read(APART[0])


@pytest.mark.needs("paramiko")
def test_member_on_sftp_is_fetched_without_its_neighbours(on_sftp, served_folder, monkeypatch):
    import paramiko

    place = on_sftp({"a.tar": tarred(MEMBERS)})
    index = listed(place.url(), storage_options=place.options)
    asked, readv = [], paramiko.SFTPFile.readv
    monkeypatch.setattr(
        paramiko.SFTPFile, "readv", lambda file, spans: asked.extend(spans) or readv(file, spans)
    )

    read_apart(index)
    os.utime(served_folder / place.url().rpartition("/")[2] / "a.tar", (1, 1))

    assert [length for _, length in asked] == [512 + 8000] * len(APART)
    with pytest.raises(OSError, match="changed since it was indexed"):
        index.read(0)
