"""No request that isn't needed, counted by the file server."""

import time

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.system import cpus
from tests.support.overlap import Overlap
from tests.support.storages import LocalStorage

PATHS = [f"{folder}/{number}.jpg" for folder in "abcd" for number in range(50)]


def attribute_requests(mount):
    counts = mount.requests()
    return counts["lookup"] + counts["getattr"]


def test_names_cost_no_request_per_file(tree, slow_mount):
    mount = slow_mount(tree(PATHS))

    assert len(pfs.list_files(mount.path)) == 200
    assert attribute_requests(mount) < 20


def test_stat_asks_only_about_wanted_files(tree, slow_mount):
    mount = slow_mount(tree([*PATHS, "a/only.png"]))

    assert list(pfs.list_files(mount.path, extensions="png", stat=True).sizes) == [10]
    assert attribute_requests(mount) < 20


def test_each_directory_is_read_once_for_five_patterns(tree, slow_mount):
    mount = slow_mount(tree(PATHS))

    index = pfs.list_files(mount.path, include=[f"{number}.jpg" for number in range(5)])

    assert (len(index), mount.requests()["opendir"]) == (20, 5)


@pytest.mark.parametrize(
    "options, opened",
    [({"exclude": "[ab]"}, 3), ({"include": "a/*.jpg"}, 2), ({"max_depth": 1}, 1)],
)
def test_directory_that_cannot_match_is_not_opened(tree, slow_mount, options, opened):
    mount = slow_mount(tree(PATHS))

    index = pfs.list_files(mount.path, **options)

    assert mount.requests()["opendir"] == index.stats.directories_read == opened


def test_trusted_extensions_spare_asking_for_types(tree, slow_mount):
    mount = slow_mount(tree([*PATHS, "folder.jpg/1.jpg"]), hide_types=True)

    trusting = pfs.list_files(mount.path, extensions="jpg", trust_extensions=True)
    spent = attribute_requests(mount)
    asking = pfs.list_files(mount.path, extensions="jpg")

    assert spent < 20 < 200 < attribute_requests(mount)
    assert (trusting.relpath(0), asking.relpath(-1)) == ("folder.jpg", "folder.jpg/1.jpg")
    with pytest.raises(IsADirectoryError):
        trusting.read(0)


def test_known_directory_is_walked_whatever_its_name(tree):
    index = pfs.list_files(tree(["a.jpg/1.jpg"]), extensions="jpg", trust_extensions=True)

    assert index.relpaths() == ["a.jpg/1.jpg"]


class Distant(LocalStorage):
    """Waits in each call, and records the most calls at once. For ``walkers=0``."""

    def __init__(self, root, at_once):
        super().__init__(root)
        self.overlap = Overlap(at_once)

    def wait(self, seconds):
        with self.overlap.call():
            time.sleep(seconds)

    def fast_walk(self, pending, seconds, request, previous):
        self.wait(0.03)

    def scan(self, directory, part, request):
        self.wait(0.03)
        return super().scan(directory, part, request)

    def stat_entries(self, run, request):
        self.wait(0.003 * len(run.kinds))
        return super().stat_entries(run, request)


@pytest.mark.parametrize("concurrency", [1, 5])
def test_slow_storage_gets_threads_up_to_the_cap(tree, concurrency):
    root = Distant(tree([f"{number}/1" for number in range(20)]), at_once=concurrency)

    index = pfs.list_files(root, walkers=0, concurrency=concurrency)

    assert len(index) == 20
    assert root.overlap.most == concurrency


def test_stats_in_one_large_directory_overlap(tree):
    names = [str(number) for number in range(600)]
    root = Distant(tree(names), at_once=4)

    index = pfs.list_files(root, walkers=0, stat=True)

    assert root.overlap.most > 3
    assert list(zip(index.relpaths(), index.sizes)) == [(name, len(name)) for name in sorted(names)]


@pytest.mark.parametrize(
    "files, ranks, expected",
    [
        ({}, "", 32),
        ({}, "8", 4),
        ({"/sys/fs/cgroup/job/cpu.max": "600000 100000"}, "2", 3),
        ({"/sys/fs/cgroup/job/step/cpu.max": "max 100000"}, "64", 1),
        (
            {
                "/sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200",
                "/sys/fs/cgroup/cpu/cpu.cfs_period_us": "100",
            },
            "",
            2,
        ),
    ],
)
def test_default_respects_affinity_quota_and_local_ranks(monkeypatch, files, ranks, expected):
    files = {"/proc/self/cgroup": "1:cpu:/\n0::/job/step\n", **files}
    monkeypatch.setattr(cpus, "_read", lambda path: files.get(path, ""))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(32))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)

    assert cpus.usable_cpus() == expected
