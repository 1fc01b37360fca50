"""Braces in ``include`` and ``exclude``."""

import pytest

import parallel_fs_dataset as pfs
from tests.support.trees import write_tree

FILES = ["a,b", "{a,b}", "test/1.jpg", "train/09.png", "train/10.jpg", "val/1.gif", "{x}/2.png"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("braces"), FILES)


@pytest.mark.parametrize(
    "pattern, matched",
    [
        ("*.{jpg,png}", ["test/1.jpg", "train/09.png", "train/10.jpg", "{x}/2.png"]),
        ("{val,test}/", ["test/1.jpg", "val/1.gif"]),
        ("{train/*.png,*.gif}", ["train/09.png", "val/1.gif"]),
        ("{val,t{est,rain}}/1.*", ["test/1.jpg", "val/1.gif"]),
        ("1{,0}.{jpg}", ["test/1.jpg", "train/10.jpg"]),
        ("{08..11}.*", ["train/09.png", "train/10.jpg"]),
        ("{1..9}.*", ["test/1.jpg", "val/1.gif", "{x}/2.png"]),
        ("{a,b}", ["{a,b}"]),
        ("{x}/*.{jpg,png}", ["{x}/2.png"]),
        (r"\{val,test\}", []),
        (r"{a\,b,c}", ["a,b"]),
        ("{a[,]b,[{]x*}", ["a,b", "{x}/2.png"]),
        ("{a,*", ["{a,b}"]),
        ("{,val}", ["val/1.gif"]),
    ],
)
def test_braces_are_a_choice_and_also_match_themselves(root, pattern, matched):
    assert pfs.list_files(root, include=pattern, walkers=0).relpaths() == matched
    rest = pfs.list_files(root, exclude=pattern, walkers=0).relpaths()
    assert rest == [path for path in FILES if path not in matched]


def test_folders_that_no_choice_can_match_are_not_read(root):
    assert pfs.list_files(root, include="{val,test}/*", walkers=0).stats.directories_read == 3


@pytest.mark.parametrize("pattern", ["{a,b}" * 20, "{0..99999999999}", "{" * 2000 + "}" * 2000])
def test_too_many_choices_are_refused(root, pattern):
    with pytest.raises(ValueError, match="over 4,096 choices"):
        pfs.list_files(root, exclude=pattern)
