"""The storage chooses between two readings. Where it cannot, a warning names the one taken."""

import os
import re

import pytest

BOTH_WAYS = [
    (b"a\\b.jpg\n", b"a\\b.jpg", b"a/b.jpg"),
    (b"caf\xe9.jpg\n", b"caf\xe9.jpg", b"caf\xc3\xa9.jpg"),
    (b"cafe\xcc\x81.jpg\n", b"cafe\xcc\x81.jpg", b"caf\xc3\xa9.jpg"),
    (b"a%20b.jpg\n", b"a%20b.jpg", b"a b.jpg"),
    (b"scan 1\n", b"scan 1", b"scan"),
    (b"a.jpg 1\n", b"a.jpg 1", b"a.jpg"),
    (b"01 a.mp3\n", b"01 a.mp3", b"a.mp3"),
    (b"a.jpg,cat\n", b"a.jpg,cat", b"a.jpg"),
    (b"a.jpg \n", b"a.jpg ", b"a.jpg"),
    (b"Icon\r\n", b"Icon\r", b"Icon"),
    (b'"a.jpg"\n', b'"a.jpg"', b"a.jpg"),
    (b'{"path": "a"}\n', b'{"path": "a"}', b"a"),
]


def raw(index):
    return [os.fsencode(path) for path in index.relpaths()]


@pytest.mark.parametrize("content, as_written, other", BOTH_WAYS)
def test_the_reading_that_is_on_the_storage_wins(read, tree, content, as_written, other):
    assert raw(read(content, tree([as_written]))) == [as_written]
    assert raw(read(content, tree([other]))) == [other]
    assert raw(read(content, tree([as_written, other]))) == [as_written]


@pytest.mark.parametrize(
    "content, expected",
    [
        (b"x/a\\b.jpg\n", b"x/a\\b.jpg"),
        (b"a\\b.jpg\n", b"a/b.jpg"),
        (b"caf\xe9.jpg\n", b"caf\xe9.jpg"),
        (b"caf\xe9.jpg\r\n", b"caf\xc3\xa9.jpg"),
        (b"scan 1\n", b"scan"),
        (b"a,b.jpg\n", b"a,b.jpg"),
    ],
)
def test_without_the_storage_the_likelier_reading_is_named(read, content, expected):
    tried = re.escape(repr(os.fsdecode(b"/not/mounted/" + expected)))

    assert raw(read(content, "/not/mounted", warns=f"line 1: .* first {tried}")) == [expected]


def test_backslashes_from_windows_are_separators(read):
    assert read(b"x/a\\b.jpg\r\n", "/not/mounted").relpaths() == ["x/a/b.jpg"]


@pytest.mark.parametrize("name", [b"# 1", b" ", b"path", b"\xff\xfe.jpg", b"PAR1", b"[1].jpg"])
def test_a_file_may_be_named_like_part_of_a_manifest(read, tree, name):
    assert raw(read(name + b"\nz.jpg\n", tree([name, b"z.jpg"]))) == [name, b"z.jpg"]


def test_nul_separated_names_are_never_changed(read):
    names = [b"\xff\xfe", b"a\\b", b"a.jpg 1", b"x\r\n", b"# y "]

    assert raw(read(b"\0".join(names), "/not/mounted")) == names


def test_looking_does_not_block_on_a_fifo(read, tree):
    root = tree([])
    os.mkfifo(os.path.join(root, "a 1"))

    assert read("a 1\n", root).relpaths() == ["a 1"]


@pytest.mark.parametrize("name", ["#{}", "# {}.jpg"])
@pytest.mark.once
def test_more_files_that_look_like_comments_than_are_looked_up_are_all_kept(read, tree, name):
    names = ["a.jpg", *map(name.format, range(120))]

    assert read("\n".join(names) + "\n\n \n", tree(names)).relpaths() == names
