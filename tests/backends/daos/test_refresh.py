import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.daos.address import parse_url
from parallel_fs_dataset.backends.daos.driver import Settings
from parallel_fs_dataset.backends.daos.storage import DaosLister, DaosStorage
from parallel_fs_dataset.backends.lister import DirectoryStatus
from tests.support.clock import await_file_clock
from tests.support.trees import Link

from .conftest import listed

TREE = ["top", "a/1", "a/b/1", "c/1", "vacant/", *(f"large/{number:02d}" for number in range(40))]


@pytest.fixture(scope="module")
def settled(daos):
    """Trees old enough for their stamps to count."""
    folders = {name: daos.folder(TREE, "S1") for name in ("same", "changed", "sizes")}
    folders["shards"] = daos.folder(directory_class="S1")
    folders["shards"].below("wide").add(["0"], "SX")
    folders["links"] = daos.folder({"a/link": Link("../b/1"), "b/1": b""}, "S1")
    folders["containers"] = daos.folder(["1"])
    other = folders["other"] = daos.new_container(["far/1"])
    other.link_to_container("far/back", other)
    folders["containers"].link_to_container("other", other)
    folders["swapped"] = daos.folder(["root/a/1", "root/a/2", "other/a/1"], "S1")
    await_file_clock(DirectoryStatus(None, None).margin / 1e9)
    return folders


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "index"


def test_unchanged_directories_are_not_read_again_except_by_pydaos(settled, cache):
    folder = settled["same"]
    first = listed(folder, cache=cache, walkers=2)

    again = listed(folder, cache=cache, walkers=2)
    by_pydaos = listed(folder, {"driver": "pydaos"}, cache=cache)

    assert first == again == by_pydaos
    assert [index.stats.directories_read for index in (first, again, by_pydaos)] == [6, 0, 6]


def test_refresh_reads_what_changed_and_gives_what_a_new_listing_would(settled, cache):
    folder = settled["changed"]
    listed(folder, cache=cache)
    folder.add(["a/b/2", "vacant/1"])
    folder.remove("large/07")

    index = listed(folder, cache=cache)

    assert index == listed(folder) and len(index) == 45
    assert index.stats.directories_read == 3


def test_root_that_is_swapped_during_a_listing_leaves_no_stale_cache(settled, cache):
    folder = settled["swapped"]

    def swap():
        for old, new in ("root", "aside"), ("other", "root"), ("aside", "other"):
            folder.move(old, new)

    class Swapping(DaosLister):
        def scan(self, directory, part, request):
            swap()
            self.probe(b"")  # as another walker would, which has not opened the root yet
            found = list(super().scan(directory, part, request))
            swap()
            self.probe(b"")
            return found

    class Swapped(DaosStorage):
        lister = property(lambda self: Swapping(self.connection))

    storage = Swapped(parse_url(folder.url("root")), ["libdfs"], Settings())
    assert pfs.list_files(storage, cache=cache, walkers=0).relpaths() == ["a/1"]

    assert listed(folder, below="root", cache=cache).relpaths() == ["a/1", "a/2"]


def test_directory_of_several_shards_is_always_read(settled, cache):
    folder = settled["shards"]
    listed(folder, cache=cache)
    assert listed(folder, cache=cache).stats.directories_read == 1

    folder.add(["wide/1"])

    assert listed(folder, cache=cache).relpaths() == ["wide/0", "wide/1"]


def test_refresh_sees_a_file_rewritten_in_place(settled, cache):
    folder = settled["sizes"]
    listed(folder, cache=cache, stat=True)
    folder.add({"top": b"much longer"})

    assert listed(folder, cache=cache, stat=True).sizes[0] == 11


def test_refresh_sees_that_a_links_target_has_gone(settled, cache):
    folder = settled["links"]
    listed(folder, cache=cache)
    folder.remove("b/1")

    with pytest.raises(FileNotFoundError, match="leads nowhere"):
        listed(folder, cache=cache)


def test_refresh_follows_links_to_containers_and_still_warns_of_their_loops(settled, cache):
    with pytest.warns(UserWarning, match="far/back"):
        listed(settled["containers"], cache=cache)
    settled["other"].add(["2"])

    with pytest.warns(UserWarning, match="far/back"):
        index = listed(settled["containers"], cache=cache)

    assert index.relpaths() == ["1", "other/2", "other/far/1"]
