"""Google Cloud Storage and Azure list flat and by range, in few requests, whatever their quirks."""

import errno

import pytest

import parallel_fs_dataset as pfs
from tests.support.clouds import AZURE, AZURE_MOCK, GCS, on

from .listing import in_index_order, listed, scan_in_rounds

NUMBERED = [f"{folder}/{number:03d}.jpg" for folder in ("a", "a-b", "b/c") for number in range(40)]


@pytest.mark.parametrize(
    "cloud, quirks, flat",
    [
        pytest.param("gcs_mock", [], 20, marks=GCS.marks),
        pytest.param("azure_mock", [], 4, marks=AZURE_MOCK.marks),
        pytest.param("azure_mock", ["ignores-seek"], 4, marks=AZURE_MOCK.marks),
        pytest.param("azure_mock", ["hierarchical"], 4, marks=AZURE_MOCK.marks),
    ],
    indirect=["cloud"],
)
def test_20000_keys_in_5000_folders_cost_at_most_twice_a_flat_listing(cloud, quirks, flat):
    keys = [f"{number // 4:04d}/{number}.jpg" for number in range(20_000)]
    bucket = cloud(keys, quirks=quirks, latency_ms=5)

    index = listed(bucket)

    assert list(index.relpaths()) == in_index_order(keys)
    assert index.mtimes[0] == 1_704_067_200 * 10**9
    assert flat <= bucket.requests()["list"] <= 2 * flat


@on(GCS, AZURE_MOCK)
def test_forty_pages_take_few_round_trips(cloud):
    keys = [f"img_{number:08d}.jpg" for number in range(2000)]
    bucket = cloud(keys, page_size=50)

    found, rounds = scan_in_rounds(bucket)

    assert found == keys
    assert rounds <= 16
    assert bucket.requests()["list"] <= 80


@on(AZURE_MOCK)
@pytest.mark.parametrize("quirk", ["ignores-seek", "refuses-seek"])
def test_server_that_cannot_seek_costs_one_more_request(cloud, quirk):
    bucket = cloud(NUMBERED, page_size=10, quirks=[quirk])

    assert scan_in_rounds(bucket)[0] == sorted(NUMBERED)
    assert bucket.requests() == {"list": 12 + 1}


@on(AZURE)
def test_azurite_gives_the_exact_list_whether_or_not_it_can_seek(cloud, monkeypatch):
    """Azurite 3.35 ignores the seek, and so takes a round for each of the 8 pages. 3.37 seeks."""
    from parallel_fs_dataset.backends.object_store.azure_client import AzureClient

    bucket, request = cloud(NUMBERED[::4]), AzureClient._request

    def in_small_pages(self, method, path, query):
        return request(self, method, path, {**query, "maxresults": "4"})

    monkeypatch.setattr(AzureClient, "_request", in_small_pages)

    found, rounds = scan_in_rounds(bucket)

    assert found == sorted(NUMBERED[::4])
    assert 1 < rounds <= 8


@on(AZURE_MOCK)
@pytest.mark.parametrize("quirks", [[], ["hierarchical"]])
@pytest.mark.parametrize("page_size", [7, 5000])
def test_blobs_that_stand_for_folders_are_no_samples(cloud, quirks, page_size):
    folders = ["a", "a-b", "b", "b/c", "vacant"]
    bucket = cloud(NUMBERED, folders=folders, quirks=quirks, page_size=page_size)

    index = listed(bucket)

    assert (list(index.relpaths()), index.stats.directories) == (in_index_order(NUMBERED), 6)
    assert len(listed(bucket, "/vacant")) == len(listed(bucket, max_depth=1)) == 0


@on(AZURE_MOCK)
@pytest.mark.parametrize("page_size", [1, 3, 8])
def test_keys_in_the_order_of_utf_16_are_all_listed(cloud, page_size):
    keys = [f"{n}{mark}{m}" for n in range(6) for mark in "a猫\uff01\U0001f600" for m in "12"]

    assert scan_in_rounds(cloud(keys, page_size=page_size, quirks=["utf-16"]))[0] == sorted(keys)


@on(GCS, AZURE_MOCK)
def test_hidden_folder_is_not_paged_through(cloud):
    bucket = cloud([*(f"a/.git/{number}" for number in range(2000)), "z/1"], page_size=100)

    assert list(listed(bucket).relpaths()) == ["z/1"]
    assert bucket.requests()["list"] <= 5


@on(GCS)
def test_listing_has_no_cap_of_gcsfs(cloud, gateway):
    """gcsfs counts down to its cap in maxResults. benchmarks/clouds.py has the full size."""
    bucket = gateway(cloud(45, page_size=10))

    assert len(listed(bucket, concurrency=1)) == 45
    assert [target for _, target, *_ in bucket.requests() if "maxResults" in target] == []


@on(GCS, AZURE_MOCK)
@pytest.mark.parametrize(
    "fault, code",
    [
        ("403", errno.EACCES),
        ("503", errno.EBUSY),
        ("cut", errno.ECONNRESET),
        ("unsized-cut", errno.EPROTO),
        ([200, "<html><body>Sign in</body></html>", {}], errno.EPROTO),
        ([200, "{}", {}], errno.EPROTO),
    ],
)
def test_lasting_fault_after_the_first_page_raises(cloud, gateway, few_retries, fault, code):
    bucket = gateway(cloud(NUMBERED, page_size=50), faults={"2+": fault})

    with pytest.raises(OSError) as caught:
        listed(bucket, on_list_error="skip")

    assert (caught.value.errno, caught.value.filename) == (code, bucket.url)


@on(GCS, AZURE_MOCK)
def test_spawned_walker_connects_by_itself(cloud):
    bucket = cloud(NUMBERED, page_size=50)

    index = pfs.list_files(
        bucket.url, storage_options=bucket.options, walkers=1, start_method="spawn"
    )

    assert list(index.relpaths()) == in_index_order(NUMBERED)
