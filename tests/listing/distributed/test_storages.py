"""Ranks share a listing on every back end, and for every dataset."""

import contextlib
from unittest import mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for
from parallel_fs_dataset.listing.archives import ArchiveLister
from tests.support import archives
from tests.support.daos import PYDAOS_READS
from tests.tools import ranks

from .orders import CLASSES, ScanLog, Watched, rank, together

torch = pytest.importorskip("torch")

# One for each back end, and for each kind of connection that a rank must make for itself.
STORAGES = [
    "on_memory",
    "on_zip",
    pytest.param("on_s3", marks=pytest.mark.needs("s3fs")),
    "on_libdfs",
    *["on_pydaos"] * PYDAOS_READS,
]


@pytest.fixture(autouse=True)
def _imported_once_for_all_forks():
    with contextlib.suppress(ImportError):
        import s3fs  # noqa: F401


def contents(root, options):
    index = together(root, storage_options=options, concurrency=1)
    return index.relpaths(), index.read(rank())


@pytest.mark.parametrize("storage", STORAGES)
def test_ranks_list_and_read_any_storage(request, storage):
    names = CLASSES[:12]
    place = request.getfixturevalue(storage)({name: name.encode() for name in names})

    with ranks.forked(2) as job:
        answers = job.call(contents, place.url(), place.options)

    assert answers == [(names, names[0].encode()), (names, names[1].encode())]


def scans_made(root, options, log, **listing_options):
    storage = storage_for(root, options)
    scan = storage.scan

    def logged(directory, part, request):
        log.add(b"range")
        return scan(directory, part, request)

    with mock.patch.object(storage, "scan", wraps=logged) as spy:
        index = together(storage, walkers=0, concurrency=2, **listing_options)
    return index.relpaths(), spy.call_count


@pytest.mark.needs("s3fs")
def test_one_giant_s3_prefix_spreads_over_the_ranks(slow_s3, tmp_path):
    keys = [f"{number:05d}.jpg" for number in range(400)]
    bucket = slow_s3(keys, page_size=10, latency_ms=20)

    with ranks.forked(3) as job:
        first, again = (
            job.call(scans_made, bucket.url, bucket.options, log, cache=tmp_path / "cache")
            for log in (ScanLog(tmp_path / name, awaited=range(3)) for name in ("first", "again"))
        )

    assert [(relpaths, scans > 0) for relpaths, scans in first + again] == [(keys, True)] * 6


def samples_of_each_dataset(storage):
    options = {"distributed": True, "walkers": 1}
    mapped = pfs.Dataset(storage, target="folder", **options)
    iterable = pfs.IterableDataset(storage, shuffle=True, **options)
    folder = pfs.DatasetFolder(storage.root, str, extensions=(".jpg",), **options)
    loader = torch.utils.data.DataLoader(iterable, batch_size=None, num_workers=1)
    return mapped[79], folder[39], list(loader)


def test_datasets_list_once_between_the_ranks(gloo_job, tree):
    storage = Watched(tree(CLASSES))

    mapped, folder, shares = zip(*gloo_job.call(samples_of_each_dataset, storage))

    assert set(mapped) == {(b"class39/b.txt", 39)}
    assert set(folder) == {(storage.root + "/class39/a.jpg", 39)}
    assert sorted(sample.decode() for share in shares for sample in share) == CLASSES
    assert len(storage.log.reads()) == 2 * 41


def shared_listing_of_archives(root, log):
    """Each rank holds its archives until the others have one too."""
    list_one = ArchiveLister.list

    def logged(self, directory, task):
        log.add(directory)
        return list_one(self, directory, task)

    with mock.patch.object(ArchiveLister, "list", logged):
        index = together(root, archives=True, walkers=0, concurrency=1, cache=root + ".cache")
    return archives.contents(index)


def test_ranks_index_each_archive_once_between_them(job, tree, tmp_path):
    root = tree({f"{n:02d}.tar": archives.tarred({"1": b"%d" % n}) for n in range(12)})
    logs = [ScanLog(tmp_path / name, awaited=range(4)) for name in ("first", "refresh")]

    first, again = (job.call(shared_listing_of_archives, root, log) for log in logs)

    assert first + again == [{f"{n:02d}.tar/1": b"%d" % n for n in range(12)}] * 8
    assert (len(logs[0].reads()), {who for who, _ in logs[0].reads()}) == (12, {0, 1, 2, 3})
