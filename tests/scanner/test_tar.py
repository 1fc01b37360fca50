"""The tar scanner agrees with ``tarfile``, and the C one with its twin, on any input."""

import io
import os
import random
import tarfile
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parallel_fs_dataset.packed import numbers_in, pack_numbers, unpack
from parallel_fs_dataset.scanner import portable_tar as tar
from parallel_fs_dataset.system.heartbeat import Heartbeat
from tests.fuzz import tar as fuzzing
from tests.support.archives import tar_header, tarred, with_checksum

pytest.importorskip("parallel_fs_dataset.scanner._native")

KINDS = {
    tarfile.REGTYPE: "f",
    tarfile.CONTTYPE: "f",
    tarfile.DIRTYPE: "d",
    tarfile.SYMTYPE: "l",
    tarfile.LNKTYPE: "L",
    tarfile.FIFOTYPE: "o",
}
pieces = st.sampled_from(["a", "狗", " ", "=\n", "x" * 49, "y" * 99, "\udcff"])
paths = st.lists(st.lists(pieces, min_size=1, max_size=2).map("".join), min_size=1, max_size=4)
entries = st.tuples(
    paths.map("/".join),
    st.sampled_from(sorted(KINDS)),
    st.sampled_from([0, 1, 511, 512, 513, 3000]),
    st.sampled_from([0, 1_700_000_000, 1_700_000_000.25, -86400, 9_000_000_000]),
    paths.map("/".join),
    st.sampled_from([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)


@pytest.fixture(params=["_native", "portable"], scope="module")
def scanner(request):
    return import_module("parallel_fs_dataset.scanner." + request.param)


def scan(scanner, data):
    return scanner.scan_tar(-1, data, 0, 0, len(data), Heartbeat().memory)


def scan_file(scanner, path):
    with open(path, "rb") as file:
        return scanner.scan_tar(file.fileno(), b"", 0, 0, os.path.getsize(path), Heartbeat().memory)


def written(members):
    data = b""
    for path, kind, size, mtime, target, format in members:
        size, target = size * (KINDS[kind] == "f"), target * (KINDS[kind] in "lL")
        mtime = mtime if format == tarfile.PAX_FORMAT else int(mtime)
        try:
            data += tar_header(path, size, format, type=kind, mtime=mtime, linkname=target)
        except ValueError:  # ustar cannot hold it
            continue
        data += b"\1" * size + bytes(-size % 512)
    return data + bytes(1024)


@given(members=st.lists(entries, max_size=8))
def test_scanner_finds_what_tarfile_finds(scanner, members):
    data = written(members)
    with tarfile.open(fileobj=io.BytesIO(data), encoding="utf-8") as opened:
        expected = opened.getmembers()

    (names, kinds, sizes, mtimes, offsets, _, _, targets), status, position, _ = scan(scanner, data)

    def texts(packed):
        return [name.decode("utf-8", "surrogateescape").rstrip("/") for name in unpack(packed)]

    assert (status, position) == (tar.END, len(data) - 1024)
    assert texts(names) == [info.name.rstrip("/") for info in expected]
    assert list(kinds.decode()) == [KINDS[info.type] for info in expected]
    assert sizes == pack_numbers(info.size for info in expected)
    assert mtimes == pack_numbers(int(info.mtime * 4) * 250_000_000 for info in expected)
    assert offsets == pack_numbers(info.offset_data for info in expected)
    assert texts(targets) == [info.linkname for info in expected if info.linkname]


@given(members=st.lists(entries, max_size=8), size=st.integers(1, 5000))
def test_scan_by_windows_equals_a_scan_of_the_whole(scanner, members, size):
    data, found = written(members), []
    status, position, wanted = tar.MORE, 0, 0

    while status == tar.MORE:
        window = data[position : max(position + size, wanted)]
        columns, status, position, wanted = scanner.scan_tar(
            -1, window, position, position, len(data), Heartbeat().memory
        )
        found.append(columns)

    assert (tuple(map(b"".join, zip(*found))), status) == scan(scanner, data)[:2]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_member_of_over_8_gib_is_passed_without_reading_it(scanner, tmp_path, format):
    size = (9 << 30) + 512
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(tar_header("huge", size, format))
        file.seek(size, os.SEEK_CUR)
        file.write(tarred({"after": b"1"}))

    (names, _, sizes, *_), status, *_ = scan_file(scanner, tmp_path / "a.tar")

    assert (names, list(numbers_in(sizes)), status) == (b"huge\0after\0", [size, 1], tar.END)


def test_only_headers_are_read_from_a_file(scanner, tmp_path):
    (tmp_path / "a.tar").write_bytes(tarred({str(n): bytes(8000) for n in range(100)}, mtime=0.5))

    def bytes_read():
        with open("/proc/thread-self/io") as counts:
            return int(counts.readline().split()[1])

    scan_file(scanner, tmp_path / "a.tar")  # which imports the twin
    before = bytes_read()
    scan_file(scanner, tmp_path / "a.tar")

    # Three blocks of headers for each member, the end marker, and the counts' own text.
    assert (bytes_read() - before) // 512 == 3 * 100 + 1


def pax(records, kind=tarfile.XHDTYPE):
    return tar_header("pax", len(records), type=kind) + records + bytes(-len(records) % 512)


MEMBER = tar_header("a")


@pytest.mark.parametrize(
    "data, status",
    [
        (b"b" + MEMBER[1:], tar.BAD_CHECKSUM),
        (with_checksum(MEMBER[:124] + b"9" + MEMBER[125:]), tar.BAD_HEADER),
        (with_checksum(MEMBER[:124] + b"\xff" * 12 + MEMBER[136:]), tar.BAD_HEADER),
        (tar_header("a", 1 << 70), tar.BAD_HEADER),
        (tar_header("a", 2000), tar.CUT_SHORT),
        (pax(b"99 path=a\n") + MEMBER, tar.BAD_HEADER),
        (pax(b"0 path=a\n") + MEMBER, tar.BAD_HEADER),
        (pax(b"11 size=-1\n") + MEMBER, tar.BAD_HEADER),
        (pax(b"9 path=b\n"), tar.BAD_HEADER),
        (pax(b"9 path=b\n", tarfile.XGLTYPE) + MEMBER, tar.UNSUPPORTED),
        (tar_header("a", type=b"M"), tar.UNSUPPORTED),
        (tar_header("a" * 5000), tar.TOO_LONG),
        (tar_header("pax", 1 << 40, type=tarfile.XHDTYPE), tar.TOO_LONG),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_fault_stops_the_scan_at_its_entry(scanner, data, status):
    columns, *ending, _ = scan(scanner, MEMBER + data + bytes(1024))

    assert (columns[0], ending) == (b"a\0", [status, 512])


def test_headers_of_other_programs_are_read_as_gnu_tar_reads_them(scanner):
    accented = tar_header("é")
    signed = accented[:148] + b"%06o\0 " % (int(accented[148:154], 8) - 512) + accented[156:]
    times_in_prefix = with_checksum(MEMBER[:345] + b"14000000000\0" + MEMBER[357:])
    old_directory = tar_header("old/", type=b"\0")
    comment = pax(b"15 comment=git\n", tarfile.XGLTYPE)

    columns, status, *_ = scan(
        scanner, comment + signed + times_in_prefix + old_directory + bytes(512)
    )

    assert (columns[:2], status) == (("é\0a\0old/\0".encode(), b"ffd"), tar.END)


def test_damaged_tars_give_the_same_result_in_c_and_in_python(tmp_path):
    chance, seeds = random.Random(0), fuzzing.seeds()

    statuses = {
        fuzzing.check(fuzzing.mutated(chance.choice(seeds), chance), tmp_path) for _ in range(700)
    }

    assert statuses == set(range(tar.END, tar.UNSUPPORTED + 1))


@given(values=st.lists(st.binary(min_size=4, max_size=4), min_size=1), data=st.data())
def test_gather_takes_values_by_row(scanner, values, data):
    rows = data.draw(st.lists(st.sampled_from(range(len(values)))))

    gathered = scanner.gather(b"".join(values), 4, pack_numbers(rows))

    assert gathered == b"".join(values[row] for row in rows)
