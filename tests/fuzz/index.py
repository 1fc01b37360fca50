"""Fuzz the index loader: any bytes give an IndexFormatError or an index that works.

    python -m tests.fuzz.index -max_total_time=600      with atheris, which takes libFuzzer's flags
    python -m tests.fuzz.index --seeded 1000            so many seeded mutations, with no atheris

Both run under caps on memory and time. No file that an index names is opened.
"""

import contextlib
import os
import pickle
import random
import re
import resource
import signal
import sys
import tempfile

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.backends.lister import ScanRequest
from parallel_fs_dataset.index.build.reusing import blocks_of, split_hints_of
from parallel_fs_dataset.listing.options import Selection
from parallel_fs_dataset.listing.refresh import Refresher
from parallel_fs_dataset.packed import NameRules
from parallel_fs_dataset.system.heartbeat import Heartbeat
from parallel_fs_dataset.system.per_process import PerProcess
from tests.support.archives import listed, tarred, zipped
from tests.support.saved import assert_same, resealed, varied_index
from tests.support.trees import Link, write_tree

from .running import fuzz

MEMORY_MB = 256  # beyond what the imports take
SECONDS_AN_INPUT = 10


class Target:
    def __init__(self, folder):
        self._path = os.path.join(folder, "input")
        files = {f"{number % 3}/{number}/file": b"" for number in range(20)}
        self._root = write_tree(os.path.join(folder, "tree"), {**files, "link": Link("1/1/file")})
        packed = {"a.tar": tarred({"d/1": b"1"}), "b.zip": zipped({"2": b"2"}), "loose": b""}
        shards = write_tree(os.path.join(folder, "shards"), packed)
        self.seeds = []
        for make in [
            varied_index().save,
            varied_index()[30:2:-1].save,
            varied_index()[[9, 3, 9]].save,
            varied_index()[:0].save,
            lambda path: pfs.list_files(self._root, cache=path, walkers=0),
            lambda path: listed(shards).save(path),
        ]:
            make(self._path)
            with open(self._path, "rb") as file:
                self.seeds.append(file.read())
            os.unlink(self._path)

    def __call__(self, data):
        """Return how many forms of the input loaded. A checksum would stop nearly every change."""
        return self._try(data) + self._try(resealed(data))

    def _try(self, data):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)  # ext4 flushes a file that is rewritten
        with open(self._path, "wb") as file:
            file.write(data)
        try:
            index = pfs.FileIndex.load(self._path, root=self._root)
        except pfs.IndexFormatError as error:
            assert self._path in str(error) and "\n" not in str(error)
            return False
        self._use(index)
        if "stamps" in unwrap(index).table.sections:
            self._refresh_from(index)
        return True

    def _use(self, index):
        paths = index.relpaths()
        assert paths == [index.relpath(at) for at in range(len(index))]
        assert index[::-3].relpaths() == paths[::-3]
        assert sum(map(len, index.split([0.5, 0.5]))) == len(paths)
        assert len(index.find(["top", *paths[:3]])) == 1 + len(paths[:3])
        for column in [index.sizes, index.mtimes, *index.columns.values()]:
            assert column is None or len(column.tolist()) == len(paths)
        assert_same(pickle.loads(pickle.dumps(index)), index)

    def _refresh_from(self, index):
        """Look each real directory up, in C and in Python, and follow nothing that is found."""
        table, heartbeat = unwrap(index).table, Heartbeat()
        refresher = Refresher(
            unwrap(index).storage.lister, Selection(), table, heartbeat, PerProcess()
        )
        rules = NameRules(False, b"", False, 0)
        request = ScanRequest(heartbeat, rules, False, True, False, 1)
        for directory in [b"", b"2/", b"0/", b"2/8/", b"1/10/"]:
            refresher.check(directory)
            unwrap(index).storage.lister.fast_walk(
                directory + b"\0", 0, request, refresher.sections()
            )
        blocks = blocks_of(table, [(0, len(table.directories))])
        assert sum(block.file_count for block in blocks) == len(table)
        split_hints_of(table)


def mutated(data, chance):
    data = bytearray(data)
    edge = chance.choice([-1, 0, 1, 7, 8, 16, 17, 255, 1 << 31, 1 << 40, (1 << 63) - 1, -1 << 63])
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, kind = chance.randrange(len(data) + 1), chance.randrange(6)
        values = list(re.finditer(rb'-?\d+|null|"[^"]*"(?!:)', bytes(data).partition(b"}}")[0]))
        if kind == 0:
            data[at : at + 1] = bytes([chance.choice([0, 47, chance.randrange(256)])])
        elif kind == 1:
            data[at - at % 8 : at - at % 8 + 8] = edge.to_bytes(8, "little", signed=True)
        elif kind == 2:
            del data[at : at + chance.choice([1, 8, len(data)])]
        elif kind == 3:
            data[at : at + 16] = data[chance.randrange(len(data) + 1) :][:16]
        elif values:  # of the header: keep its size a multiple of 8, and say what that is
            old = chance.choice(values)
            new = chance.choice(
                [b"%d" % edge] * 6 + [b"null", b"[]", b"1e999", b'"\\ud800"', b'""']
            )
            new += b" " * ((len(old.group()) - len(new)) % 8)
            size = int.from_bytes(data[12:16], "little") + len(new) - len(old.group())
            data[old.start() : old.end()] = new
            data[12:16] = (size % (1 << 32)).to_bytes(4, "little")
    return bytes(data)


def run_seeded(target, count):
    chance = random.Random(0)
    with open("/proc/self/statm") as file:
        cap = int(file.read().split()[0]) * resource.getpagesize() + (MEMORY_MB << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    loaded = 0
    for _ in range(count):
        signal.alarm(SECONDS_AN_INPUT)
        loaded += bool(target(mutated(chance.choice(target.seeds), chance)))
    signal.alarm(0)
    print(loaded, "loaded,", count - loaded, "refused")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as workspace:
        target = Target(workspace)
        assert all(target(seed) == 2 for seed in target.seeds)  # and now all is imported
        if sys.argv[1:2] == ["--seeded"]:
            run_seeded(target, int(sys.argv[2]))
        else:
            fuzz(lambda data, _: target(data), target.seeds, mutated=mutated)
