"""FTP servers that have no MLSD, or that answer oddly, never give a short folder in silence."""

import errno

import pytest

import parallel_fs_dataset as pfs
from tests.support.trees import Link

pytestmark = [pytest.mark.needs("pyftpdlib"), pytest.mark.once]


def listed(place, **options):
    return pfs.list_files(place.url(), storage_options=place.options, walkers=0, **options)


@pytest.mark.parametrize("storage", ["on_ftp", "on_old_ftp"])
@pytest.mark.parametrize(
    "name, code, words",
    [
        ("busy", errno.EAGAIN, "450"),
        ("garbled", errno.EPROTO, "cannot parse the line"),
        ("unreadable", errno.EACCES, "failed to open directory"),
        ("aborted", errno.EAGAIN, "426"),
    ],
)
def test_folder_that_is_not_listed_whole_raises_with_its_name(request, storage, name, code, words):
    place = request.getfixturevalue(storage)(["a/1", f"{name}/1"])

    with pytest.raises(OSError, match=words) as caught:
        listed(place)

    assert (caught.value.errno, caught.value.filename) == (code, place.url(name))


def test_skipped_folder_is_named_and_the_rest_is_listed(on_old_ftp):
    place = on_old_ftp(["a/1", "garbled/1", "z/1"])

    with pytest.warns(UserWarning, match="garbled"):
        index = listed(place, on_list_error="skip")

    assert list(index.relpaths()) == ["a/1", "z/1"]


@pytest.mark.parametrize(
    "line, name, size",
    [
        ("-rw-r--r--    1 1000     1000            7 Jan 01 12:00 a  b.jpg", "a  b.jpg", 7),
        ("-rw-r--r--+ 1 owner 7 Dec 31  2019  leading", " leading", 7),
        ("-rw-r--r-- 1 me Domain Users 7 Mär  3 09:15 5 May 2020 x", "5 May 2020 x", 7),
        ("-rw-r--r-- 1 me us 7 2024-01-01 12:00 a -> b", "a -> b", 7),
        ("-rw-r--r-- 1 me us 7 3 janv. 2020 a", "a", 7),
        ("01-31-24  09:15PM                 1234 a b.jpg", "a b.jpg", 1234),
    ],
)
def test_usual_forms_of_a_list_line_are_read(on_old_ftp, line, name, size):
    text = f"total 8\r\ndrwxr-xr-x 2 me us 4096 Jan 01 12:00 .\r\n{line}\r\n"

    index = listed(on_old_ftp({"LISTING": text.encode()}))

    assert (len(index), index.sizes[0]) == (1, size)
    assert index.relpath(0) == name


def test_links_are_followed_and_loops_cut(on_old_ftp):
    place = on_old_ftp({"a/1": b"one", "b": Link("a"), "a/up": Link(".."), "c": Link("a/1")})

    with pytest.warns(UserWarning, match="loop"):
        index = listed(place)

    assert list(zip(index.relpaths(), index.sizes)) == [("c", 3), ("a/1", 3), ("b/1", 3)]
