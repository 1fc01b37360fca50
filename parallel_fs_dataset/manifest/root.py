"""Find the root of a manifest's paths, make them relative to it, and leave out directories.

``find`` lists directories among the files, unmarked. One that holds a listed path gives itself
away. An empty one looks like a file, so once a list is known to hold directories, the names most
like a directory's are looked up. The paths are packed, piece by piece, and changed in place.
"""

import heapq
import itertools
import os
import re
import unicodedata
from collections import Counter
from typing import Iterator, List, Sequence

from ..backends.base import Storage
from ..index.from_paths import common_root, inside, is_directory, is_full, relative_if_tidy, shown
from ..packed import DIRECTORY, FILE, encode_path, pack, unpack
from .lookups import absolute
from .paths import Sample
from .table import Manifest

MOST_CHECKED = 10000


def make_relative(
    manifest: Manifest, folder: str, pieces: List[bytes], lines: List[Sequence[int]], sample: Sample
) -> Storage:
    storage = manifest.lookups.root or _implied_root(manifest, folder, pieces, sample)
    prefix, suffix = encode_path(storage.prefix), encode_path(storage.suffix)

    def relative(path: bytes, line: int) -> bytes:
        within = inside(path, prefix, suffix)
        on_drive = re.match(rb"[A-Za-z]:[/\\]", path) and not any(manifest.lookups.kinds([path]))
        if within is None or on_drive:
            cause = f"{shown(path)} is outside the root {storage.root!r}"
            raise manifest.error(cause, "give the root that holds it, or state old_root=", line)
        return within

    for at, piece in enumerate(pieces):
        has_drive = b":" in piece and re.search(rb":[/\\]", piece)
        tidy = None if has_drive else relative_if_tidy(storage, piece, len(lines[at]))
        pieces[at] = pack(map(relative, unpack(piece), lines[at])) if tidy is None else tidy
    return storage


def _all(pieces: List[bytes]) -> Iterator[bytes]:
    return itertools.chain.from_iterable(map(unpack, pieces))


def _implied_root(manifest: Manifest, folder: str, pieces: List[bytes], sample: Sample) -> Storage:
    lookups = manifest.lookups
    base = max(lookups.bases, key=lambda base: lookups.kinds(sample, [base]).count(FILE))
    if not pieces or not all(map(is_full, _all(pieces))):
        if not any(b"\0../" in b"\0" + piece for piece in pieces):
            return base
        pieces[:] = [pack(absolute(base, path) for path in unpack(piece)) for piece in pieces]
    extremes = [pick(unpack(piece)) for piece in pieces for pick in (min, max)]
    if not (folder and all(path.startswith(os.fsencode(folder)) for path in extremes)):
        folder = os.fsdecode(common_root([next(_all(pieces)), *extremes]))
    return lookups.storage(folder)


def remove_directories(manifest: Manifest, storage: Storage, pieces: List[bytes]) -> bytes:
    """Return a mask of the paths that are kept, which is empty if all are."""

    def of_kind(kind: int, paths: List[bytes]) -> List[bytes]:
        return [x for x, its in zip(paths, manifest.lookups.kinds(paths, [storage])) if its == kind]

    # Most lists have one extension throughout. Unless a folder has it too, no path is a parent.
    end = _ending(next(_all(pieces), b""))
    if end and all(x.count(end + b"\0") == x.count(0) and end + b"/" not in x for x in pieces):
        return b""
    parents = {b"", *{path.rpartition(b"/")[0] for path in _all(pieces)}}
    unmarked = parents.intersection(_all(pieces))
    # In a bucket, "a" can be a file although "a/b" is one too.
    if of_kind(FILE, sorted(unmarked)[:4]):
        unmarked.difference_update(of_kind(FILE, list(unmarked)))
    if unmarked:
        counts = Counter(_ending(path) for path in _all(pieces) if path not in unmarked)
        if counts.pop(b"", 0) > MOST_CHECKED:
            cause = "too many names lack an extension to tell empty directories from files"
            manifest.warn(cause, "list with 'find -type f'")
        rare = (path for path in _all(pieces) if counts[_ending(path)] <= MOST_CHECKED)
        others = itertools.filterfalse(unmarked.__contains__, rare)
        suspects = heapq.nsmallest(MOST_CHECKED, others, key=lambda x: counts[_ending(x)])
        unmarked.update(of_kind(DIRECTORY, suspects))
    elif not any(b"/\0" in piece for piece in pieces):
        return b""
    masks = [bytes(not (x in unmarked or is_directory(x)) for x in unpack(y)) for y in pieces]
    pieces[:] = [pack(itertools.compress(unpack(x), mask)) for x, mask in zip(pieces, masks)]
    return b"".join(masks)


def _ending(path: bytes) -> bytes:
    return path[path.rfind(b".") :] if path.rfind(b".") > path.rfind(b"/") else b""


def check_sample(manifest: Manifest, storage: Storage, sample: Sample) -> None:
    """Warn unless the sampled paths are there, and some of them are files."""
    if not sample:
        manifest.warn("it lists no files")
    kinds, failure = manifest.lookups.kinds(sample, [storage]), manifest.lookups.failure
    fault = DIRECTORY if set(kinds) == {DIRECTORY} else None
    faulty = [path for path, kind in zip(sample, kinds) if kind == fault]
    for path in (faulty or list(sample if failure else ()))[:1]:
        full, name = shown(absolute(storage, path)), path.decode("utf-8", "replace")
        cause = f"{len(faulty)} of {len(sample)} sampled files were not found, first {full}"
        if failure or fault:
            cause += f" ({failure or 'it is a directory'})"
        elif unicodedata.normalize("NFC", name) != unicodedata.normalize("NFD", name):
            cause += " (its accents may be composed in another Unicode form)"
        options = "template=, column=, header=, delimiter=, encoding= or old_root="
        manifest.warn(cause, "check root=, or state " + options, sample[path])
