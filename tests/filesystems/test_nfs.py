"""Listing and loading through Linux's own NFS client and server."""

import pytest

from parallel_fs_dataset import scanner
from tests.filesystems.changes import ODD_TREE, cached_listings_after_changes

pytestmark = [pytest.mark.once, pytest.mark.timeout(600)]

FLAT = [f"img_{number:012d}.jpg" for number in range(10_000)]
# On a busy machine, attributes would otherwise expire between a page and its stats.
V3, V4 = "vers=3,actimeo=3600", "vers=4.2,actimeo=3600"


def total(requests):
    return sum(requests.values())


@pytest.mark.parametrize("mount", [V3, V4])
@pytest.mark.parametrize("options", [{}, {"stat": True}, {"include": "*.jpg", "cache": "flat.idx"}])
def test_10000_files_cost_at_most_40_requests(nfs, mount, options):
    nfs.mount(mount)

    listing = nfs.list("$CLIENT/flat", **options)

    assert listing.files == FLAT
    assert total(listing.requests) <= 40


@pytest.mark.parametrize("pure, name", [(0, scanner.NAME), (1, "pure Python")])
def test_command_costs_as_little_on_either_scanner(nfs, pure, name):
    nfs.mount(V3)
    pfsd = f"PFSD_PURE_PYTHON={pure} $PYTHON -m parallel_fs_dataset"

    printed, requests = nfs.cost(f"{pfsd} -V > out; {pfsd} list $CLIENT/flat --relative >> out")

    version, *files = nfs.shell("cat out").splitlines()
    assert (printed, files) == ("", FLAT)
    assert f"({name} scanner" in version
    assert total(requests) <= 40


def test_trusted_extensions_leave_readdirplus_off_after_the_first_page(nfs):
    nfs.mount(V3)
    usual = nfs.list("$CLIENT/flat", extensions="jpg").requests
    nfs.mount(V3)

    listing = nfs.list("$CLIENT/flat", extensions="jpg", trust_extensions=True)

    assert listing.files == FLAT
    assert listing.requests["READDIRPLUS"] < usual["READDIRPLUS"]
    assert listing.requests["READDIR"] > usual["READDIR"] == 0
    assert total(listing.requests) <= 40


def test_directory_that_another_program_cached_without_types_is_still_whole(nfs):
    nfs.mount(V3)
    nfs.shell("ls -f $CLIENT/flat > /dev/null")

    assert nfs.list("$CLIENT/flat").files == FLAT


@pytest.mark.parametrize("mount", [V3, V4, V3 + ",nordirplus", "vers=4.2,noac"])
def test_listing_equals_finds(nfs, mount):
    nfs.shell(f"test -d $SERVER/odd || (mkdir $SERVER/odd; cd $_; {ODD_TREE})")
    nfs.mount(mount)

    names = nfs.list("$CLIENT/odd", hidden=True, walkers=0)
    sized = nfs.list("$CLIENT/odd", hidden=True, walkers=0, stat=True)

    assert sized.sizes == nfs.find("$CLIENT/odd")
    assert names.files == sized.files


@pytest.mark.parametrize("version", ["3", "4.2"])
def test_cached_listing_equals_a_fresh_one_after_each_kind_of_change(nfs, version):
    outcomes = cached_listings_after_changes(nfs, version, [f"vers={version}"])

    assert {name: set(listing.files) for name, (listing, _) in outcomes.items()} == {
        name: set(files) for name, (_, files) in outcomes.items()
    }
    assert [outcomes[name][0].directories_read for name in ("nothing", "add deep")] == [0, 1]


@pytest.fixture(scope="module")
def subvolumes(nfs):
    """Two subvolumes, and one within the first. The client shows one device and inode for all."""
    nfs.shell(
        """truncate -s 128M btrfs; mkfs.btrfs -q btrfs
        mkdir $SERVER/btrfs; mount -o loop btrfs $_; cd $_
        for name in one two one/inner; do btrfs -q subvolume create $name; done
        touch one/1.jpg two/2.jpg one/inner/3.jpg; ln -s ../../two one/inner/other"""
    )
    nfs.export("$SERVER/btrfs", 1)
    nfs.mount("vers=3", "btrfs")
    assert len(set(nfs.shell("stat -c %d:%i $CLIENT/one $CLIENT/two").split())) == 1


def test_link_to_another_btrfs_subvolume_is_no_loop(nfs, subvolumes):
    nfs.mount("vers=3", "btrfs")

    listing = nfs.list("$CLIENT/one", walkers=0)

    assert (listing.files, listing.warnings) == (["1.jpg", "inner/3.jpg", "inner/other/2.jpg"], [])


def test_cache_tells_btrfs_subvolumes_with_equal_times_apart(nfs, subvolumes):
    nfs.shell(
        """cd $SERVER/btrfs; for name in a b; do btrfs -q subvolume create $name; done
        touch a/a.jpg b/b.jpg
        until touch -d @1.5 a b; [ "$(stat -c %z a)" = "$(stat -c %z b)" ]; do :; done"""
    )
    nfs.age()
    listings = []
    for name in "aab":
        nfs.shell(f"ln -sfn {name} $SERVER/btrfs/current")
        nfs.mount("vers=3", "btrfs")
        listings.append(nfs.list("$CLIENT/current", cache="subvolumes.idx", walkers=0))

    assert [(each.files, each.directories_read) for each in listings] == [
        (["a.jpg"], 1),
        (["a.jpg"], 0),
        (["b.jpg"], 1),
    ]


@pytest.mark.parametrize(
    "number, build",
    [(2, "mksquashfs source image -quiet -no-progress"), (3, "mkfs.erofs --quiet image source")],
    ids=["squashfs", "erofs"],
)
def test_export_of_one_image_after_another_is_not_stale(nfs, number, build):
    found = []
    for name in ("old.jpg", "new.jpg"):
        nfs.shell(
            f"""rm -rf source image; mkdir -p source/a $SERVER/image; touch source/a/{name}
            touch -d '2020-01-01 00:00:00.5' source/a source; {build}
            mount -o loop image $SERVER/image"""
        )
        nfs.export("$SERVER/image", number)
        nfs.mount("vers=3", "image")
        found += nfs.list("$CLIENT", cache=f"image{number}.idx", walkers=0).files
        # The server holds an export until a flush that is over a second later than the one before.
        nfs.shell(
            """umount -i $CLIENT; exportfs -u 127.0.0.1:$SERVER/image
            until umount $SERVER/image; do sleep 2; exportfs -f; done"""
        )

    assert found == ["a/old.jpg", "a/new.jpg"]


EPOCH = """
import os, torch.utils.data, parallel_fs_dataset as pfs
dataset = pfs.Dataset(os.environ["CLIENT"] + "/pets", target="folder")
loader = torch.utils.data.DataLoader(dataset, 4, shuffle=True, num_workers=2)
print(*sorted(f"{data.decode()}:{label}" for batch in loader for data, label in zip(*batch)))
"""


@pytest.mark.needs("torch")
def test_dataloader_epoch_gives_each_file_once(nfs):
    nfs.shell(
        "mkdir -p $SERVER/pets/{cat,dog}; cd $SERVER/pets\n"
        "for name in {cat,dog}/{0..9}; do printf $name > $name; done"
    )
    nfs.mount(V4)

    samples = nfs.shell(f"$PYTHON -c '{EPOCH}'").split()

    pets = enumerate(["cat", "dog"])
    assert samples == [f"{pet}/{number}:{label}" for label, pet in pets for number in range(10)]
