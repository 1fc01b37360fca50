"""What S3, Google Cloud Storage and Azure have in common, each against its own server."""

import errno
import gzip
import io
import random
import zipfile

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for, writer_for
from parallel_fs_dataset.backends.reader import Range
from tests.support.clouds import AZURE, AZURE_MOCK, GCS, on

from .listing import in_index_order, listed

ODD = ["F/1", "F#/1", "F-2/1", "Fa/1", "who?/2", "end /1", " a/ b ", "tab\there", "%41+&<é猫>"]
ODDER = ["p//q", "/lead", "a/./c", "a/../d", "d", "back\\slash", "n#1", "v?versionid=1", "bell\a"]
LARGE = bytes(random.Random(0).choices(range(256), k=700_000))


def contents_of(index):
    return list(index.read_many(range(len(index))))


def assert_listed_once_and_read(bucket, keys):
    index = listed(bucket, hidden=True)

    assert list(index.relpaths()) == in_index_order(keys)
    assert contents_of(index) == [key.encode() for key in in_index_order(keys)]


def test_odd_names_are_listed_once_and_read_their_own_bytes(cloud):
    bucket = cloud(ODD)

    assert_listed_once_and_read(bucket, ODD)
    for folder in ("F", "F#", "who?", "end "):
        index = listed(bucket, "/" + folder)
        assert [path.encode() for path in index] == [f"{bucket.url}/".encode() + index.read(0)]


@on(GCS, AZURE_MOCK)
@pytest.mark.parametrize("through_proxy", [False, True])
def test_names_that_a_url_parser_would_change_are_verbatim(cloud, gateway, proxy, through_proxy):
    bucket = cloud(ODDER)
    if through_proxy:
        proxy(bucket, gateway(bucket))

    assert_listed_once_and_read(bucket, ODDER)


@on(AZURE)
def test_azurite_accepts_the_signature_of_an_empty_component(cloud):
    assert_listed_once_and_read(cloud(["p//q", "p/q", "r//s"]), ["p//q", "p/q", "r//s"])


def test_hadoops_marker_is_a_folder_and_no_sample(cloud):
    markers = dict.fromkeys(["cat_$folder$", "dog_$folder$", "cat/deep_$folder$"], b"")
    bucket = cloud({**markers, "cat/1.jpg": b"one", "real_$folder$": b"has contents"})

    index = listed(bucket)

    assert list(index.relpaths()) == ["real_$folder$", "cat/1.jpg"]
    assert index.stats.directories == 4
    assert list(listed(bucket, max_depth=1).relpaths()) == ["real_$folder$"]


def test_each_object_takes_one_request(cloud, gateway):
    keys = [f"{number:02d}" for number in range(40)]
    bucket = gateway(cloud(keys))
    index = listed(bucket)
    bucket.requests()

    assert contents_of(index) == [key.encode() for key in keys]
    assert [method for method, *_ in bucket.requests()] == ["GET"] * len(keys)
    with index.open(7) as file:
        assert file.read() == b"07"
    assert len(bucket.requests()) == 1


def test_range_takes_one_request_and_fails_once_the_object_has_changed(cloud, gateway):
    stored = cloud({"large": LARGE})
    bucket = gateway(stored)
    reader = storage_for(bucket.url, bucket.options).reader
    version = reader.version(b"large")
    bucket.requests()

    assert version.size == len(LARGE)
    assert reader.read(Range(b"large", 600_000, 10, version)) == LARGE[600_000:600_010]
    assert len(bucket.requests()) == 1
    with reader.open(b"large") as file:
        replace(stored, "large", LARGE[::-1])
        with pytest.raises(OSError, match="has changed"):
            file.read()
    for wanted in [(0, 10, version), (len(LARGE) - 5, 10), (len(LARGE), 1)]:
        with pytest.raises(OSError, match="has changed") as caught:
            reader.read(Range(b"large", *wanted))
        assert caught.value.filename == bucket.url + "/large"


def replace(bucket, key, contents):
    writer_for(bucket.url, bucket.options).write(key, contents)


@pytest.mark.filterwarnings("ignore:.*sampled files were not found")
def test_gzip_encoded_object_is_whole_and_the_same_on_every_path(cloud):
    text = b"".join(b"%d.jpg\n" % number for number in range(150_000))
    stored = {"large.txt": gzip.compress(text, 1), "small.txt": gzip.compress(text[:10_000])}
    bucket = cloud().put(stored, "gzip")
    expected = list(stored.values()) if bucket.url.startswith("s3") else [text, text[:10_000]]
    index, reader = listed(bucket), storage_for(bucket.url, bucket.options).reader

    assert contents_of(index) == [index.read(0), index.read(1)] == expected
    for at, (key, whole) in enumerate(zip(stored, expected)):
        with index.open(at) as file:
            assert (file.read(), file.seek(0, io.SEEK_END)) == (whole, len(whole))
        version = reader.version(key.encode())
        assert version.size == len(whole)
        for offset in (2, len(whole) - 9):
            assert reader.read(Range(key.encode(), offset, 9, version)) == whole[offset:][:9]
    manifest = pfs.FileIndex.from_manifest(
        bucket.url + "/large.txt", bucket.url, storage_options=bucket.options
    )
    assert (len(manifest), manifest.relpath(-1)) == (150_000, "149999.jpg")


@on(GCS, AZURE_MOCK)
def test_object_that_is_wrongly_marked_as_gzip_is_named(cloud):
    bucket = cloud().put({"a": b"plain"}, "gzip")
    index = listed(bucket)

    for read in (index.read, lambda at: index.open(at).read()):
        with pytest.raises(OSError, match="Content-Encoding") as caught:
            read(0)
        assert (caught.value.errno, caught.value.filename) == (errno.EBADMSG, bucket.url + "/a")


def test_missing_bucket_and_missing_object_are_named(cloud):
    bucket = cloud(["a"])
    index = pfs.FileIndex.from_paths(["a", "b"], bucket.url, storage_options=bucket.options)

    with pytest.raises(FileNotFoundError) as listing:
        pfs.list_files(bucket.url + "-missing", storage_options=bucket.options, walkers=0)
    assert index.read(0) == b"a"
    with pytest.raises(FileNotFoundError) as reading:
        index.read(1)

    assert listing.value.filename == bucket.url + "-missing"
    assert reading.value.filename == bucket.url + "/b"


def test_archive_in_a_bucket_is_read_by_ranges(cloud):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("large", LARGE)
        archive.writestr("small", b"small")
    bucket = cloud({"a.zip": packed.getvalue()})
    options = {bucket.url.partition(":")[0]: bucket.options}

    index = pfs.list_files(f"zip://::{bucket.url}/a.zip", storage_options=options, walkers=0)

    assert contents_of(index) == [LARGE, b"small"]


@on(AZURE)
def test_container_may_be_named_with_its_account(cloud):
    bucket = cloud(["a/1"])

    for host in (
        f"{bucket.name}@account.dfs.core.windows.net",
        f"account.dfs.core.windows.net/{bucket.name}",
    ):
        index = pfs.list_files(f"abfs://{host}/a", storage_options=bucket.options, walkers=0)
        assert contents_of(index) == [b"a/1"]


@on(GCS, AZURE)
def test_fsspecs_cache_gives_the_same_contents(cloud, tmp_path):
    keys = ["F", "F#/1", "F#/2", "who?/2", "tab\there"]
    bucket = cloud(keys).put({"zipped": gzip.compress(b"zipped")}, "gzip")
    options = {bucket.protocol: bucket.options, "cache_storage": str(tmp_path)}

    index = pfs.list_files(f"simplecache::{bucket.url}", storage_options=options, walkers=0)

    assert [sample.decode() for sample in contents_of(index)] == in_index_order([*keys, "zipped"])
