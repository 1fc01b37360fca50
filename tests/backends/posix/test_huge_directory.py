"""One huge directory is listed whole, and on ext4 several walkers read it at once."""

import os
import subprocess

import pytest

import parallel_fs_dataset as pfs
from tests.support.leaks import read_or_empty, wait_until
from tests.support.storages import LocalStorage

NAMES = [f"{number:x}.jpg" for number in range(64_000)]
EXPECTED = [*sorted(NAMES), "below/1"]


def is_on_ext4(folder):
    # The whole family has one magic number.
    return subprocess.check_output(["stat", "--file-system", "--format=%t", folder]) == b"ef53\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder on ext4, if the temporary folder is or this user can mount one."""
    top = str(tmp_path_factory.mktemp("huge"))
    script = 'mkfs.ext4 -q "$0.image" 16M && mount -o loop "$0.image" "$0"'
    has_mounted = not is_on_ext4(top) and subprocess.call(["sh", "-c", script, top]) == 0
    yield top
    if has_mounted:
        subprocess.call(["umount", top])  # In some containers it succeeds and reports a failure.
        assert not os.path.ismount(top)


@pytest.fixture(scope="module")
def root(folder):
    os.makedirs(folder + "/root/below")
    open(folder + "/root/below/1", "w").close()
    for name in NAMES:
        os.link(folder + "/root/below/1", f"{folder}/root/{name}")
    return folder + "/root"


@pytest.mark.parametrize("options", [{"walkers": 1}, {"walkers": 3}, {"walkers": 3, "stat": True}])
def test_huge_directory_is_whole_however_it_is_split(root, options):
    index = pfs.list_files(root, **options)

    assert index.relpaths() == EXPECTED
    assert (index.stats.directories, index.stats.directories_read) == (2, 2)


class LogsRanges(LocalStorage):
    """Logs who read each range and how many entries it had, and holds it until three are read."""

    def __init__(self, root, log):
        super().__init__(root)
        self.log = log

    def ranges(self):
        return [tuple(map(int, line.split())) for line in read_or_empty(self.log).splitlines()]

    def scan(self, directory, part, request):
        found = list(super().scan(directory, part, request))
        if part is not None:
            with open(self.log, "a") as log:
                log.write(f"{os.getpid()} {sum(len(run.kinds) for run in found)}\n")
            wait_until(lambda: len(self.ranges()) >= 3)
        return found


def test_huge_ext4_directory_is_split_evenly_between_the_walkers(root, tmp_path):
    if not is_on_ext4(root):
        pytest.skip("mounting an ext4 image needs root, mkfs.ext4 and a loop device")
    storage = LogsRanges(root, str(tmp_path / "log"))

    index = pfs.list_files(storage, walkers=3, concurrency=3)

    assert index.relpaths() == EXPECTED
    assert len({walker for walker, _ in storage.ranges()}) == 3
    entries = [count for _, count in storage.ranges()]
    assert sum(entries) == len(NAMES) + 1
    assert entries == pytest.approx([len(NAMES) / 3] * 3, rel=0.1)
