"""With ``archives=True``, an archive is a folder like any other."""

import errno
import os
import random
import shutil
import subprocess

import pytest

import parallel_fs_dataset as pfs
from tests.cli.command import lines_of, pfsd
from tests.support.archives import HardLink, below, contents, listed, tarred, zipped
from tests.support.trees import Link, write_tree

MEMBERS = {
    "1.jpg": b"one",
    "empty.jpg": b"",
    "a/2.JPG": b"two" * 500,
    "a/notes.txt": b"notes",
    "a/b/3.jpg": b"three",
    "a-b/4.jpg": b"four",
    "a/.hidden.jpg": b"",
    "__MACOSX/._1.jpg": b"",
    "vacant/": b"",
    "to-a": Link("a"),
    "a/to-1.jpg": Link("../1.jpg"),
}
LOOSE = {"loose.jpg": b"loose", "x/loose.txt": b"text", "x/model.pt": zipped({"data": b""})}
ARCHIVES = {
    "0.tar": tarred(MEMBERS),
    "x/1.ZIP": zipped(MEMBERS),
    "x/y/2.tar.gz": tarred(MEMBERS, mode="w:gz"),
    ".3.tar": b"hidden, so never opened",
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A tree with archives, and the same with each one unpacked into a folder of its name."""
    unpacked = {**LOOSE, ".3.tar/a": b""}
    for name in list(ARCHIVES)[:3]:
        unpacked.update(below(name, MEMBERS))
    folder = tmp_path_factory.mktemp("twins")
    return write_tree(folder / "packed", {**LOOSE, **ARCHIVES}), write_tree(
        folder / "plain", unpacked
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"extensions": "jpg"},
        {"include": "x/*.ZIP/a/**"},
        {"include": "*.txt"},
        {"exclude": ["*.tar", "b/"]},
        {"hidden": True, "exclude": ".3.tar"},
        {"max_depth": 1},
        {"max_depth": 3},
        {"follow_symlinks": False},
    ],
    ids=str,
)
def test_archives_list_as_their_unpacked_folders_do(twins, options):
    packed, plain = listed(twins[0], **options), listed(twins[1], stat=True, **options)

    assert list(contents(packed).items()) == list(contents(plain).items())
    assert packed.fingerprint == plain.fingerprint
    assert packed.sizes.tolist() == plain.sizes.tolist()
    assert packed.stats[:4] == plain.stats[:4]


def test_walkers_of_any_start_method_give_the_same_index(twins, start_method):
    index = listed(twins[0], walkers=2, start_method=start_method)

    assert contents(index) == contents(listed(twins[0]))


@pytest.mark.parametrize("seed", range(15))
def test_tar_lists_as_gnu_tar_unpacks_it(tree, tmp_path, seed):
    chance, members = random.Random(seed), []
    for number in range(25):
        folders = chance.choices(["a", "a-b", "a.b", "."], k=chance.randint(0, 3))
        path = chance.choice(["", "./", "/"]) + "".join(name + "/" for name in folders)
        files = [earlier for earlier, content in members if isinstance(content, bytes)]
        if files and chance.random() < 0.2:
            members.append((f"{path}link{number}", HardLink(chance.choice(files))))
        else:
            members.append((path + chance.choice(["1", "2", "n" * 150]), b"%d" % number))
    root, unpacked = tree({"a.tar": tarred(members)}), tree({})
    subprocess.run(["tar", "xf", root + "/a.tar"], cwd=unpacked, check=True)

    assert list(contents(listed(root + "/a.tar")).items()) == list(
        contents(listed(unpacked)).items()
    )


def test_archives_are_files_unless_asked_for(twins):
    assert "0.tar" in pfs.list_files(twins[0], walkers=0).relpaths()


def test_mtimes_are_recorded_on_request(tree):
    root = tree({"a.tar": tarred({"1": b""}, mtime=1234.5)})

    assert listed(root).mtimes is None
    assert listed(root, stat=True).mtimes.tolist() == [1_234_500_000_000]


def test_link_to_an_archive_is_followed(tree):
    root = tree({"store/blob": tarred({"1": b"one"}), "set/a.tar": Link("../store/blob")})

    assert contents(listed(root + "/set")) == {"a.tar/1": b"one"}


@pytest.mark.parametrize("name", ["a.tar", "a.zip", "download"])
@pytest.mark.parametrize("pack", [tarred, zipped, lambda members: tarred(members, mode="w:xz")])
def test_root_may_be_an_archive_whatever_its_name(archive, name, pack):
    path = archive(pack({"d/1": b"one"}), name)

    index = listed(path)

    assert (list(index), index.read(0)) == ([path + "/d/1"], b"one")


def test_archive_as_root_without_the_option_names_it(archive):
    path = archive(tarred({"1": b""}), "a.tar")

    with pytest.raises(NotADirectoryError, match="pass archives=True") as caught:
        pfs.list_files(path, walkers=0)

    assert caught.value.filename == path
    assert b"pass --archives" in pfsd("list", path).stderr
    assert lines_of("list", path, "--archives", "--relative") == ["1"]


def test_empty_result_among_archives_names_the_option(tree):
    assert b"pass --archives" in pfsd("list", tree({"a.tar": tarred({})}), "-e", "jpg").stderr


def test_root_that_is_some_other_file_is_still_no_folder(archive):
    with pytest.raises(NotADirectoryError):
        listed(archive(b"some text"))


def test_command_takes_a_saved_index_of_archives(twins, tmp_path):
    pfsd("index", twins[0], "--archives", "-o", tmp_path / "a.idx")

    printed = lines_of("list", tmp_path / "a.idx", "--archives", "--relative", "-e", "txt")

    assert printed == listed(twins[0], extensions="txt").relpaths()


@pytest.mark.filterwarnings("error")
def test_archive_that_is_stored_in_another_is_a_folder_too(tree):
    inner = {"a.tar": tarred({"1": b"one"}), "b.tgz": tarred({"2": b"two"}, mode="w:gz")}
    outer = tarred({"z": b"last", "in.zip": zipped(inner, method=0), "y/3": b"three"})

    index = listed(tree({"out.tar": outer}), walkers=2)

    expected = {"z": b"last", "in.zip/a.tar/1": b"one", "in.zip/b.tgz/2": b"two", "y/3": b"three"}
    assert list(contents(index).items()) == list(below("out.tar", expected).items())


@pytest.mark.parametrize("pack", [zipped, lambda members: tarred(members, mode="w:gz")])
def test_archive_that_is_compressed_in_another_stays_a_file_with_a_warning(archive, pack):
    inner = tarred({"1": b"one"})

    with pytest.warns(UserWarning, match="stored compressed .* first 'in.tar'"):
        index = listed(archive(pack({"in.tar": inner})))

    assert contents(index) == {"in.tar": inner}


def test_bad_archive_or_member_raises_or_is_skipped_alone(tree):
    sound = tarred({"1": b"one", "dangling": Link("gone"), "orphan": HardLink("gone")})
    root = tree({"a.tar": sound[:1100], "b.tar": sound, "c.tar": b"<html>Not found</html>"})

    with pytest.raises(OSError, match="cut short") as caught:
        listed(root, walkers=2, include="/a.tar")
    with pytest.warns(UserWarning, match="skipped 4"):
        index = listed(root, on_list_error="skip")

    assert (caught.value.errno, caught.value.filename) == (errno.EIO, root + "/a.tar")
    assert contents(index) == {"b.tar/1": b"one"}
    skipped = [os.path.relpath(error.filename, root) for error in index.errors]
    assert skipped == ["a.tar", "b.tar/dangling", "b.tar/orphan", "c.tar"]
    assert "<html>Not found" in str(index.errors[-1])


@pytest.mark.filterwarnings("ignore:.*both a file and a folder")
def test_archive_and_folder_of_one_name_are_refused(on_memory):
    place = on_memory(
        {"a.tar/loose": b"", "b.tar": tarred({"a.tar": tarred({"1": b""}), "a.tar/2": b""})}
    )

    with pytest.raises(OSError, match=r"'b\.tar/a\.tar' is both an archive and a folder"):
        listed(place.url())


def test_listing_writes_nothing_beside_the_archives(twins, tmp_path):
    root = shutil.copytree(twins[0], str(tmp_path / "copy"))

    contents(listed(root, cache=tmp_path / "cache"))

    assert (
        listed(root, archives=False, hidden=True).relpaths()
        == listed(twins[0], archives=False, hidden=True).relpaths()
    )


@pytest.mark.parametrize(
    "storage",
    [
        "on_memory",
        pytest.param("on_http", marks=[pytest.mark.needs("aiohttp", "requests"), pytest.mark.once]),
        pytest.param("on_sftp", marks=[pytest.mark.needs("paramiko"), pytest.mark.once]),
        pytest.param("on_ftp", marks=[pytest.mark.needs("pyftpdlib"), pytest.mark.once]),
        pytest.param("on_s3", marks=pytest.mark.needs("s3fs")),
        pytest.param("on_cached_s3", marks=[pytest.mark.needs("s3fs"), pytest.mark.once]),
        pytest.param("on_gcs", marks=[pytest.mark.needs("gcsfs"), pytest.mark.once]),
        pytest.param("on_azure", marks=[pytest.mark.needs("adlfs"), pytest.mark.once]),
        pytest.param("on_hub", marks=[pytest.mark.needs("huggingface_hub"), pytest.mark.once]),
        "on_libdfs",
    ],
)
def test_every_storage_lists_and_reads_archives(request, twins, storage):
    place = request.getfixturevalue(storage)({**LOOSE, **ARCHIVES})

    index = listed(place.url(), storage_options=place.options)
    alone = listed(place.url("0.tar"), storage_options=place.options)

    assert contents(index) == contents(listed(twins[0]))
    assert contents(alone) == contents(listed(twins[0] + "/0.tar"))
