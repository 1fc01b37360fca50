"""Positions and offsets past 2^32. benchmarks/scale.py fills the memory that is a hole here."""

import os

import numpy as np
import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap, wrap
from parallel_fs_dataset.index import IndexView
from parallel_fs_dataset.index.table import MARK_EVERY, Table
from parallel_fs_dataset.packed import numbers_in, pack_numbers
from parallel_fs_dataset.system.shared_memory import SharedBytes, nameless_file, write_at
from tests.tools.synthetic import Synthetic

HOLE = 1 << 32  # files in the root, with names of no length, that nothing here reads
TREE = Synthetic(3, 100)
PATHS = [TREE.relpath(position) for position in range(len(TREE))]


@pytest.fixture(scope="module")
def index():
    sections = dict(unwrap(pfs.list_files(TREE, walkers=0)).table.sections)
    sections["name_marks"] = pack_numbers(HOLE + at for at in numbers_in(sections["name_marks"]))
    starts = numbers_in(sections["starts"])
    sections["starts"] = pack_numbers([0, *(HOLE + row for row in starts[1:])])
    holes = {"names": HOLE, "name_marks": 8 * HOLE // MARK_EVERY}
    descriptor, layout = nameless_file(), {}
    for name, data in sections.items():
        start, hole = -(-os.fstat(descriptor).st_size // 8) * 8, holes.get(name, 0)
        write_at(descriptor, data, start + hole)
        layout[name] = start, hole + len(data)
    return wrap(IndexView(TREE, Table(SharedBytes(descriptor), layout)))


def test_files_are_named_read_and_found(index):
    assert len(index) == HOLE + 300
    assert index[-1] == index[HOLE + 299] == f"{TREE.root}/{PATHS[-1]}"
    assert index.read(HOLE + 17) == PATHS[17].encode()
    assert index.find(PATHS[::99]).tolist() == list(range(HOLE, HOLE + 300, 99))


def test_sub_indexes_hold_the_right_files(index):
    assert index[HOLE:].relpaths() == PATHS
    assert index[:HOLE:-7].relpaths() == PATHS[:0:-7]
    assert index[[HOLE + 250, -300]].relpaths() == [PATHS[250], PATHS[0]]
    assert index[HOLE:][np.arange(300) % 2 == 1].relpaths() == PATHS[1::2]
