"""Links that lead to the same folders by many routes."""

import errno

import pytest

import parallel_fs_dataset as pfs
from tests.support.trees import Link

pytestmark = pytest.mark.filterwarnings("ignore:skipped")


def all_to_all(count):
    pairs = [(one, other) for one in range(count) for other in range(count) if one != other]
    links = {f"{one}/to{other}": Link(f"../{other}") for one, other in pairs}
    return {**links, **{f"{one}/file": b"" for one in range(count)}}


def doubling(levels):
    return {f"{level}/{name}": Link(f"../{level + 1}") for level in range(levels) for name in "ab"}


@pytest.mark.once
@pytest.mark.parametrize("entries", [all_to_all(13), {**doubling(30), "30/file": b""}])
def test_routes_that_multiply_are_refused_even_when_errors_are_skipped(tree, entries):
    root = tree(entries)

    with pytest.raises(OSError, match=r"over 2,000 routes.*follow_symlinks=False") as caught:
        pfs.list_files(root, on_list_error="skip")

    assert caught.value.errno == errno.ELOOP
    assert caught.value.filename.startswith(root)
    assert len(pfs.list_files(root, follow_symlinks=False, walkers=0)) in (1, 13)


def test_few_folders_that_link_to_each_other_are_listed_by_every_route(tree):
    assert len(pfs.list_files(tree(all_to_all(5)), walkers=0)) == 5 * (1 + 4 + 12 + 24 + 24)


@pytest.mark.once
def test_thousands_of_links_to_one_shared_folder_all_count(tree):
    links = {f"samples/{number}": Link("../shared") for number in range(2100)}
    top = tree({**links, "shared/file": b"", "root/linked": Link("../samples")})

    assert len(pfs.list_files(top + "/root", walkers=0)) == 2100
