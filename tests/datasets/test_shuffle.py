"""The shuffle is a permutation, is uniform at every size, and never changes."""

import collections
import hashlib
import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")

import numpy as np

from parallel_fs_dataset.datasets.permutation import shuffled

from .streams import order_of, stream


def orders(size, count, varying="epoch"):
    """Straight from the function, as a dataset would take too long for thousands of orders."""
    places, fixed = np.arange(size, dtype=np.int64), {"seed": 0, "epoch": 0}
    return np.array([shuffled(places, size, **{**fixed, varying: n}) for n in range(count)])


def assert_uniform(values, cells):
    """Pearson's statistic is within five standard deviations, by Wilson and Hilferty's rule."""
    counts = list(collections.Counter(values).values())
    counts += [0] * (cells - len(counts))
    expected, freedom = sum(counts) / cells, cells - 1
    statistic = sum((count - expected) ** 2 for count in counts) / expected
    variance = 2 / (9 * freedom)
    assert len(counts) == cells
    assert ((statistic / freedom) ** (1 / 3) - 1 + variance) / math.sqrt(variance) < 5


@given(st.integers(1, 300), st.integers(-(2**70), 2**70), st.integers(0, 2**40))
def test_each_file_comes_once(files, seed, epoch):
    assert sorted(order_of(files, epoch, seed)) == list(range(files))


def test_order_is_whole_across_the_chunks_it_is_computed_in():
    assert sorted(order_of(9000)) == list(range(9000))


@pytest.mark.parametrize("size, varying", [(2, "epoch"), (3, "seed"), (4, "epoch"), (5, "seed")])
@pytest.mark.once
def test_every_order_of_a_few_files_is_equally_likely(size, varying):
    possible = math.factorial(size)

    assert_uniform(map(tuple, orders(size, max(8 * possible, 400), varying)), possible)


@pytest.mark.parametrize("size", [7, 16, 33])
def test_positions_and_neighbours_are_uniform(size):
    many = orders(size, 500).tolist()

    assert_uniform((pair for order in many for pair in enumerate(order)), size * size)
    assert_uniform((pair for order in many for pair in zip(order, order[1:])), size * (size - 1))


@pytest.mark.parametrize("size", [1_000_003, 2**20, 2**40 + 1])
def test_one_large_order_has_no_pattern(size):
    order = shuffled(np.arange(20_000, dtype=np.int64), size, 0, 0)
    parts, gaps = (order * 16 // size).tolist(), (np.diff(order) % size).tolist()

    assert_uniform(zip(parts[::2], parts[1::2]), 16 * 16)
    assert_uniform((order % 64).tolist(), 64)
    assert_uniform((gap * 64 // size for gap in gaps), 64)
    assert max(collections.Counter(gaps).values()) < 5


def test_no_two_seeds_and_epochs_share_an_order():
    pairs = list(itertools.product([0, 1, 11, -1], [0, 1, 11]))

    assert len({tuple(order_of(30, epoch, seed)) for seed, epoch in pairs}) == len(pairs)


def test_without_shuffle_every_epoch_is_in_index_order():
    dataset = stream(9, seed=4)
    dataset.set_epoch(3)

    assert list(dataset) == list(range(9))


def test_order_never_changes():
    huge = shuffled(np.array([0, 1, 2**40], dtype=np.int64), 2**40 + 1, 0, 0)
    digest = hashlib.sha256(repr(order_of(5000, epoch=2, seed=1)).encode()).hexdigest()

    assert order_of(10) == [8, 0, 2, 6, 1, 3, 4, 9, 7, 5]
    assert order_of(10, epoch=1) == [3, 0, 2, 5, 8, 1, 6, 7, 9, 4]
    assert order_of(10, epoch=7, seed=-3) == [5, 6, 8, 7, 2, 0, 1, 4, 9, 3]
    assert huge.tolist() == [474181888214, 869050215259, 430256419056]
    assert digest == "aef075a7a895f382bdcfe3517e41c583bbb51476c623058f593ce6290a9362e5"
