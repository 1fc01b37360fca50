"""Damage the local cache between epochs and during them. That may cost nothing but speed."""

import contextlib
import glob
import os
import random
import resource
import shutil
import sys
from typing import Callable, Iterator, List

import parallel_fs_dataset as pfs

from .epochs import epoch, made_up_files, write
from .reading import REPLACEMENTS
from .runner import Round


def _flip_a_bit(path: str, chance: random.Random) -> None:
    with open(path, "r+b") as file:
        contents = bytearray(file.read() or b"\0")
        contents[chance.randrange(len(contents))] ^= 1 << chance.randrange(8)
        os.pwrite(file.fileno(), contents, 0)


def _resize(path: str, chance: random.Random) -> None:
    os.truncate(path, chance.randint(0, os.path.getsize(path) + 16))


def _replace(path: str, chance: random.Random) -> None:
    os.unlink(path)
    chance.choice(REPLACEMENTS)(path)


_DAMAGES: List[Callable[[str, random.Random], None]] = [_flip_a_bit, _resize, _replace]


def _damage(cache: str, chance: random.Random) -> None:
    """A DataLoader's workers may be writing meanwhile, so any step of this can fail."""
    copies = sorted(glob.glob(f"{cache}/*/*/*"))
    kind = chance.choice(["copies", "copies", "mixed up", "ledger", "removed", "a file"])
    with contextlib.suppress(OSError):
        if kind == "copies":
            for path in chance.sample(copies, len(copies) // 3):
                chance.choice(_DAMAGES)(path, chance)
        elif kind == "mixed up":
            for source, target in zip(copies[::2], copies[1::2]):
                shutil.copyfile(source, target)
        elif kind == "ledger":
            for path in glob.glob(f"{cache}/*/ledger"):
                chance.choice(_DAMAGES)(path, chance)
        else:
            shutil.rmtree(cache)
            if kind == "a file":
                os.mknod(cache)


@contextlib.contextmanager
def _disk_fills_at(size: int) -> Iterator[None]:
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def _round(chance: random.Random, folder: str) -> str:
    files, cache = made_up_files(chance, most=12), folder + "/cache"
    root = write(folder + "/files", files)
    room = chance.choice([None, None, sum(map(len, files.values())) // 2 + 1])
    for number in range(3):
        index = pfs.list_files(root, walkers=0, stat=chance.random() < 0.7)
        # What the cache holds depends on timing, so the damage has random numbers of its own.
        damaging = random.Random(chance.random())
        with _disk_fills_at(chance.choices([resource.RLIM_INFINITY, 4096], [5, 1])[0]):
            outcome = epoch(
                index,
                chance,
                files,
                fault=lambda: _damage(cache, damaging),  # noqa: B023
                local_cache=cache,
                local_cache_size=room,
            )
        changed = chance.choice(list(files))
        files[changed] = files[changed][::-1]
        write(root, {changed: files[changed]})
        os.utime(f"{root}/{changed}", (number, number))  # The kernel's clock may not have ticked.
    return outcome


@contextlib.contextmanager
def prepared(home: str) -> Iterator[Round]:
    sys.dont_write_bytecode = True  # Python would keep a .pyc that the full disk had cut short.
    yield _round
