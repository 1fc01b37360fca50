"""List and read tars and zips that are cut short, damaged, replaced or removed."""

import contextlib
import io
import os
import random
import re
import tarfile
import warnings
import zipfile
from typing import Callable, Dict, Iterator, Sequence

import parallel_fs_dataset as pfs
from tests.support.archives import below, tarred, zipped

from .epochs import Files, epoch, made_up_files, write
from .runner import Round

FORMATS: Dict[str, Callable[[Files], bytes]] = {
    "gnu.tar": lambda files: tarred(files, tarfile.GNU_FORMAT),
    "pax.tar": lambda files: tarred(files, mtime=0.5),
    "a.tar.gz": lambda files: tarred(files, mode="w:gz"),
    "a.tar.bz2": lambda files: tarred(files, mode="w:bz2"),
    "stored.zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "deflated.zip": zipped,
}


def shuffled(files: Files, chance: random.Random) -> Files:
    return dict(chance.sample(list(files.items()), len(files)))


def _checked_bytes(name: str, archive: bytes) -> Sequence[int]:
    """Return where the format lets a reader see damage: not in a tar's data, or a zip's names."""
    if name.endswith(".tar"):
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            return [at for each in tar for at in range(each.offset_data - 512, each.offset_data)]
    names = {at for found in re.finditer(rb"\d/\d+\.bin", archive) for at in range(*found.span())}
    return [at for at in range(len(archive)) if at not in names]


def _damaged(name: str, archive: bytes, chance: random.Random) -> bytes:
    if chance.random() < 0.4:
        return archive[: chance.randrange(1, len(archive))]
    flipped = bytearray(archive)
    flipped[chance.choice(_checked_bytes(name, archive))] ^= 1 << chance.randrange(8)
    return bytes(flipped)


def _damaged_before_listing(chance: random.Random, root: str, name: str, files: Files) -> str:
    write(root, {name: _damaged(name, FORMATS[name](files), chance)})
    expected = below(name, files)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)
        try:
            index = pfs.list_files(root, archives=True, walkers=chance.choices([0, 1], [4, 1])[0])
        except OSError as error:
            assert name in error.filename
            return type(error).__name__
    if list(index.relpaths()) != sorted(expected):
        assert any(name in str(each.message) for each in warned), "members are missing in silence"
        return "warning"
    return epoch(index, chance, expected, expected)


def _changed_after_listing(chance: random.Random, root: str, name: str, files: Files) -> str:
    """The members of another archive, which stays as it is, must all be read."""
    other, other_files = chance.choice(list(FORMATS)), made_up_files(chance, most=10)
    archive, path = FORMATS[name](files), f"{root}/{name}"
    write(root, {name: archive, "sound-" + other: FORMATS[other](other_files)})
    index, listed = pfs.list_files(root, archives=True, walkers=0), os.stat(path)
    kind = chance.choice(["removed", "damaged", "reordered", "other contents", "none"])
    if kind == "damaged":
        archive = _damaged(name, archive, chance)
    elif kind == "reordered":
        archive = FORMATS[name](shuffled(files, chance))
    elif kind == "other contents":
        archive = FORMATS[name]({path: contents[::-1] for path, contents in files.items()})
    # A tar has no checksum of a member's contents, so only its mtime shows that they have changed.
    keeps_mtime = chance.random() < 0.5 and (kind == "reordered" or name.endswith(".zip"))

    def change() -> None:
        if kind == "removed":
            os.unlink(path)
        elif kind != "none":
            write(root, {"next": archive})
            os.utime(f"{root}/next", ns=(0, listed.st_mtime_ns * keeps_mtime))
            os.replace(f"{root}/next", path)

    expected = {**below(name, files), **below("sound-" + other, other_files)}
    return epoch(index, chance, expected, below(name, files) if kind != "none" else (), change)


def _round(chance: random.Random, folder: str) -> str:
    kind = chance.choice([_damaged_before_listing, _changed_after_listing])
    files = shuffled(made_up_files(chance, most=24), chance)
    return kind(chance, folder, chance.choice(list(FORMATS)), files)


@contextlib.contextmanager
def prepared(home: str) -> Iterator[Round]:
    yield _round
