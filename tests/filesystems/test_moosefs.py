"""Listing through the FUSE client of a real cluster file system."""

import pytest

from tests.filesystems.changes import ODD_TREE, cached_listings_after_changes

pytestmark = [pytest.mark.once, pytest.mark.timeout(600)]


@pytest.mark.parametrize("options", [{}, {"stat": True}])
def test_10000_files_cost_at_most_40_requests(moosefs, options):
    moosefs.mount()

    listing = moosefs.list("$CLIENT/flat", **options)

    assert listing.files == [f"img_{number:012d}.jpg" for number in range(10_000)]
    assert listing.requests["packets"] <= 40


def test_listing_equals_finds(moosefs):
    moosefs.shell(f"mkdir $SERVER/odd; cd $_; {ODD_TREE}")
    moosefs.mount()

    names = moosefs.list("$CLIENT/odd", hidden=True)
    sized = moosefs.list("$CLIENT/odd", hidden=True, stat=True)

    assert sized.sizes == moosefs.find("$CLIENT/odd")
    assert names.files == sized.files


def test_cached_listing_equals_a_fresh_one_after_each_kind_of_change(moosefs):
    outcomes = cached_listings_after_changes(moosefs, "changes", [])

    assert {name: set(listing.files) for name, (listing, _) in outcomes.items()} == {
        name: set(files) for name, (_, files) in outcomes.items()
    }
