import json
import os

import pytest

import parallel_fs_dataset as pfs
from tests.cli.command import error_of, output_of, pfsd
from tests.support.trees import Link


@pytest.fixture
def old(tree):
    return tree({"same": b"1", "a/grown": b"1", "a/gone": b"", "b/gone": b""})


@pytest.fixture
def new(tree):
    return tree({"same": b"1", "a/grown": b"12", b"a/\xff\n": b"", "c/new": b""})


@pytest.fixture
def save(tmp_path):
    def save(index):
        index.save(tmp_path / "saved")
        return tmp_path / "saved"

    return save


def found(*words):
    report = json.loads(output_of("diff", *words, "--json"))
    return {key: report[key] for key in ("added", "removed", "changed") if report[key]}


def test_differences_are_printed_in_index_order_and_are_no_failure(old, new):
    done = pfsd("diff", old, new, "-0")

    assert done.stdout.split(b"\0") == [
        *(b"removed\ta/gone", b"changed\ta/grown", b"added\ta/\xff\n"),
        *(b"removed\tb/gone", b"added\tc/new", b""),
    ]
    assert done.stderr == b"pfsd: 2 added, 2 removed, 1 changed; compared names and sizes\n"
    assert done.returncode == 0


def test_filters_apply_to_both_sides(old, new, save):
    saved = save(pfs.list_files(old, stat=True, walkers=0))

    assert found(saved, new, "-E", "a/") == {"added": ["c/new"], "removed": ["b/gone"]}


def test_mtimes_count_within_one_root_and_between_two_only_if_asked(old, tree, save):
    saved, copy = save(pfs.list_files(old, stat=True, walkers=0)), tree({"same": b"1"})
    os.utime(old + "/same", (1, 1))

    assert found(saved, old) == {"changed": ["same"]}
    assert found(old, copy, "-d1") == {}
    assert found(old, copy, "-d1", "--compare", "mtime") == {"changed": ["same"]}


def test_index_without_sizes_is_compared_by_name_in_any_order(old, new, save):
    saved = save(pfs.FileIndex.from_paths(["c/new", "a/grown", "same", "a/gone"], old))

    done = pfsd("diff", saved, new, "-g", "g*", "-g", "same", "-g", "new")

    assert done.stdout == b"removed\ta/gone\n"
    assert done.stderr == b"pfsd: 0 added, 1 removed; compared names only\n"
    assert "has no sizes" in error_of("diff", saved, new, "--compare", "size")


def test_what_an_error_hid_is_not_called_removed(old, tree):
    new = tree({"same": b"1", "a": Link("nowhere")})

    done = pfsd("diff", old, new, "--skip-errors")

    assert (done.returncode, done.stdout) == (3, b"removed\tb/gone\n")


def test_missing_side_is_a_failure_and_not_an_empty_one(old):
    assert error_of("diff", old, old + "x").startswith(f"pfsd: {old}x: No such file")


@pytest.mark.once
def test_paths_that_differ_only_in_unicode_form_get_one_warning(tree):
    composed, decomposed = (
        tree([f"d{letter}g/1".encode(), f"d{letter}g/2".encode(), f"z{letter}/3".encode()])
        for letter in ("\xf6", "o\u0308")
    )

    done = pfsd("diff", composed, decomposed)

    assert len(done.stdout.splitlines()) == 6
    assert done.stderr.count(b"only in Unicode normalization") == 1
