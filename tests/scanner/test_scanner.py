"""The C scanner and its Python twin give identical results."""

import os
import random
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parallel_fs_dataset.backends.posix import ext4_split
from parallel_fs_dataset.packed import Files, NameRules, numbers_in, pack, pack_numbers, unpack
from parallel_fs_dataset.scanner import portable
from parallel_fs_dataset.system.heartbeat import Heartbeat
from tests.support.trees import Link

native = pytest.importorskip("parallel_fs_dataset.scanner._native")

fragments = [b"a", b"B", b".", b".JPG", b".jpg", b"\xff", b"\x01", b"__MACOSX", b"long-prefix-"]
names = st.lists(st.sampled_from(fragments), min_size=1, max_size=5).map(b"".join)
name_lists = st.lists(names, unique=True, max_size=80)


@pytest.fixture(params=["_native", "portable"], scope="module")
def scanner(request):
    return import_module("parallel_fs_dataset.scanner." + request.param)


@pytest.fixture
def opened():
    descriptors = []
    yield lambda path: descriptors.append(os.open(path, os.O_RDONLY)) or descriptors[-1]
    for descriptor in descriptors:
        os.close(descriptor)


def with_columns(listed):
    sizes, mtimes = map(len, listed), (-sum(name) for name in listed)
    return Files(pack(listed), pack_numbers(sizes), pack_numbers(mtimes))


@given(listed=name_lists)
def test_sort_orders_names_as_bytes_and_carries_their_columns(scanner, listed):
    assert scanner.sort(with_columns(listed)) == with_columns(sorted(listed))


@pytest.mark.parametrize("alphabet", [b"a", b"ab", b"0123456789abcdef", bytes(range(1, 256))])
def test_sort_copes_with_many_names_long_prefixes_and_repeats(scanner, alphabet):
    rng = random.Random(0)
    prefixes = [b"", b"x" * 7, b"x" * 8, b"x" * 300]
    listed = [
        rng.choice(prefixes) + bytes(rng.choices(alphabet, k=rng.randint(1, 20)))
        for _ in range(5000)
    ]

    assert scanner.sort(Files(pack(listed))) == Files(pack(sorted(listed)))


@given(listed=name_lists, count=st.integers(1, 7))
def test_merge_does_not_depend_on_the_cuts(scanner, listed, count):
    pieces = [with_columns(sorted(listed[start::count])) for start in range(count)]

    assert scanner.merge(pieces) == with_columns(sorted(listed))


@given(listed=name_lists, rng=st.randoms())
def test_take_keeps_what_the_mask_says(scanner, listed, rng):
    mask = bytes(rng.randrange(2) for _ in listed)
    kept = [name for name, keep in zip(listed, mask) if keep]

    assert scanner.take(with_columns(listed), mask) == with_columns(kept)


@given(listed=st.lists(st.one_of(st.just(b""), names), max_size=80), first=st.integers(0, 40))
def test_marks_point_at_every_sixteenth_name_past_2_to_the_32(scanner, listed, first):
    starts = [2**32 + len(pack(listed[:at])) for at in range(len(listed))]

    marks = scanner.marks(pack(listed), 16, first, 2**32)

    assert list(numbers_in(marks)) == starts[-first % 16 :: 16]


@given(folders=st.lists(st.tuples(names, st.lists(names, max_size=3))), first=st.integers(0, 2**40))
def test_paths_join_each_name_to_its_directory(scanner, folders, first):
    stops = [first + sum(len(own) for _, own in folders[: at + 1]) for at in range(len(folders))]
    listed = pack(name for _, own in folders for name in own)

    paths = scanner.paths(b"/", pack(one for one, _ in folders), pack_numbers(stops), first, listed)

    assert paths == pack(b"/" + one + name for one, own in folders for name in own)


@given(
    name_lists, st.randoms(), st.booleans(), st.booleans(), st.sampled_from([b"", b".jpg\0.a\0"])
)
def test_screening_agrees(listed, rng, hidden, trust, suffixes):
    kinds = bytes(rng.choice(b"fdl?o") for _ in listed)
    arguments = (pack(listed), kinds, NameRules(hidden, suffixes, trust, 0))

    assert native.screen(*arguments) == portable.screen(*arguments)


@pytest.mark.parametrize("follow", [True, False])
def test_reading_and_inspecting_agree(tree, opened, follow):
    links = {"to-file": Link("f"), "to-dir": Link("d"), "dangling": Link("no"), "me": Link("me")}
    root = tree({"f": b"123", "d/": b"", "too-long-a-name": b"", **links})
    os.mkfifo(root + "/fifo")
    memory = Heartbeat().memory

    read = [each.read_entries(opened(root), 100, -1, memory) for each in (native, portable)]
    packed, kinds = read[0][0] + b"gone\0", read[0][1] + b"f"
    inspected = [
        each.stat_entries(opened(root), packed, told, follow, 10, memory)
        for each in (native, portable)
        for told in (kinds, b"?" * len(kinds))
    ]

    assert read[0] == read[1]
    assert inspected[1:] == inspected[:1] * 3
    assert bytes(kind for _, kind in sorted(zip(unpack(packed), inspected[0][0]))) == (
        b"dbfogbDfx" if follow else b"dlfoglllx"
    )


@pytest.mark.parametrize("fresh", [True, False])
def test_status_and_handle_agree(tree, opened, fresh):
    root = tree(["d/1"])
    os.utime(root, ns=(-1_000_000_001, 2_000_000_002))
    descriptor, real = opened(root), os.stat(root)

    status = native.status(descriptor, fresh)

    assert status == portable.status(descriptor, fresh)
    assert status[:3] == (real.st_dev, real.st_ino, real.st_nlink)
    assert status[3:6] == (real.st_atime_ns, real.st_mtime_ns, real.st_ctime_ns)
    assert native.handle_hash(descriptor) == portable.handle_hash(descriptor)


@given(listed=st.lists(names, max_size=80))
def test_unique_sort_keeps_one_of_each_name(scanner, listed):
    assert scanner.sort(with_columns(listed * 2), True) == with_columns(sorted(set(listed)))


def test_scandir_reads_the_same_entries(tree, opened):
    root = tree({"f": b"", "d/": b"", "l": Link("f")})

    pages = portable.scandir_pages(opened(root), Heartbeat(), 2)

    found = {name: kind for packed, kinds, _ in pages for name, kind in zip(unpack(packed), kinds)}
    assert found == {b"f": ord("f"), b"d": ord("d"), b"l": ord("l")}


def test_ranges_that_miss_their_ends_still_cover_each_entry_once(tree, opened):
    listed = [f"{number}.jpg" for number in range(300)]
    root = tree(listed)
    cuts = [0, 2**61, 2**62, 2**63 - 1]  # not the cookies of any entries

    ranges = [
        ext4_split.read_range(opened(root), span, Heartbeat()) for span in zip(cuts, cuts[1:])
    ]

    found = [name.decode() for packed, _ in ranges for name in unpack(packed)]
    assert sorted(found) == sorted(listed)


@pytest.mark.parametrize("files", [Files(b"no-nul"), Files(b"a\0b\0", pack_numbers([1]))])
def test_c_refuses_malformed_input(files):
    for call in (native.sort, lambda one: native.merge([one]), lambda one: native.take(one, b"11")):
        with pytest.raises((ValueError, OSError)):
            call(files)
