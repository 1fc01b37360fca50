"""``align``: pair the files of several indexes by relative path without its last extension.

Sorting two listings and zipping them shifts every pair after a missing file, and even whole ones
can sort differently (``a.jpg a.k.jpg``, but ``a.k.txt a.txt``). So stems are matched by value,
through 128 bits of hash each, which keeps no Python object for a file.
"""

import re
from typing import TYPE_CHECKING, List, NamedTuple, Sequence

import numpy as np

from ..packed import prefixed, unpack
from .find import ABSENT, distinct_files
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

# In packed paths. A dot that starts a name does not start an extension.
_EXTENSION = re.compile(rb"\.(?<=[^/\0]\.)[^./\0]*\0")
_EXAMPLES = 3


class _Side(NamedTuple):
    """One index, with its stems numbered as in all the others."""

    files: IndexView
    stems: "NDArray[np.int64]"  # by position
    counts: "NDArray[np.intp]"  # by stem: how many different files have it


def align(indexes: Sequence[IndexView], missing: str) -> List[IndexView]:
    sides = _number_stems(indexes)
    paired = np.logical_and.reduce([side.counts > 0 for side in sides])
    for side in sides:
        _refuse_ambiguity(side, paired)
    if missing == "raise" and not paired.all():
        raise _unpaired(sides, paired)
    kept = np.flatnonzero(paired[sides[0].stems])
    stems = sides[0].stems[kept]
    partners = (side.files.subset(_first_positions(side)[stems]) for side in sides[1:])
    return [indexes[0].subset(kept), *partners]


def _stem_hashes(index: IndexView) -> "NDArray[np.int64]":
    """Return two independent hashes for each file. They hold within this process only."""
    hashes, done = np.empty((2, len(index)), dtype=np.int64), 0
    for chunk in index.packed_paths():
        stems, count = _EXTENSION.sub(b"\0", chunk), chunk.count(0)
        for half, salt in zip(hashes, (b"", b"/")):
            salted = unpack(prefixed(salt, stems))
            half[done : done + count] = np.fromiter(map(hash, salted), np.int64, count)
        done += count
    return hashes


def _number_stems(indexes: Sequence[IndexView]) -> List[_Side]:
    files, held = zip(*map(distinct_files, indexes))
    numbers = _numbered(np.concatenate(list(map(_stem_hashes, files)), axis=1))
    total = numbers.max(initial=-1) + 1
    shares = np.split(numbers, np.cumsum([len(own) for own in files[:-1]]))
    return [
        _Side(index, share[which], np.bincount(share, minlength=total))
        for index, share, which in zip(indexes, shares, held)
    ]


def _numbered(hashes: "NDArray[np.int64]") -> "NDArray[np.int64]":
    """Give equal pairs of hashes the same number, counting from 0."""
    order = np.lexsort(hashes)
    is_new = np.zeros(len(order), dtype=bool)
    for half in hashes:
        ordered = half[order]
        is_new[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(len(order), dtype=np.int64)
    numbers[order] = np.cumsum(is_new)
    return numbers


def _first_positions(side: _Side) -> "NDArray[np.int64]":
    positions = np.full(len(side.counts), ABSENT, dtype=np.int64)
    stems, first = np.unique(side.stems, return_index=True)
    positions[stems] = first
    return positions


def _refuse_ambiguity(side: _Side, paired: "NDArray[np.bool_]") -> None:
    ambiguous = paired & (side.counts > 1)
    if ambiguous.any():
        stem = side.stems[ambiguous[side.stems].argmax()]
        first, second = sorted(set(side.files.subset(side.stems == stem).relpaths()))[:2]
        raise ValueError(
            f"{first!r} and {second!r} in {side.files.root!r} differ only in extension, so their"
            f" pairing is ambiguous ({ambiguous.sum():,} such name(s) in all);"
            " list one kind of file with extensions= or exclude="
        )


def _unpaired(sides: List[_Side], paired: "NDArray[np.bool_]") -> ValueError:
    findings = []
    for number, side in enumerate(sides, 1):
        alone = side.files.subset(~paired[side.stems])
        if alone:
            examples = ", ".join(map(repr, alone.subset(slice(_EXAMPLES)).relpaths()))
            more = ", ..." if len(alone) > _EXAMPLES else ""
            findings.append(
                f"{len(alone):,} file(s) of index {number}, in {alone.root!r} ({examples}{more})"
            )
    step = (
        'supply the partners, or pass missing="drop"'
        if paired.any()
        else "nothing pairs at all: give each index the root below which the paths are alike"
    )
    return ValueError(f"no partner for {' and '.join(findings)}; {step}")
