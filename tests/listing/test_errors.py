"""Bad input gets a clear error, and skipping is opt-in and reported."""

import errno
import multiprocessing
import os
import pathlib
import pickle

import pytest

import parallel_fs_dataset as pfs
from tests.support.faults import Faulty
from tests.support.programs import NO_BYTECODE, run, script
from tests.support.saved import large_index
from tests.support.trees import Link


@pytest.mark.parametrize("on_list_error", ["raise", "skip"])
@pytest.mark.parametrize(
    "name, error, advice",
    [
        ("missing", FileNotFoundError, "check the path"),
        ("file", NotADirectoryError, "must be a folder"),
        ("*.jpg", FileNotFoundError, "include="),
        ("{0..2}.tar", FileNotFoundError, "include="),
        ("x" * 5000, OSError, "shorten"),
    ],
    ids=["missing", "file", "glob", "braces", "long"],
)
def test_bad_root_always_raises(tree, name, error, advice, on_list_error):
    root = f"{tree(['file'])}/{name}"

    with pytest.raises(error, match=advice) as caught:
        pfs.list_files(root, on_list_error=on_list_error)

    assert caught.value.filename == root
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert multiprocessing.active_children() == []


def test_root_that_looks_like_a_glob_is_literal(tree):
    assert pfs.list_files(tree(["[a]*/1", "a/2"]) + "/[a]*").relpaths() == ["1"]


def test_every_spelling_of_a_root_gives_absolute_paths(tree, monkeypatch):
    root = tree(["a/1", "b/"])
    monkeypatch.setenv("HOME", root)
    monkeypatch.chdir(root + "/b")

    spellings = ["../a", "~/a/", os.fsencode(root) + b"//a/.", pathlib.Path("~/a")]

    assert [list(pfs.list_files(spelling)) for spelling in spellings] == [[root + "/a/1"]] * 4


def test_dot_dot_after_a_link_means_what_it_means_to_the_kernel(tree):
    root = tree({"real/inner/": b"", "real/1": b"", "top/link": Link("../real/inner")})

    assert pfs.list_files(root + "/top/link/..").relpaths() == ["1"]


def test_unreadable_directory_raises(tree, tmp_path):
    root = tree(["a/1", "locked/1"])
    os.chmod(root + "/locked", 0)
    source = "import sys, parallel_fs_dataset as pfs\npfs.list_files(sys.argv[1])"
    no_override = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"]

    done = run([*no_override * (os.geteuid() == 0), *script(tmp_path, source), root])

    os.chmod(root + "/locked", 0o700)
    last_line = done.stderr.decode().splitlines()[-1]
    assert last_line.startswith("PermissionError: [Errno 13] Permission denied; fix its")
    assert last_line.endswith(f"'{root}/locked'")


@pytest.mark.parametrize("make", [os.mkdir, os.mknod], ids=["directory", "file"])
def test_path_over_path_max_raises(tmp_path, monkeypatch, make):
    monkeypatch.chdir(tmp_path)
    while len(os.getcwd()) < 3850:
        os.mkdir("d" * 100)
        os.chdir("d" * 100)
    make("x" * 255)

    with pytest.raises(OSError, match="shorten the path") as caught:
        pfs.list_files(tmp_path)

    assert caught.value.errno == errno.ENAMETOOLONG
    assert caught.value.filename == os.getcwd() + "/" + "x" * 255


def test_skipping_goes_on_warns_once_and_keeps_each_error(tree, slow_mount):
    halfway = {f"b@cut/{number}": b"" for number in range(300)}
    entries = {"a/1": b"", "a/gone": Link("no"), "b@cut/sub/1": b"", "c@eacces/1": b"", "d/1": b""}
    root = slow_mount(tree({**entries, **halfway})).path

    with pytest.warns(UserWarning, match="skipped 3 path") as warned:
        index = pfs.list_files(root, on_list_error="skip")

    assert (index.relpaths(), len(warned)) == (["a/1", "d/1"], 1)
    assert [(error.errno, error.filename) for error in index.errors] == [
        (errno.ENOENT, root + "/a/gone"),
        (errno.EIO, root + "/b@cut"),
        (errno.EACCES, root + "/c@eacces"),
    ]


def test_directory_that_fails_in_one_part_contributes_nothing(tree):
    bad = "@fails_in_one_part"
    root = Faulty(tree([f"{bad}/1", f"{bad}/sub/1", f"{bad}/@os_error/1", f"{bad}2/1"]))

    with pytest.warns(UserWarning, match="skipped 1 path"):
        index = pfs.list_files(root, on_list_error="skip")

    assert index.relpaths() == [f"{bad}2/1"]
    assert [error.filename for error in index.errors] == [f"{root.root}/{bad}"]


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"extension": "jpg"}, TypeError, "did you mean 'extensions'"),
        ({"zzz": 1}, TypeError, "they are extensions, include"),
        ({"extensions": "*.jpg"}, ValueError, "include="),
        ({"extensions": "jpg,png"}, ValueError, "not an extension"),
        ({"extensions": []}, ValueError, "nothing could match"),
        ({"extensions": 3}, TypeError, "string"),
        ({"include": "!a"}, ValueError, "not supported"),
        ({"exclude": "[z-a]"}, ValueError, "malformed"),
        ({"exclude": "../a"}, ValueError, "nothing below the root"),
        ({"hidden": "no"}, TypeError, "True or False"),
        ({"max_depth": 0}, ValueError, "at least 1"),
        ({"walkers": -1}, ValueError, "at least 0"),
        ({"walkers": 1.5}, TypeError, "whole number"),
        ({"concurrency": 0}, ValueError, "at least 1"),
        ({"stall_timeout": 0}, ValueError, "above 0"),
        ({"stall_timeout": float("nan")}, ValueError, "above 0"),
        ({"on_list_error": "ignore"}, ValueError, "'raise', 'skip'"),
        ({"start_method": "thread"}, ValueError, "'spawn'"),
        ({"refresh": "always"}, ValueError, "'changed'"),
        ({"progress": "yes"}, TypeError, "callable"),
        ({"storage_options": "key=1"}, TypeError, "dict"),
    ],
)
def test_bad_option_is_refused_before_any_process_starts(monkeypatch, options, error, message):
    monkeypatch.delattr(os, "fork")

    with pytest.raises(error, match=message):
        pfs.list_files(".", **options)


@pytest.mark.parametrize("root, error", [(None, TypeError), (["a"], TypeError), ("", ValueError)])
def test_root_that_is_no_path_is_refused(root, error):
    with pytest.raises(error, match="root"):
        pfs.list_files(root)


def test_empty_folder_gives_an_empty_index(tree):
    index = pfs.list_files(tree(["empty/"]), stat=True)

    assert (list(index), list(index.sizes), index.stats.directories) == ([], [], 2)


def test_limit_on_file_size_is_named_with_the_path(tree, tmp_path):
    root, saved = tree([f"{number:0200}" for number in range(50)]), str(tmp_path / "saved")
    large_index().save(saved)
    source = """
    import resource, sys
    import parallel_fs_dataset as pfs
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    for make, path in zip([pfs.list_files, pfs.FileIndex.load], sys.argv[1:]):
        try:
            make(path)
        except OSError as error:
            print(error.filename == path, error.strerror.count("ulimit -f"))
    """

    assert run([*script(tmp_path, source), root, saved], NO_BYTECODE).stdout == b"True 1\n" * 2


def test_relative_root_in_a_removed_folder_says_so(tree, monkeypatch):
    folder = tree(["gone/"]) + "/gone"
    monkeypatch.chdir(folder)
    os.rmdir(folder)

    with pytest.raises(FileNotFoundError, match=r"current folder has been removed.*'data'"):
        pfs.list_files("data")
