"""Roots, and the directories that ``find`` lists among the files."""

import os
import shutil
import subprocess

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.manifest import root as manifest_root

FILES = ["README", "cat/1.jpg", "cat/deep/2.jpg", "dog/3.jpg"]


@pytest.fixture
def root(tree):
    return tree([*FILES, "empty/", "cat/empty.d/"])


@pytest.mark.parametrize("options", [[], ["-type", "f"], ["-print0"], ["-depth"]])
@pytest.mark.parametrize(
    "start, folder",
    [
        ("{root}", "/"),
        ("{root}/", "/"),
        (".", "{root}"),
        ("{name}", "{root}/.."),
        ("../../{name}", "{root}/dog"),
    ],
)
def test_the_output_of_find_gives_the_files(read, root, start, folder, options):
    start, folder = (
        part.format(root=root, name=os.path.basename(root)) for part in (start, folder)
    )
    listing = subprocess.check_output(["find", start, *options], cwd=folder)

    assert sorted(read(listing, root).relpaths()) == FILES


def test_find_with_a_line_feed_in_a_name(read, tree):
    names = ["a\nb.jpg", "c\n", "d.jpg"]
    root = tree(names)

    assert sorted(read(subprocess.check_output(["find", root]), root).relpaths()) == names


def test_a_directory_may_be_named_like_the_files(read, tree):
    assert read("a.jpg\na.jpg/1.jpg\n", tree(["a.jpg/1.jpg"])).relpaths() == ["a.jpg/1.jpg"]


def test_directories_take_their_cells_with_them(read):
    index = read("path,size\n.,\ncat,\ncat/1.jpg,5\ndog/,\n", "/not/mounted")

    assert (index.relpaths(), index.sizes.tolist()) == (["cat/1.jpg"], [5])


def test_in_a_long_list_only_unusual_names_are_checked(read, tree, monkeypatch):
    monkeypatch.setattr(manifest_root, "MOST_CHECKED", 2)
    files = ["1.jpg", "2.jpg", "3.jpg"]
    root = tree([*files, "empty/", "v1.0/"])

    assert read("\n".join([".", *files, "empty", "v1.0"]), root).relpaths() == files
    read(".\na\nb\nc\n", root, warns="find -type f")


@pytest.mark.parametrize(
    "text, expected_root, relpaths",
    [
        ("/data/cat/1.jpg\n/data/cow/2.jpg\n", "/data", ["cat/1.jpg", "cow/2.jpg"]),
        ("/data/cat/1.jpg\n/data/cat/1.jpg\n", "/data/cat", ["1.jpg", "1.jpg"]),
        ("/data\n/data/cat\n/data/cat/1.jpg\n", "/data", ["cat/1.jpg"]),
        ("/a/1.jpg\n/b/1.jpg\n", "/", ["a/1.jpg", "b/1.jpg"]),
        ("/data//a/1.jpg\n/data//b/1.jpg\n", "/data", ["a/1.jpg", "b/1.jpg"]),
    ],
)
def test_without_a_root_full_paths_give_their_common_folder(read, text, expected_root, relpaths):
    index = read(text, missing=True)

    assert (index.root, index.relpaths()) == (expected_root, relpaths)


def test_without_a_root_relative_paths_start_beside_the_manifest(read, tmp_path):
    assert list(read("cat/1.jpg\n", missing=True)) == [str(tmp_path / "cat/1.jpg")]
    assert list(read("../x/1.jpg\nb.jpg\n", missing=True)) == [
        str(tmp_path.parent / "x/1.jpg"),
        str(tmp_path / "b.jpg"),
    ]


def test_or_in_the_current_folder_if_only_that_has_them(read, root, monkeypatch):
    monkeypatch.chdir(root)

    assert read(".\n./cat/1.jpg\n").root == root


@pytest.mark.parametrize(
    "outside",
    [
        "/data2/b.jpg",
        "../b.jpg",
        "a/../../b.jpg",
        "s3://bucket/b.jpg",
        "C:\\data\\b.jpg",
        "\\\\host\\b.jpg",
    ],
)
def test_a_path_outside_the_root_is_an_error_that_names_its_line(read, outside):
    text = f'path,note\r\n/data/a.jpg,"two\r\nlines"\r\n\r\n{outside},\r\n'

    with pytest.raises(ValueError, match=r"list\.txt: line 5: .* outside the root"):
        read(text, "/data")


def test_a_sibling_of_the_root_is_outside_it_too(read, root):
    text = "".join(f"{os.path.basename(root)}/{path}\n" for path in FILES) + "other/1.jpg\n"

    with pytest.raises(ValueError, match=r"line 5: .* outside the root"):
        read(text, root)


def test_paths_may_start_at_home(read, root, monkeypatch):
    monkeypatch.setenv("HOME", root)

    assert list(read("~/cat/1.jpg\n~/dog/3.jpg\n")) == [root + "/cat/1.jpg", root + "/dog/3.jpg"]


@pytest.mark.parametrize(
    "spelling, given",
    [
        ("file://{root}/{path}", None),
        ("file://{root}/{path}", "{root}"),
        ("zip://{path}::file://{root}.zip", None),
        ("zip://{path}::file://{root}.zip", "zip://::file://{root}.zip"),
        ("./{path}", "zip://::file://{root}.zip"),
    ],
)
def test_paths_and_the_root_may_be_urls(read, root, spelling, given):
    shutil.make_archive(root, "zip", root)
    lines = (spelling.format(root=root, path=path) + " 7\n" for path in FILES[1:])

    index = read("".join(lines), given and given.format(root=root))

    assert (index.relpaths(), index.read(2)) == (FILES[1:], b"dog/3.jpg")
    assert index.columns["label"].tolist() == [7, 7, 7]


def test_the_manifest_may_be_at_a_url(tree):
    root = tree({"set/list.csv": b"path\ncat/1.jpg\n", "set/cat/1.jpg": b"meow"})
    archive = shutil.make_archive(root, "zip", root)

    assert pfs.FileIndex.from_manifest(f"zip://set/list.csv::file://{archive}").read(0) == b"meow"


def test_a_missing_manifest(tmp_path):
    with pytest.raises(FileNotFoundError):
        pfs.FileIndex.from_manifest(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "arguments", [[["a.jpg"]], ["list.csv", None, True], ["list.csv", None, 1.0]]
)
def test_a_bad_argument(arguments):
    with pytest.raises(TypeError):
        pfs.FileIndex.from_manifest(*arguments)
