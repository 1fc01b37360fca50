"""A DataLoader's batch is what ``[i]`` gives, however a user's class is built around ours."""

import ast
import operator
import random

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("PIL")

from torch.utils.data import ConcatDataset, DataLoader, Subset  # noqa: E402

import parallel_fs_dataset as pfs  # noqa: E402
from parallel_fs_dataset.daos import Dataset as DaosDataset  # noqa: E402
from tests.reading.storages import CONTENTS, NAMES, watched  # noqa: E402
from tests.support.images import number_of, numbered  # noqa: E402

from .streams import flat, loader_of  # noqa: E402

pytestmark = pytest.mark.usefixtures("no_walkers")

PATHS = [f"cat/{number}.png" for number in range(6)]


class Marking:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, key):
        return "marked", self.inner[key]


class ByGetattr(Marking):
    def __getattr__(self, name):
        return getattr(self.inner, name)


class ByHelper(Marking):
    __getattr__ = lambda self, name: operator.attrgetter(name)(self.inner)  # noqa: E731


class ByGetattribute(Marking):
    def __getattribute__(self, name):
        inner = object.__getattribute__(self, "inner")
        return inner if name == "inner" else getattr(inner, name)


class ByClosure(Marking):
    def __getattr__(self, name):
        method = getattr(self.inner, name)
        return lambda *arguments: method(*arguments)


class ByProperty(Marking):
    __getitems__ = property(lambda self: self.inner.__getitems__)


class ByCopying(Marking):
    def __init__(self, inner):
        self.inner = inner
        vars(self).update({name: getattr(inner, name) for name in dir(inner) if "items" in name})


class Reversing(ByGetattr):
    def __getitem__(self, key):
        return self.inner[len(self) - 1 - key]


class ThroughBatches(ByGetattr):
    def __getitem__(self, key):
        batch = getattr(self.inner, "__getitems__", lambda keys: [self.inner[keys[0]]])
        return "marked", batch([key])


class MarkingSubset(Subset):
    def __init__(self, dataset):
        self.dataset, self.indices = dataset, [3, 1, 2]

    def __getitem__(self, key):
        return "marked", super().__getitem__(key)


def with_mixin(dataset):
    class Mixin:
        def __getitem__(self, key):
            return "marked", super().__getitem__(key)

    mixed = object.__new__(type("Mixed", (Mixin, type(dataset)), {}))
    vars(mixed).update(vars(dataset))
    return mixed


WRAPPERS = {
    **{kind.__name__: kind for kind in (ByGetattr, ByHelper, ByGetattribute, ByClosure)},
    **{kind.__name__: kind for kind in (ByProperty, ByCopying, Reversing, ThroughBatches)},
    "subset subclass": MarkingSubset,
    "mixin": with_mixin,
    "twice": lambda dataset: ByGetattr(ByHelper(dataset)),
    "inside a subset": lambda dataset: Subset(ByGetattr(dataset), [4, 0, 2]),
    "around a subset": lambda dataset: ByGetattr(Subset(dataset, [4, 0, 2])),
    "between subsets": lambda dataset: Subset(Reversing(Subset(dataset, [4, 0, 2])), [2, 0]),
    "in a concatenation": lambda dataset: ConcatDataset([ByGetattr(dataset)] * 2),
    "in a stack": lambda dataset: getattr(torch.utils.data, "StackDataset", Marking)(
        ByGetattr(dataset)
    ),
}


@pytest.fixture(params=["Dataset", "ImageFolder", "daos"])
def dataset(request, tree):
    if request.param == "daos":
        folder = request.getfixturevalue("daos").folder(PATHS)
        pool, container, path = folder.url()[len("daos://") :].split("/", 2)
        options = {"storage_options": {"driver": "libdfs"}, "walkers": 0}
        return DaosDataset(pool, container, "/" + path, **options)
    root = tree(numbered(PATHS))
    return pfs.Dataset(root) if request.param == "Dataset" else pfs.ImageFolder(root, number_of)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=list(WRAPPERS))
def test_batches_hold_what_the_users_getitem_gives(dataset, wrap):
    outer = wrap(dataset)

    assert flat(loader_of(outer, batch_size=4)) == [outer[key] for key in range(len(outer))]


def test_getitem_that_is_replaced_on_our_own_class_is_called(dataset, monkeypatch):
    expected, own = [("marked", dataset[key]) for key in range(6)], type(dataset).__getitem__
    monkeypatch.setattr(type(dataset), "__getitem__", lambda *given: ("marked", own(*given)))

    assert flat(loader_of(dataset, batch_size=4)) == expected


def test_batch_that_a_user_asks_for_on_purpose_is_the_inner_one(dataset):
    class Batched(Marking):
        def mark(self, keys):
            return [("marked", item) for item in self.inner.__getitems__(keys)]

        __getitems__ = mark

    items = [dataset[key] for key in range(6)]
    by_collating = DataLoader(range(6), 4, collate_fn=dataset.__getitems__)

    assert flat(by_collating) == items
    assert flat(loader_of(Batched(dataset), batch_size=4)) == [("marked", item) for item in items]


def test_files_are_still_read_concurrently_and_once_through_a_wrapper(tree):
    index, storage = watched(tree(NAMES[:20]), at_once=4, stat=True)

    batches = loader_of(ByGetattr(pfs.Dataset(index)), batch_size=20)

    assert flat(batches) == [("marked", contents) for contents in CONTENTS[:20]]
    assert (storage.overlap.most >= 4, len(storage.sizes)) == (True, 20)


@pytest.mark.needs("docutils")
def test_recipes_in_the_docs_read_a_concatenation_concurrently_on_any_torch(tree):
    from tests.test_docs import PROJECT, examples

    source = "\n\n".join(examples(PROJECT / "docs/guides/reading.rst"))
    kinds = ast.Import, ast.ImportFrom, ast.ClassDef
    module, page = ast.parse(source), {}
    module.body = [node for node in module.body if isinstance(node, kinds)]
    exec(compile(module, "reading.rst", "exec"), page)
    parts = [watched(tree(names), at_once=4, stat=True) for names in (NAMES[:20], NAMES[20:40])]
    both = page["BatchedConcat"]([pfs.Dataset(index) for index, _ in parts])
    keys = random.Random(0).sample(range(40), 40)

    batches = DataLoader(page["Batches"](both), batch_size=None, sampler=[keys])

    assert flat(batches) == [CONTENTS[key] for key in keys]
    assert [storage.overlap.most >= 4 for _, storage in parts] == [True, True]
