"""Fuzz the C tar scanner against its twin: python -m tests.fuzz.tar [INPUTS]

Run it with a scanner built as in .ci/sanitized, so that any overrun or overflow ends the process.
"""

import collections
import os
import random
import sys
import tarfile
import tempfile

from parallel_fs_dataset.scanner import portable_tar
from parallel_fs_dataset.system.heartbeat import Heartbeat
from tests.support.archives import HardLink, tar_header, tarred, with_checksum
from tests.support.trees import Link

FIELDS = [0, 99, 124, 130, 135, 136, 147, 156, 157, 257, 262, 345, 482, 483, 499, 504]
WORDS = [
    *(bytes([flag]) for flag in b"012345DKLMSVXgx/ =\n\0\x80\xff-.9"),
    *(b"\x80" + fill * 11 for fill in (b"\0", b"\xff")),
    *(b"\xff" * 12, b"7" * 12, b"9" * 19, b"\x80\0\0\0\x0f" + b"\xff" * 7, b"00000000777\0"),
    *(b"12 size=512\n", b"27 size=999999999999999999\n", b"8 path=\n", b"14 mtime=-1.5\n"),
    *(b"21 GNU.sparse.size=9\n", b"21 GNU.sparse.name=s\n", b"14 linkpath=t\n"),
]


def seeds():
    members = {"a/1": b"one", "d/": b"", "n" * 120: b"", "l": Link("t" * 120), "h": HardLink("a/1")}
    sparse = tar_header("s", type=tarfile.GNUTYPE_SPARSE)
    sparse = with_checksum(sparse[:482] + b"\1" + b"00000001000\0" + sparse[495:]) + bytes(512)
    return [
        tarred(members, tarfile.GNU_FORMAT)[:7168],
        tarred(members, mtime=1.5)[:9216],
        tarred({"p" * 120 + "/a": b"1"}, tarfile.USTAR_FORMAT)[:2048],
        sparse + bytes(1024),
        tar_header("x", 1 << 30, type=tarfile.XHDTYPE),
        tarfile.TarInfo.create_pax_global_header({"path": "a"}) + bytes(1024),
    ]


def mutated(data, chance):
    """Change some fields. Most headers then get a right checksum, so that the rest is reached."""
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        block = 512 * chance.randrange(len(data) // 512)
        is_header = data[block + 257 : block + 262] == b"ustar"
        word = chance.choice([chance.choice(WORDS), bytes([chance.randrange(256)])])
        at = chance.choice(
            [chance.choice(FIELDS) * is_header, chance.randrange(512 if is_header else 40)]
        )
        data[block + at : block + at + len(word)] = word
        if is_header and chance.random() < 0.95:
            data[block : block + 512] = with_checksum(bytes(data[block : block + 512]))
    return bytes(data[: chance.choice([len(data)] * 5 + [chance.randrange(len(data))])])


def check(data, folder):
    """Return the status, which must be the same in C and Python, from memory and from a file."""
    from parallel_fs_dataset.scanner import _native

    path, memory = os.path.join(folder, "input.tar"), Heartbeat().memory
    with open(path, "wb+", buffering=0) as file:
        file.write(data)
        results = [
            scanner.scan_tar(descriptor, window, 0, 0, len(data), memory)[:3]
            for scanner in (_native, portable_tar)
            for descriptor, window in [(-1, data), (file.fileno(), b"")]
        ]
    assert results == results[:1] * 4, data
    unbounded = -1, data, 0, 0, portable_tar.LARGEST_SIZE, memory
    assert _native.scan_tar(*unbounded) == portable_tar.scan_tar(*unbounded), data
    return results[0][1]


if __name__ == "__main__":
    chance, valid = random.Random(1), seeds()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = range(int(sys.argv[1]) if sys.argv[1:] else 100_000)
        found = (check(mutated(chance.choice(valid), chance), scratch) for _ in inputs)
        print("inputs by status:", sorted(collections.Counter(found).items()))
