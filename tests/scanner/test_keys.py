"""The loops over a whole index's paths give the same results in C and in Python."""

import hashlib
import posixpath
import re
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parallel_fs_dataset.packed import numbers_in, pack, pack_numbers, unpack
from parallel_fs_dataset.scanner import portable_keys

few = settings(max_examples=15)

FRAGMENTS = [b"a", b"B", b".", b"-", b"0", b"1", b"9", b"\xff", b"\x01", b"long-prefix-"]
names = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map(b"".join)
paths = st.lists(names, min_size=1, max_size=3).map(b"/".join)
path_lists = st.lists(paths, max_size=70)
strings = st.lists(st.sampled_from([*FRAGMENTS, b"/"]), max_size=5).map(b"".join)


@pytest.fixture(params=["_native", "portable_keys"], scope="module")
def scanner(request):
    name = "parallel_fs_dataset.scanner." + request.param
    return pytest.importorskip(name) if request.param == "_native" else import_module(name)


def index_order(path):
    *folders, name = path.split(b"/")
    return folders, name


def table_of(listed):
    """Return a table's sections, and its paths by row."""

    def offsets(each):
        return pack_numbers(len(pack(each[:at])) for at in range(0, len(each), 16))

    ordered = sorted(set(listed), key=index_order)
    parents = [path[: path.rfind(b"/") + 1] for path in ordered]
    folders = sorted({b"", b"a/", *parents}, key=index_order)
    files = [path[len(parent) :] for path, parent in zip(ordered, parents)]
    starts = [sum(map(parents.count, folders[:at])) for at in range(len(folders) + 1)]
    return (
        pack(folders),
        offsets(folders),
        pack_numbers(starts),
        pack(files),
        offsets(files),
    ), ordered


@few
@given(listed=path_lists, rng=st.randoms())
def test_rows_in_any_order_give_their_paths(scanner, listed, rng):
    table, ordered = table_of(listed + [b"many/%d" % number for number in range(40)])
    rows = [*range(len(ordered)), *rng.choices(range(len(ordered)), k=30)]

    found = scanner.paths_at(table, pack_numbers(rows), b"/r/")

    assert unpack(found) == [b"/r/" + ordered[row] for row in rows]


@few
@given(listed=path_lists, others=st.lists(strings), step=st.integers(1, 60))
def test_paths_give_their_rows_and_others_minus_one(scanner, listed, others, step):
    table, ordered = table_of(listed + [b"many/%d" % number for number in range(150)])
    wanted = others + ordered[::-step] + [b"many/77x", b"many/"] + others

    rows = numbers_in(scanner.find_rows(table, pack(wanted))).tolist()

    assert rows == [ordered.index(path) if path in ordered else -1 for path in wanted]


@pytest.mark.parametrize("row", [-1, 2, 16, 1 << 62])
def test_row_outside_the_table_is_an_error(scanner, row):
    with pytest.raises((OSError, IndexError)):
        scanner.paths_at(table_of([b"a/1", b"b"])[0], pack_numbers([row]), b"")


@few
@given(listed=st.lists(strings))
def test_paths_are_cut_at_a_dot_of_the_name_or_at_the_last_slash(scanner, listed):
    def cut(path, find):
        at = find(path, b".", path.rfind(b"/") + 2)
        return path if at < 0 else path[:at]

    def result(where):
        return unpack(scanner.cut_paths(pack(listed), where))

    assert result(portable_keys.CUT_LAST_DOT) == [cut(path, bytes.rfind) for path in listed]
    assert result(portable_keys.CUT_FIRST_DOT) == [cut(path, bytes.find) for path in listed]
    assert result(portable_keys.CUT_LAST_SLASH) == [path.rpartition(b"/")[0] for path in listed]


@few
@given(listed=st.lists(strings))
def test_natural_keys_are_the_same_in_both(scanner, listed):
    assert scanner.natural_keys(pack(listed)) == portable_keys.natural_keys(pack(listed))


def test_natural_keys_sort_numbers_of_any_length_by_value(scanner):
    numbers = [0, 2, 10, *(10**digits - 1 for digits in (47, 253, 254, 255, 508, 600))]
    ordered = [b"f", b"f/x", b"f-", *(b"f00%d.x" % number for number in numbers), b"fa"]

    keys = unpack(scanner.natural_keys(pack(ordered)))

    assert sorted(set(keys)) == keys


@few
@given(listed=st.lists(strings, max_size=90))
def test_rank_counts_the_distinct_keys_before(scanner, listed):
    ranks = numbers_in(scanner.rank_keys(pack(listed))).tolist()

    assert ranks == list(map(sorted(set(listed)).index, listed))


@few
@given(listed=path_lists)
def test_sorted_paths_are_in_index_order_and_each_is_there_once(scanner, listed):
    folders, counts, lengths, files, rows = scanner.sort_paths(pack(listed + listed[:3]))

    parents = [f for f, count in zip(unpack(folders), numbers_in(counts)) for _ in range(count)]
    ordered = list(map(posixpath.join, parents, unpack(files)))
    assert ordered == sorted(set(listed), key=index_order)
    assert [ordered[row] for row in numbers_in(rows)] == listed + listed[:3]
    assert (folders, counts, lengths) == portable_keys.sort_paths(pack(listed))[:3]


@few
@given(listed=st.lists(strings))
def test_endings_match_in_any_ascii_case(scanner, listed):
    rows = numbers_in(scanner.ending_with(pack(listed), pack([b".b", b"\xff"]))).tolist()

    assert rows == [row for row, name in enumerate(listed) if re.search(rb"(\.B|\xff)$", name)]


def test_hashes_are_sha256_at_every_length_around_its_blocks(scanner):
    keys = [bytes(range(1, 1 + length * 37 % 201)) for length in range(201)]

    hashes = memoryview(scanner.hash_keys(b"-12:", pack(keys))).cast("Q").tolist()

    assert hashes == [int(hashlib.sha256(b"-12:" + key).hexdigest()[:16], 16) for key in keys]
