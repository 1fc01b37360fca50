"""An index, or a cache, kept in a bucket."""

import concurrent.futures
import json

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for
from tests.cli.command import error_of, pfsd
from tests.support import clouds
from tests.support.clock import PFSD_ON_IDLE_CLOCK
from tests.support.clouds import AZURE, GCS, S3, on

KEYS = ["data/cat/1.jpg", "data/dog/2.jpg"]
NAMES = ["cat/1.jpg", "dog/2.jpg"]


def listed(bucket, below="/data", **options):
    return pfs.list_files(bucket.url + below, storage_options=bucket.options, walkers=0, **options)


@on(GCS)
def test_options_may_stand_under_another_name_of_their_protocol(cloud):
    bucket = cloud(KEYS)

    index = pfs.list_files(bucket.url + "/data", storage_options={"gcs": bucket.options}, walkers=0)

    assert index.relpaths() == NAMES


def test_index_is_saved_beside_its_data_and_loaded(cloud):
    bucket = cloud(KEYS)
    url = bucket.url + "/indexes #1/train?.idx"

    listed(bucket).save(url)
    loaded = pfs.FileIndex.load(url, storage_options=bucket.options)

    assert (list(loaded.relpaths()), loaded.read(1)) == (NAMES, b"data/dog/2.jpg")
    assert list(listed(bucket, "/indexes #1").relpaths()) == ["train?.idx"]


def test_reader_sees_the_old_index_or_the_new_one_whole(cloud):
    bucket = cloud()
    url, options = bucket.url + "/shared.idx", {"storage_options": bucket.options}
    indexes = [
        pfs.FileIndex.from_paths([f"{letter * 200}{n}" for n in range(3000)], "/data")
        for letter in "ab"
    ]
    indexes[0].save(url, **options)

    with concurrent.futures.ThreadPoolExecutor(2) as writers:
        saves = [writers.submit(index.save, url, **options) for index in indexes * 2]
        seen = [pfs.FileIndex.load(url, **options).fingerprint for _ in range(4)]

    assert [save.result() for save in saves] == [None] * 4
    assert set(seen) <= {index.fingerprint for index in indexes}


def test_cache_at_a_url_spares_the_listing(cloud):
    bucket = cloud(KEYS)
    cache = bucket.url + "/train.cache"

    first = listed(bucket, cache=cache)
    second = listed(bucket, cache=cache, refresh="never")

    assert (first.stats.directories_read, second.stats.directories_read) == (3, 0)
    assert list(second) == list(first)


@on(S3)
def test_cache_never_replaces_data_or_lists_itself_and_is_rebuilt_if_damaged(cloud):
    bucket = cloud(KEYS)
    cache = bucket.url + "/train.cache"
    listed(bucket, cache=cache)
    whole = storage_for(bucket.url, bucket.options).reader.read(b"train.cache")
    bucket.put({"train.cache": whole[:-9]})

    with pytest.warns(UserWarning, match="damaged"):
        assert len(listed(bucket, cache=cache)) == 2
    with pytest.raises(pfs.IndexFormatError, match="will not be overwritten"):
        listed(bucket, "/data/cat", cache=bucket.url + "/data/dog/2.jpg")
    with pytest.raises(ValueError, match="one of the dataset's files"):
        listed(bucket, cache=bucket.url + "/data/train.cache")
    with pytest.warns(UserWarning, match="cannot write the cache"):
        assert len(listed(bucket, cache="s3://missing-bucket/train.cache")) == 2
    assert listed(bucket, cache=cache, refresh="never").stats.directories_read == 0
    assert listed(bucket).read(1) == b"data/dog/2.jpg"


@on(S3)
def test_missing_or_foreign_file_is_named(cloud):
    bucket = cloud(KEYS)

    with pytest.raises(FileNotFoundError) as caught:
        pfs.FileIndex.load(bucket.url + "/none.idx", storage_options=bucket.options)
    with pytest.raises(pfs.IndexFormatError, match=r"1\.jpg' is not a saved index"):
        pfs.FileIndex.load(bucket.url + "/" + KEYS[0], storage_options=bucket.options)
    with pytest.raises(IsADirectoryError):
        listed(bucket).save(bucket.url + "/folder/")

    assert caught.value.filename == bucket.url + "/none.idx"


@pytest.mark.needs("s3fs")
@on(GCS)
def test_index_may_lie_on_another_storage_than_its_data(cloud, s3_bucket):
    data, home = cloud(KEYS), s3_bucket()
    options, url = {"gs": data.options, "s3": home.options}, home.url + "/train.idx"

    pfs.list_files(data.url + "/data", storage_options=options, cache=url, walkers=0)

    assert pfs.FileIndex.load(url, storage_options=options).read(0) == b"data/cat/1.jpg"


@on(S3)
def test_command_writes_an_index_to_a_url_and_reads_it_there(cloud, tree):
    bucket, root = cloud(), tree(NAMES)
    flags = ["--storage-options", json.dumps(bucket.options)]

    assert pfsd("index", root, "-o", bucket.url + "/train.idx", *flags).returncode == 0
    assert (
        pfsd("list", bucket.url + "/train.idx", "-o", bucket.url + "/list.txt", *flags).returncode
        == 0
    )

    written = storage_for(bucket.url, bucket.options).reader.read(b"list.txt")
    assert written.decode().splitlines() == [f"{root}/{name}" for name in NAMES]


@on(GCS)
def test_server_that_stops_answering_does_not_hold_up_the_commands_output(cloud, gateway, tree):
    bucket, root = gateway(cloud(), faults={"1+": "stall"}), tree(NAMES)
    url = bucket.url + "/file"
    flags = ["--storage-options", json.dumps(bucket.options), "--stall-timeout", "0.3"]

    said = error_of("list", root, "-o", url, *flags, program=PFSD_ON_IDLE_CLOCK)

    assert f"{url}: no answer from storage" in said


@on(AZURE)
@pytest.mark.parametrize("in_environment", [False, True])
def test_one_cache_gives_each_azure_account_its_own_files(
    cloud, tmp_path, monkeypatch, in_environment
):
    for account in clouds.ACCOUNTS:
        bucket = cloud([f"data/{account}"], name=f"same-{in_environment:d}", account=account)
        if in_environment:
            monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", bucket.options.popitem()[1])

        assert listed(bucket, cache=tmp_path / "cache", refresh="never").relpath(0) == account


@on(GCS)
def test_one_cache_gives_each_gcs_endpoint_its_own_files(cloud, tmp_path, monkeypatch):
    with clouds.mock_server("gs") as other:
        for number, server in enumerate([cloud, other]):
            bucket = server([f"data/{number}"], name="same")
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.options.pop("endpoint_url"))

            assert listed(bucket, cache=tmp_path / "cache", refresh="never").relpath(0) == str(
                number
            )


@pytest.mark.needs("s3fs")
@pytest.mark.parametrize(
    "config",
    ["endpoint_url = {}", "services = mine\n[services mine]\ns3 =\n  endpoint_url = {}"],
    ids=["profile", "services"],
)
@pytest.mark.once
def test_endpoint_in_the_aws_config_file_is_part_of_the_location(tmp_path, monkeypatch, config):
    def location(url, port):
        (tmp_path / "config").write_text("[default]\n" + config.format(f"http://127.0.0.1:{port}"))
        return storage_for(url).location

    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))

    for url in ("s3://bucket", "zip://::s3://bucket/a.zip"):
        assert location(url, 1) == location(url, 1) != location(url, 2)
