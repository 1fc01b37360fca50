"""Local file systems and images, each mounted for one test."""

import fcntl
import multiprocessing
import os
import struct
import subprocess
import threading

import pytest

import parallel_fs_dataset as pfs
from tests.support.clock import await_file_clock
from tests.support.storages import LocalStorage
from tests.support.trees import write_tree
from tests.tools.filesystems.sandbox import PATH

pytestmark = pytest.mark.once

ON_IMAGE = "truncate -s 300M image; mkfs.{} -q image; mount -o loop image mount"
MOUNTS = {
    "btrfs": ON_IMAGE.format("btrfs"),
    "ext4": ON_IMAGE.format("ext4"),
    "tmpfs": "mount -t tmpfs none mount",
}
# Where a container hides /sys/dev/block, umount reports a failure after it has done its work.
REMOUNT = "umount mount || if mountpoint -q mount; then false; fi; mount -o loop image mount"


class OnlyPython(LocalStorage):
    def fast_walk(self, *_):
        return None


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Run commands in a new folder. What they mount on ``lower`` and ``mount`` is unmounted."""
    if os.geteuid() != 0 or not os.path.exists("/dev/loop-control"):
        pytest.skip("mounting an image needs root and loop devices")
    monkeypatch.chdir(write_tree(tmp_path, ["mount/", "lower/", "empty/"]))

    def run(script):
        code = subprocess.call(["bash", "-ec", script], env={**os.environ, "PATH": PATH})
        if code == 127:
            pytest.skip("needs a program from .ci/programs.txt")
        assert code == 0

    yield run
    run("umount -q mount lower || true")


def replace_for_ever(started):
    while True:
        for name in ("0", "1000", "1999"):
            with open("mount/new", "wb"):
                os.replace("mount/new", "mount/a/" + name)
        started.set()


@pytest.mark.parametrize("storage", [str, OnlyPython])
@pytest.mark.parametrize("kind", MOUNTS)
def test_file_that_is_replaced_by_rename_meanwhile_is_listed_once(shell, kind, storage):
    shell(MOUNTS[kind] + "; mkdir mount/a; cd mount/a; touch {0..1999}")
    context = multiprocessing.get_context("fork")
    started = context.Event()
    writer = context.Process(target=replace_for_ever, args=(started,))
    writer.start()
    try:
        started.wait()
        listings = [pfs.list_files(storage("mount/a"), walkers=0).relpaths() for _ in range(25)]
    finally:
        writer.terminate()
        writer.join()

    assert listings == [sorted(map(str, range(2000)))] * 25


LOWER = "mount -o loop image lower; mount -t overlay -o lowerdir=lower:empty none mount"
IMAGES = {
    "overlay of squashfs": f"mksquashfs source image -quiet -no-progress; {LOWER}",
    "overlay of erofs": f"mkfs.erofs --quiet image source; {LOWER}",
    "ext4 with fixed times": """mkfs.ext4 -q -d source image 4M
        for folder in / /a; do for time in atime ctime mtime; do
            echo "set_inode_field $folder $time 20200101000000"
            echo "set_inode_field $folder ${time}_extra 0"
        done; done | debugfs -w image &> /dev/null
        mount -o loop,ro image mount""",
}


@pytest.mark.parametrize("storage", [str, OnlyPython])
@pytest.mark.parametrize("kind", IMAGES)
def test_cache_is_not_stale_when_another_image_is_mounted(shell, kind, storage):
    found = []
    for name in ("old.jpg", "new.jpg"):
        shell(
            f"""umount -q mount lower || true; rm -rf source image; mkdir -p source/a
            touch source/a/{name}; touch -d '2020-01-01 00:00:00.5' source/a source
            {IMAGES[kind]}"""
        )
        found += pfs.list_files(storage("mount"), cache="cache", walkers=0).relpaths()

    assert found == ["a/old.jpg", "a/new.jpg"]


def add_key():
    """FS_IOC_ADD_ENCRYPTION_KEY. Return the key's identifier."""
    argument = bytearray(struct.pack("=I36xI36x64s", 2, 64, bytes(range(64))))
    ioctl("mount", 0xC0506617, argument)
    return bytes(argument[8:24])


def ioctl(folder, number, argument):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.ioctl(descriptor, number, argument)
    finally:
        os.close(descriptor)


@pytest.mark.parametrize("storage", [str, OnlyPython])
def test_cache_is_not_stale_when_an_encrypted_folder_is_unlocked(shell, storage):
    shell(ON_IMAGE.format("ext4 -O encrypt") + "; mkdir mount/secret")
    policy = struct.pack("=4B4x16s", 2, 1, 4, 0, add_key())
    ioctl("mount/secret", 0x800C6613, policy)  # FS_IOC_SET_ENCRYPTION_POLICY
    shell("touch mount/secret/1.jpg; " + REMOUNT)
    await_file_clock()
    locked = pfs.list_files(storage("mount"), cache="cache", walkers=0)
    add_key()

    unlocked = pfs.list_files(storage("mount"), cache="cache", walkers=0)

    assert locked.relpaths() != unlocked.relpaths() == ["secret/1.jpg"]


@pytest.mark.parametrize("storage", [str, OnlyPython])
@pytest.mark.parametrize("kind", ["btrfs", "tmpfs"])
def test_unchanged_directories_are_not_read_again(shell, kind, storage):
    shell(MOUNTS[kind] + "; mkdir mount/{a,b}; touch mount/a/1")
    await_file_clock()
    pfs.list_files("mount", cache="cache", walkers=0)
    shell("touch mount/b/2")

    index = pfs.list_files(storage("mount"), cache="cache", walkers=0)

    assert (index.relpaths(), index.stats.directories_read) == (["a/1", "b/2"], 1)


def test_cold_disk_is_read_by_several_threads(shell):
    class NotesThreads(LocalStorage):
        def fast_walk(self, *arguments):
            threads.add(threading.get_ident())
            return super().fast_walk(*arguments)

    shell(MOUNTS["ext4"] + "; mkdir -p mount/{0..49}/{0..49}; " + REMOUNT)
    threads = set()

    index = pfs.list_files(NotesThreads("mount"), walkers=0)

    assert index.stats.directories == 2552
    assert len(threads) > 1
