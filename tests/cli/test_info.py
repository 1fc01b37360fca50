import json

import pytest

import parallel_fs_dataset as pfs
from tests.cli.command import lines_of, output_of, pfsd
from tests.support.trees import Link


@pytest.fixture
def root(tree):
    sizes = {"README": 5, "cat/1.jpg": 0, "cat/x/2.JPG": 20, "dog/3.tar.gz": 2000, "dog/4.log": 1}
    junk = dict.fromkeys([".DS_Store", "__MACOSX/cat/._1.jpg", "none/"], b"")
    return tree({**{name: b"x" * size for name, size in sizes.items()}, **junk})


def report_of(*words):
    return json.loads(output_of("info", *words, "--json"))


def test_json_has_every_count(root):
    assert report_of(root, "-E", "*.log") == {
        "root": root,
        "fingerprint": pfs.list_files(root, exclude="*.log", walkers=0).fingerprint,
        "files": 4,
        "directories": 5,
        "files_in_root": 1,
        "classes": {"cat": 2, "dog": 1},
        "extensions": {"jpg": 2, "": 1, "gz": 1},
        "bytes": 2025,
        "junk": None,
        "sizes": {"min": 0, "p10": 0, "median": 5, "p90": 2000, "p99": 2000, "max": 2000},
        "empty_files": 1,
        "empty_examples": ["cat/1.jpg"],
        "left_out": {"hidden": 2, "files": 1, "directories": 0, "links": 0, "errors": 0},
    }


def test_text_has_the_same(root):
    lines = {" ".join(line.split()) for line in lines_of("info", root)}

    assert lines >= {
        *("5 files in 5 directories, 2.03 kB", "2 classes", "cat 2 40.0%", "(none) 1 20.0%"),
        *("1 empty file", "cat/1.jpg", "hidden names and junk (-H lists them) 2"),
    }


def test_saved_index_gives_the_same_report(root, tmp_path):
    pfs.list_files(root, stat=True, walkers=0).save(tmp_path / "saved")

    assert report_of(tmp_path / "saved", "-e", "jpg") == report_of(root, "-e", "jpg")


def test_unknown_sizes_are_not_taken_for_zero(root):
    report = report_of(root, "--no-stat")

    assert [report[key] for key in ("bytes", "sizes", "empty_files")] == [None] * 3


def test_many_classes_show_both_ends_escaped(tree):
    root = tree([f"c{number:02d}\x1b/{file}" for number in range(14) for file in range(number + 1)])

    rows = [line.split()[:-1] for line in lines_of("info", root)[5:16]]

    assert rows[::5] == [[r"c13\x1b", "14"], ["(4", "more)", "30"], [r"c00\x1b", "1"]]


def test_columns_line_up_after_wide_and_combining_characters(tree):
    root = tree([name.encode() for name in ("cafe\u0301/1", "猫/1")])

    assert lines_of("info", root)[5:7] == ["  cafe\u0301  1  50.0%", "  猫    1  50.0%"]


def test_empty_folder_and_skips_are_reported(tree):
    done = pfsd("info", tree({"broken": Link("nowhere")}), "--skip-errors")

    assert done.returncode == 3
    assert b"0 files in 1 directory" in done.stdout
    assert b"paths skipped after an error  1" in done.stdout


def test_files_left_by_a_nas_get_a_line_with_the_flags_that_exclude_them(tree):
    root = tree(["cat/1.jpg", "cat/@eaDir/1.jpg/THUMB.jpg", "cat/Thumbs.db"])

    shown = output_of("info", root).decode()

    assert "2 files left by a NAS or by Windows" in shown
    assert "--exclude '@eaDir/' --exclude 'Thumbs.db'" in shown
