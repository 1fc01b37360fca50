"""A file system that gives fewer files than it has, and says so only in passing."""

import errno
import os
import shutil
import subprocess

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends.lister import Entries
from parallel_fs_dataset.packed import FILE, UNKNOWN
from tests.support.programs import PFSD, PROJECT, run
from tests.support.storages import LocalStorage
from tests.support.trees import Link, write_tree


@pytest.fixture(scope="module")
def failing_close(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = str(tmp_path_factory.mktemp("preload") / "failing_close.so")
    source = PROJECT + "/tests/tools/failing_close.c"
    subprocess.check_call(["cc", "-shared", "-fPIC", "-o", library, source])
    return {"LD_PRELOAD": library}


@pytest.mark.once
@pytest.mark.parametrize(
    "flags, extra, pure",
    [
        ([], {}, "0"),
        ([], {}, "1"),
        ([], {"a@stripe/link": Link("1")}, "0"),
        (["--long"], {}, "0"),
        (["--cache", "cache", "--exclude", "x"], {}, "0"),
    ],
    ids=["fast walk", "pure Python", "handed over", "stat", "cache and globs"],
)
def test_directory_whose_close_fails_is_an_error(tree, tmp_path, failing_close, flags, extra, pure):
    root = tree({"a@stripe/1": b"", "b/2": b"", **extra})
    env = {**failing_close, "PFSD_PURE_PYTHON": pure}

    done = run([*PFSD, "list", root, *flags], env, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (1, b"")
    assert f"{root}/a@stripe: Input/output error" in done.stderr.decode()


@pytest.mark.parametrize("hide_types, stat", [(True, False), (False, True)])
def test_listed_name_that_stat_cannot_find_is_an_error(tree, slow_mount, hide_types, stat):
    root = slow_mount(tree(["a/1.jpg", "a/2@lost.jpg"]), hide_types=hide_types).path

    with pytest.raises(FileNotFoundError, match="its folder lists it") as caught:
        pfs.list_files(root, stat=stat, walkers=0)
    with pytest.warns(UserWarning, match="2@lost.jpg"):
        skipping = pfs.list_files(root, stat=stat, walkers=0, on_list_error="skip")

    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, root + "/a/2@lost.jpg")
    assert skipping.relpaths() == ["a/1.jpg"]
    assert [error.filename for error in skipping.errors] == [root + "/a/2@lost.jpg"]


class RemovesBeforeStat(LocalStorage):
    """Removes a file between the reading of its name and its stat, and may put it back after."""

    def __init__(self, root, removals, puts_back):
        super().__init__(root)
        self.removals, self.puts_back = removals, puts_back

    def stat_entries(self, entries, request):
        self.removals -= 1
        if self.removals >= 0:
            os.unlink(self.root + "/busy")
        answer = super().stat_entries(entries, request)
        if self.puts_back:
            write_tree(self.root, ["busy"])
        return answer


@pytest.mark.parametrize(
    "removals, puts_back, expected", [(1, False, ["calm"]), (3, True, ["busy", "calm"])]
)
def test_name_that_is_really_removed_is_no_error(tree, removals, puts_back, expected):
    storage = RemovesBeforeStat(tree(["busy", "calm"]), removals, puts_back)

    assert pfs.list_files(storage, stat=True, walkers=0).relpaths() == expected


@pytest.mark.parametrize("kind", [FILE, UNKNOWN])
def test_name_that_a_server_gives_twice_is_listed_once(tree, kind):
    class Repeats(LocalStorage):
        def fast_walk(self, *_):
            return None

        def scan(self, directory, part, request):
            yield from super().scan(directory, part, request)
            yield Entries(directory, b"2\0", bytes([kind]))

    assert pfs.list_files(Repeats(tree(["1", "2", "3"])), walkers=0).relpaths() == ["1", "2", "3"]
