"""``zip://FOLDER::ARCHIVE`` and ``tar://FOLDER::ARCHIVE``."""

import errno
import os
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.archives import formats
from parallel_fs_dataset.packed import encode_path
from tests.support import archives
from tests.support.archives import HardLink, contents, zipped
from tests.support.trees import Link


def listed(url, **options):
    return pfs.list_files(url, walkers=0, **options)


def tarred(*members):
    return archives.tarred(members)


def test_zip_directory_is_gone_through_once_for_all_folders(archive):
    path = archive(zipped({f"{number // 2}/{number}": b"" for number in range(400)}))

    with mock.patch.object(formats, "zip_members", wraps=formats.zip_members) as passes:
        index = listed(f"zip://::{path}")
        assert index.read(399) == b""

    assert (len(index), index.stats.directories, passes.call_count) == (400, 201, 1)


def test_zip_names_are_utf8_even_if_it_does_not_say_so(archive):
    unflagged = zipped({"XX.jpg": b"1"}).replace(b"XX", "é".encode())

    assert encode_path(listed(f"zip://::{archive(unflagged)}").relpath(0)) == "é.jpg".encode()


def test_archive_may_be_named_in_options_or_lie_in_another(archive):
    inner = zipped({"a/1": b"one"})
    by_option = listed("zip://a", storage_options={"fo": archive(inner, "inner.zip")})
    nested = listed(f"zip://a::tar://x/inner.zip::{archive(tarred(('x/inner.zip', inner)))}")

    assert contents(by_option) == contents(nested) == {"1": b"one"}
    with pytest.raises(ValueError, match="names no archive"):
        listed("zip://a")


def test_tar_is_listed_as_unpacking_would_leave_it(archive):
    path = archive(
        tarred(
            ("./a/1", b"old"),
            ("a/1", b"new"),
            ("a/hard", HardLink("a/1")),
            ("b", Link("a")),
            ("c/soft", Link("../a/1")),
            ("c/loop", Link("..")),
        )
    )

    with pytest.warns(UserWarning, match="loop"):
        index = listed(f"tar://::{path}")

    assert contents(index) == dict.fromkeys(["a/1", "a/hard", "b/1", "b/hard", "c/soft"], b"new")


def test_link_out_of_an_archive_leads_nowhere(archive):
    path = archive(tarred(("out", Link(archive(b"beside it", "neighbour")))))

    with pytest.raises(FileNotFoundError, match="leads nowhere"):
        listed(f"tar://::{path}")


@pytest.mark.parametrize(
    "protocol, content",
    [
        ("zip", zipped({"a": b"1", "b": b"2"})[:-30]),
        ("tar", tarred(("a", b"1"), ("b", b"2"))[:1024]),
        ("tar", tarred(("a", b"1"), ("b", b"2"))[:1100]),
        ("tar", tarred(("a", b"1"), ("b", bytes(2000)))[:2000]),
    ],
    ids=["zip", "tar-between-members", "tar-in-a-header", "tar-in-a-member"],
)
def test_archive_that_is_cut_short_raises(archive, protocol, content):
    with pytest.raises(OSError, match=f"not a whole {protocol} archive") as caught:
        listed(f"{protocol}://::{archive(content)}")

    assert caught.value.errno == errno.EIO


def test_missing_archive_is_named(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        listed(f"zip://::{tmp_path}/missing.zip")

    assert caught.value.filename.endswith("missing.zip")


def test_saved_index_of_an_archive_reads_after_loading(archive, tmp_path):
    listed(f"zip://a::{archive(zipped({'a/b/1': b'one'}))}").save(tmp_path / "index")

    assert contents(pfs.FileIndex.load(tmp_path / "index")) == {"b/1": b"one"}


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_every_member_that_is_listed_is_read_through_a_cache(archive, tmp_path, cache):
    path = archive(tarred(("./d/a", b"1"), ("d/b", b"2"), ("d/\udcff", b"3")))
    options = {"cache_storage": str(tmp_path / "cache")}
    index = listed(f"{cache}::tar://d::{path}", storage_options=options)

    assert contents(index) == contents(index) == {"a": b"1", "b": b"2", "\udcff": b"3"}
    assert b"2" in [copy.read_bytes() for copy in tmp_path.glob("cache/*/*")]
    with index.open(0) as file:
        assert file.read() == b"1"


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_archives_that_share_a_cache_keep_their_own_members(archive, tmp_path, cache):
    options = {"cache_storage": str(tmp_path / "cache")}
    paths = [archive(zipped({"a": name.encode()}), name) for name in ("train", "val")]

    indexes = [listed(f"{cache}::zip://::{path}", storage_options=options) for path in paths]

    assert [index.read(0) for index in indexes] == [b"train", b"val"]
    assert options == {"cache_storage": str(tmp_path / "cache")}


@pytest.mark.parametrize("protocol, mode", [("zip", ""), ("tar", "w"), ("tar", "w:gz")])
def test_index_made_from_paths_finds_members_by_name(archive, protocol, mode):
    members = {"d/a/1": b"one", "d/link": Link("a")}
    path = archive(archives.tarred(members, mode=mode) if mode else zipped(members))
    index = pfs.FileIndex.from_paths(["link/1", "a/1", "gone"], f"{protocol}://d::{path}")

    assert index.read(0) == index.read(1) == index.open(1).read() == b"one"
    with pytest.raises(FileNotFoundError) as caught:
        index.read(2)
    assert caught.value.filename == index[2]


def test_link_far_from_a_zips_directory_is_followed_after_the_zip_was_closed(archive):
    path = archive(zipped({"link": Link("file"), "file": os.urandom(100_000)}))
    index = pfs.FileIndex.from_paths(["link", "file"], f"zip://::{path}")

    assert index.read(0) == index.read(1)


@pytest.mark.parametrize("outer", [zipped, lambda members: archives.tarred(members, mode="w:gz")])
def test_archive_may_lie_compressed_in_another(archive, outer):
    path = archive(outer({"inner.tar": tarred(("a", b"1"), ("b", b"2"))}))
    protocol = "zip" if outer is zipped else "tar"

    assert contents(listed(f"tar://::{protocol}://inner.tar::{path}")) == {"a": b"1", "b": b"2"}


def test_saved_index_can_be_pointed_at_another_archive_or_at_the_unpacked_folder(archive, tree):
    listed(f"zip://::{archive(zipped({'a': b'1', 'b': b'2'}))}").save(archive(b"", "index"))
    roots = [
        tree({"a": b"1", "b": b"2"}),
        f"tar://::{archive(tarred(('b', b'2'), ('a', b'1')), 't')}",
    ]

    moved = [pfs.FileIndex.load(roots[0].rpartition("/")[0] + "/index", root) for root in roots]

    assert [contents(index) for index in moved] == [{"a": b"1", "b": b"2"}] * 2


def test_archives_in_the_archive_are_folders_on_request(archive):
    url = f"tar://d::{archive(tarred(('d/in.zip', zipped({'a': b'1'}))))}"

    assert listed(url).relpaths() == ["in.zip"]
    assert contents(listed(url, archives=True)) == {"in.zip/a": b"1"}
