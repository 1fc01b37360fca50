"""An archive that would blow up is refused, within caps on memory and CPU time."""

import bz2
import gzip
import json
import sys
import tarfile

import pytest

from tests.support import programs
from tests.support.archives import HardLink, listed, raw_zip, tar_header, tarred, zip_entry, zipped
from tests.support.trees import Link

UNDER_CAPS = """
import json, os, resource, sys
import fsspec.compression, parallel_fs_dataset as pfs

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (512 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
said = {}
for name in os.listdir(sys.argv[1]):
    path = os.path.join(sys.argv[1], name)
    try:
        index = pfs.list_files(path, archives=True, walkers=0, concurrency=1)
        said[name] = "read %d bytes" % len(index.read(0))
    except OSError as error:
        said[name] = error.strerror
print(json.dumps(said))
"""


def nested(depth):
    return tarred({"in.tar": nested(depth - 1)} if depth else {"1": b""})


def copies_of_copies():
    data = tarred({"1": b""})
    for _ in range(3):
        data = tarred({"0.tar": data, **{f"{n}.tar": HardLink("0.tar") for n in range(1, 300)}})
    return data


def doubling_links():
    links = {f"{n}/{side}": Link(f"../{n + 1}") for n in range(38) for side in "ab"}
    return tarred({**links, "38/1": b""})


def sparse_terabyte():
    records = {"GNU.sparse.size": str(1 << 40), "GNU.sparse.map": "0,0"}
    return tar_header("1", format=tarfile.PAX_FORMAT, pax_headers=records) + bytes(1024)


def bombs():
    """Each has what its refusal must say."""
    zeros = gzip.compress(bytes(1 << 20))
    overlapping = [zip_entry(b"%d" % n, b"x" * 99, offset=0) for n in range(9)]
    deflated = zeros[10:-8]
    return {
        "huge-member.tgz": (gzip.compress(tar_header("1", 1 << 40)) + zeros, "would unpack"),
        "endless-zeros.tgz": (gzip.compress(tarred({"1": b""})) + zeros * 400, "would unpack"),
        "huge-header.tbz": (bz2.compress(tar_header("x", 1 << 40, type=b"x")), "extended headers"),
        "sparse.tar": (sparse_terabyte(), "would unpack"),
        "huge-member.zip": (raw_zip(zip_entry(b"1", b"x", method=8, size=1 << 31)), "would unpack"),
        "lying-size.zip": (raw_zip(zip_entry(b"1", deflated, method=8, size=9)), "damaged"),
        "overlapping.zip": (raw_zip(*overlapping), "overlap"),
        "nested.tar": (nested(4), "nested deeper than the limit of 3"),
        "copies.tar": (copies_of_copies(), "repeat inner archives"),
        "links.tar": (doubling_links(), "listing past the limit"),
        "deep.zip": (zipped({f"{n}/" + "d/" * 2000 + "1": b"" for n in range(50)}), "listing past"),
    }


@pytest.mark.once
def test_bombs_are_refused_within_caps_on_memory_and_time(tree):
    cases = bombs()
    root = tree({name: data for name, (data, _) in cases.items()})

    done = programs.run([sys.executable, "-c", UNDER_CAPS, root])

    assert done.returncode == 0, done.stderr.decode()
    said = json.loads(done.stdout)
    assert {name: said[name] for name, (_, words) in cases.items() if words not in said[name]} == {}


def test_archives_within_the_limits_are_listed(archive):
    links = {f"fold{n}": Link("all") for n in range(20)}
    folds = tarred({**{f"all/{n}": b"" for n in range(500)}, **links})

    assert listed(archive(nested(3))).relpaths() == ["in.tar/in.tar/in.tar/1"]
    assert len(listed(archive(folds))) == 21 * 500
