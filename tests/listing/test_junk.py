"""Files that a NAS or Windows leaves behind are listed, with a warning."""

import ast
import re

import pytest

import parallel_fs_dataset as pfs

SAMPLES = ["cat/1.jpg", "cat/my-thumbs.db", "not#recycle/@eaDir", "thumbs.db/2.jpg"]
JUNK = [
    "#recycle/cat/9.jpg",
    "#recycle/desktop.ini",
    "$RECYCLE.BIN/S-1/$R1.jpg",
    "cat/@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg",
    "cat/@eaDir/1.jpg@SynoEAStream",
    "cat/1.jpg:Zone.Identifier",
    "cat/Thumbs.db",
    "cat/THUMBS.DB",
    "Desktop.ini",
]


@pytest.mark.filterwarnings("error")
def test_one_warning_counts_them_and_its_exclude_removes_them(tree, tmp_path):
    root = tree(SAMPLES + JUNK)

    for _ in range(2):
        with pytest.warns(UserWarning, match=f"{len(JUNK)} file") as caught:
            index = pfs.list_files(root, walkers=0, cache=tmp_path / "cache")

    (warning,) = caught
    exclude = ast.literal_eval(re.search(r"exclude=(\S.*)$", str(warning.message)).group(1))
    assert sorted(index.relpaths()) == sorted(SAMPLES + JUNK)
    assert pfs.list_files(root, walkers=0, exclude=exclude).relpaths() == SAMPLES


@pytest.mark.filterwarnings("error")
def test_only_what_is_listed_counts(tree):
    root = tree(["cat/1.jpg", "cat/Thumbs.db", "cat/@eaDir/1.jpg@SynoEAStream", "#recycle/"])

    assert len(pfs.list_files(root, walkers=0, extensions="jpg")) == 1
