"""The fast walk matches ``include`` and ``exclude`` as the Python path does."""

import os

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import parallel_fs_dataset as pfs
from parallel_fs_dataset import scanner
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.listing.globs import check_pattern
from tests.support.storages import LocalStorage
from tests.support.trees import write_tree

pytestmark = pytest.mark.skipif(scanner.fast_walk is None, reason="needs the C scanner")

FOLDERS = [b"", b"a/", b"ab/", b"a/a/", b"a/b/a/", b"\xc3\xa9/", b"\xff/b/"]
NAMES = [b"b.jpg", b"aab", b"abab", b"7", b"*", b"]-", b"a\n", b"\xc3\xa9b", b"\xc3", b"\xa9b"]
NAMES += [b"\xe2\x82\xac", b"\xf0\x9f\x99\x82", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80"]
PIECES = ["a", "b", "ab", ".jpg", "*", "*", "**", "?", "/", "/", "**/", "\\*", "\xe9", "\udcff"]
PIECES += ["[a-b]", "[!a]", "[]-]", "[[:digit:][:punct:]]", "[\xe0-\u20ff]", "[", "]", "!", "\\"]

pattern = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)
patterns = st.lists(pattern, max_size=2)


class OnlyFastWalk(LocalStorage):
    def scan(self, *_):
        raise AssertionError("left the fast walk")


class OnlyPython(LocalStorage):
    def fast_walk(self, *_):
        return None


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    paths = [os.fsdecode(folder + name) for folder in FOLDERS for name in NAMES]
    return write_tree(tmp_path_factory.mktemp("globs"), paths)


def outcome(storage, **options):
    index = pfs.list_files(storage, walkers=0, **options)
    return index.relpaths(), index.stats.directories, unwrap(index).left_out[:2]


def is_valid(pattern):
    try:
        check_pattern("include", pattern)
    except ValueError:
        return False
    return True


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=int(os.environ.get("PFSD_GLOB_EXAMPLES", 100)))
@example(include=[], exclude=["a/*"])
@given(include=patterns, exclude=patterns)
def test_both_paths_list_walk_and_count_the_same(root, include, exclude):
    include, exclude = (list(filter(is_valid, given)) for given in (include, exclude))
    assume(include or exclude)
    options = {"include": include or None, "exclude": exclude}

    assert outcome(OnlyFastWalk(root), **options) == outcome(OnlyPython(root), **options)


def test_pattern_too_deep_for_the_fast_walk_still_matches(tree):
    deep = "d/" * 70

    index = pfs.list_files(tree([deep + "1", deep + "2"]), include=deep + "1", walkers=0)

    assert index.relpaths() == [deep + "1"]
