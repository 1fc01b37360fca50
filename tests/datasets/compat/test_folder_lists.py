"""``samples`` and ``targets`` do what lists do, and hold no object for each file."""

import collections
import copy
import gc
import operator
import pickle
import random
import tracemalloc

import numpy as np
import pytest

import parallel_fs_dataset as pfs
from tests.support.trees import write_tree

torch = pytest.importorskip("torch")

PATHS = ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "dog/old/1.jpg", "eel/1.jpg"]
TARGETS = [0, 0, 2, 2, 3]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = write_tree(tmp_path_factory.mktemp("lists"), [*PATHS, "cow/"])
    return pfs.DatasetFolder(root, str, ".jpg", allow_empty=True)


@pytest.fixture
def dataset(original):
    return copy.deepcopy(original)


def lists(dataset):
    samples = [(f"{dataset.root}/{path}", target) for path, target in zip(PATHS, TARGETS)]
    return [(dataset.samples, samples), (dataset.targets, list(TARGETS))]


USES = {
    "len": len,
    "repr": repr,
    "from the end": lambda items: items[-2],
    "numpy position": lambda items: items[np.int32(2)],
    "tensor position": lambda items: items[torch.tensor(2)],
    "slice": lambda items: items[3:0:-2],
    "reversed": lambda items: list(reversed(items)),
    "search": lambda items: (items[2] in items, items.index(items[2]), items.count(items[2])),
    "sum": lambda items: (items + items, items[:1] + items, items + items[:1]),
    "product": lambda items: (items * 2, 2 * items),
    "equality": lambda items: (items == items[:], items[:] == items, items != items[1:]),
    "not a tuple": lambda items: items == tuple(items),
    "array": lambda items: (np.array(items).tolist(), np.array(items).dtype),
    "counter": collections.Counter,
    "sample": lambda items: random.Random(0).sample(items, 3),
    "copy": lambda items: (items.copy(), copy.copy(items)),
    "pickle": lambda items: list(pickle.loads(pickle.dumps(items))),
}

EDITS = {
    "assign": lambda items: operator.setitem(items, -1, items[0]),
    "assign a slice": lambda items: operator.setitem(items, slice(1, 4), items[:1]),
    "delete": lambda items: operator.delitem(items, slice(None, None, 2)),
    "append": lambda items: items.append(items[0]),
    "extend": lambda items: operator.iadd(items, items),
    "repeat": lambda items: operator.imul(items, 2),
    "pop": lambda items: items.pop(1),
    "remove": lambda items: items.remove(items[2]),
    "sort": lambda items: items.sort(key=str, reverse=True),
    "reverse": lambda items: items.reverse(),
    "shuffle": lambda items: random.Random(0).shuffle(items),
    "clear": lambda items: items.clear(),
}


@pytest.mark.parametrize("use", USES)
def test_use_gives_what_a_list_would(dataset, use):
    for ours, plain in lists(dataset):
        result, expected = USES[use](ours), USES[use](plain)
        assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize("edit", EDITS)
def test_edit_leaves_what_a_list_would(dataset, edit):
    for ours, plain in lists(dataset):
        EDITS[edit](ours)
        EDITS[edit](plain)
        assert list(ours) == plain


def test_targets_become_tensors_and_counts(dataset):
    makers = [torch.tensor, torch.as_tensor, torch.LongTensor]

    assert [make(dataset.targets).tolist() for make in makers] == [TARGETS] * 3
    assert torch.tensor(dataset.targets).dtype == torch.int64
    assert np.bincount(dataset.targets).tolist() == [2, 0, 2, 1]
    assert np.arange(4)[dataset.targets].tolist() == TARGETS


def test_items_follow_samples_and_not_targets(dataset):
    dataset.targets[0] = 9
    first = dataset[0]
    dataset.samples[1] = ("other", 7)
    second = dataset[1]
    dataset.samples = [("only", 8)]

    assert (first[1], second, list(dataset)) == (0, ("other", 7), [("only", 8)])
    assert dataset.targets == [9, *TARGETS[1:]]


@pytest.mark.parametrize("key, kind", [(5, IndexError), (-6, IndexError), ("0", TypeError)])
def test_bad_position_raises(dataset, key, kind):
    with pytest.raises(kind):
        dataset[key]


def objects_kept_after_reading(tree, files):
    root = tree({f"{number % 3}/{number:04d}.jpg": b"" for number in range(files)})
    pfs.ImageFolder(root, loader=str)  # for its imports
    tracemalloc.start()
    try:
        dataset = pfs.ImageFolder(root, loader=str)
        assert dataset.samples == dataset.imgs[:]
        assert np.array(dataset.targets).sum() == sum(target for _, target in dataset) == files
        gc.collect()  # also drops the freed tuples that Python keeps for reuse
        return len(tracemalloc.take_snapshot().traces)
    finally:
        tracemalloc.stop()


def test_reading_keeps_no_object_for_each_file(tree):
    few, many = (objects_kept_after_reading(tree, files) for files in (300, 1800))

    assert (many - few) / 1500 < 0.5
