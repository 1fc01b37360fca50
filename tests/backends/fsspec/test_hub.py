"""hf://, against a mock of the Hub."""

import pytest

import parallel_fs_dataset as pfs

pytestmark = [pytest.mark.needs("huggingface_hub"), pytest.mark.once]


def listed(repository, below="", **options):
    url = repository.url + below
    return pfs.list_files(url, storage_options=repository.options, walkers=0, **options)


def test_repository_of_many_folders_takes_a_call_for_each_thousand_entries(hub_mock):
    keys = [f"train/{number // 2:04d}/{number % 2}.jpg" for number in range(3000)]
    repository = hub_mock(keys)

    index = listed(repository, "/train")

    assert list(index) == [f"{repository.url}/{key}" for key in keys]
    assert index.sizes.tolist() == [len(key) for key in keys]
    assert repository.requests() == {"stat": 1, "list": 5}


def test_reading_makes_no_api_call(hub_mock):
    keys = [f"{number}/a b#?.jpg" for number in range(10)]
    repository = hub_mock(keys)
    index = listed(repository, "@v1")
    repository.requests()

    assert [sample.decode() for sample in index.read_many(range(10))] == keys
    assert repository.requests() == {"object": 10}


def test_refusal_after_the_first_page_raises(hub_mock, gateway):
    repository = gateway(hub_mock(list("abc"), page_size=2), faults={"3": "403"})

    with pytest.raises(PermissionError) as caught:
        listed(repository)

    assert caught.value.filename == repository.url
