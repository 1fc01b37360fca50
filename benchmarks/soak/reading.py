"""Read local files that vanish, fail, hang or lose their mount."""

import contextlib
import errno
import functools
import itertools
import os
import random
import resource
import signal
import threading
from typing import Callable, Iterator, List

import parallel_fs_dataset as pfs
from tests.reading import storages
from tests.tools import slowfs

from .epochs import Files, epoch, made_up_files, write
from .runner import Round

SHORT_TIMEOUT = 0.3
# What may take the place of a file.
REPLACEMENTS: List[Callable[[str], None]] = [
    lambda path: None,
    os.mkdir,
    lambda path: os.symlink("nowhere", path),
    lambda path: os.symlink(path, path),
]


def _listed(root: str, chance: random.Random) -> pfs.FileIndex:
    return pfs.list_files(root, walkers=0, stat=chance.random() < 0.5)


def _make_cold(index: pfs.FileIndex) -> None:
    """Files in the page cache are read in the calling thread, and cold ones by other threads."""
    for path in list(index)[::8]:
        with open(path, "rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _files_vanish(chance: random.Random, root: str, files: Files) -> str:
    index = _listed(write(root, files), chance)
    victims = {path: chance.choice(REPLACEMENTS) for path in chance.sample(list(files), 2)}
    if chance.random() < 0.5:
        _make_cold(index)

    def replace() -> None:
        for path, replacement in victims.items():
            os.unlink(f"{root}/{path}")
            replacement(f"{root}/{path}")

    return epoch(index, chance, files, victims, replace)


def _driver_fails(chance: random.Random, root: str, files: Files) -> str:
    """A fault that passes may cost nothing but time, and one that lasts only its own file."""
    kind = chance.choice([storages.Watched, storages.Batching, storages.Asynchronous])
    index, storage = storages.watched(write(root, files), chance.choice([0, 0.001]), kind=kind)
    passing = [errno.ESTALE, errno.EINTR, errno.EAGAIN, errno.ECONNRESET]
    for path in chance.sample(list(files), 2):
        storage.faults[path.encode()] = iter(chance.choices(passing, k=chance.randint(1, 3)))
    answer, victim = threading.Event(), chance.choice(list(files))
    lasting = chance.choice([None, errno.EIO, errno.EACCES, errno.ESTALE, answer])
    if lasting is None:
        return epoch(index, chance, files)
    storage.faults[victim.encode()] = itertools.repeat(lasting)
    if lasting in (errno.EIO, errno.EACCES):
        return epoch(index, chance, files, [victim])
    try:
        # On a busy machine, any file can exceed so short a timeout.
        return epoch(index, chance, files, files, read_timeout=SHORT_TIMEOUT)
    finally:
        answer.set()


def _descriptors_run_out(chance: random.Random, root: str, files: Files) -> str:
    index = _listed(write(root, files), chance)
    _make_cold(index)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    order, wrong = chance.sample(range(len(index)), len(index)), []
    contents, outcome = index.read_many(order), "right"
    with open(os.devnull) as probe:
        lowest_free = probe.fileno()
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + chance.randrange(4), limits[1]))
    try:
        for position, got in zip(order, storages.outcomes_of(contents)):
            if isinstance(got, OSError) and got.errno == errno.EMFILE:
                outcome = "OSError"
            elif got != files[index.relpath(position)]:
                wrong.append(got)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not wrong
    return outcome


def _mount_fails(program: str, chance: random.Random, root: str, files: Files) -> str:
    fault = chance.choice(["@eio", "@eacces", "@estale", "@hang", "server dies", "helper dies"])
    victim = chance.choice(list(files))
    if fault.startswith("@"):
        files[victim + fault] = files.pop(victim)
    with slowfs.mounted(program, write(root, files), chance.choice([0, 1])) as mount:
        index = pfs.FileIndex.from_paths(list(files), mount.path)

        def kill_helper() -> None:
            for helper in storages.helpers():
                os.kill(helper, signal.SIGKILL)

        if fault == "helper dies":
            return epoch(index, chance, files, files, kill_helper)
        if fault == "server dies":
            return epoch(index, chance, files, files, mount.server.terminate)
        if fault == "@hang":
            return epoch(index, chance, files, files, read_timeout=SHORT_TIMEOUT)
        return epoch(index, chance, files, [victim + fault] * (fault != "@estale"))


@contextlib.contextmanager
def prepared(home: str) -> Iterator[Round]:
    """Without root, a round that would have used the mount uses a failing driver."""
    on_mount = _driver_fails
    if not slowfs.obstacle():
        on_mount = functools.partial(_mount_fails, slowfs.build(home))
    storages.Asynchronous(home).event_loop()  # Its thread lasts as long as the process.

    def play(chance: random.Random, folder: str) -> str:
        kinds = [_files_vanish, _driver_fails, on_mount, _descriptors_run_out]
        return chance.choices(kinds, [3, 3, 3, 1])[0](chance, folder, made_up_files(chance))

    yield play
