"""``align``: pair the files or groups of several indexes by key.

Sorting two listings and zipping them shifts every pair after a missing file, and even whole ones
can sort differently (``a.jpg a.k.jpg``, but ``a.k.txt a.txt``). So the keys of all indexes are
ranked together, packed, and equal keys get equal numbers.
"""

import itertools
import os
from typing import TYPE_CHECKING, Any, Iterator, List, NamedTuple, Optional, Sequence, Union

import numpy as np

from ..packed.keys import CUT_LAST_DOT, cut_paths, joined, rank_keys
from ..packed.numbers import first_positions, int64_array
from ..system.user_warnings import warn
from .gaps import WithGaps, with_gaps
from .group import GroupsView, Items, encoded_keys, key_arguments, noun_for
from .keys import KeyFunction, escape_ones, pack_keys
from .selecting import rows_at

if TYPE_CHECKING:
    from numpy.typing import NDArray

_EXAMPLES = 3


class _Side(NamedTuple):
    """One index, with its keys numbered as in all the others."""

    items: Items
    key: Optional[KeyFunction]
    numbers: "NDArray[np.int64]"  # by position
    positions: "NDArray[np.int64]"  # by number: the first that has it, or -1


def align(
    indexes: Sequence[Items], keys: Sequence[Optional[KeyFunction]], missing: str
) -> List[Union[Items, WithGaps]]:
    numbers = number_keys(list(map(key_chunks, indexes, keys)), list(map(len, indexes)))
    count = 1 + max(own.max(initial=-1) for own in numbers)
    sides = [
        _Side(items, key, own, first_positions(own, count))
        for items, key, own in zip(indexes, keys, numbers)
    ]
    first, *others = sides
    present = [side.positions >= 0 for side in sides]
    if missing == "keep":
        paired = present[0] & np.logical_or.reduce(present[1:])
    else:
        paired = np.logical_and.reduce(present)
    for side in sides:
        _refuse_ambiguity(side, paired)
    if missing == "raise" and not paired.all():
        raise _unpaired(sides, paired)
    kept = np.arange(len(first.items)) if missing == "keep" else paired[first.numbers]
    wanted = first.numbers[kept]
    aligned = [with_gaps(side.items, side.positions[wanted]) for side in others]
    for side, partners in zip(others, aligned):
        if isinstance(partners, WithGaps) and side.items and not partners.present:
            warn(f"every partner from {partners.root!r} is absent; {_nothing_pairs([first, side])}")
    return [first.items.subset(kept), *aligned]


def key_chunks(items: Items, key: Optional[KeyFunction]) -> Iterator[bytes]:
    """Yield each item's key, packed. A file's own is its path without the last extension."""
    if key is None:
        if not isinstance(items, GroupsView):
            return (escape_ones(cut_paths(chunk, CUT_LAST_DOT)) for chunk in items.packed_paths())
        packed = items.packed_keys()
        if packed is not None:
            return map(escape_ones, packed)
    return map(pack_keys, encoded_keys(items, key))


def number_keys(keys: Sequence[Iterator[bytes]], lengths: List[int]) -> "List[NDArray[np.int64]]":
    """Give equal keys equal numbers, across several streams of packed chunks."""
    ranks = int64_array(rank_keys(joined(itertools.chain.from_iterable(keys))))
    return np.split(ranks, np.cumsum(lengths[:-1]))


def _names(items: Items, key: Any) -> List[str]:
    """Quote the paths, or the groups' keys, that a slice or positions choose."""
    return [repr(name) for chunk in key_arguments(items.subset(key)) for name in chunk]


def _refuse_ambiguity(side: _Side, paired: "NDArray[np.bool_]") -> None:
    """Refuse two different items with one partner. The same item may well be there twice."""
    items, firsts = side.items, side.positions[side.numbers]
    later = np.flatnonzero(firsts != np.arange(len(items)))
    rows = items.groups if isinstance(items, GroupsView) else items.rows
    differs = rows_at(rows, later) != rows_at(rows, firsts[later])
    ambiguous = later[differs & paired[side.numbers[later]]]
    if not len(ambiguous):
        return
    first, second = sorted(_names(items, [firsts[ambiguous[0]], ambiguous[0]]))
    if side.key is None:
        likeness, advice = "differ only in extension", "list one kind of file with extensions="
    else:
        likeness, advice = "have the same key", "gather them with group(), or use include="
    raise ValueError(
        f"{first} and {second} in {items.root!r} {likeness}, so their pairing is ambiguous"
        f" ({len(np.unique(side.numbers[ambiguous])):,} such name(s) in all); {advice} or exclude="
    )


def _unpaired(sides: List[_Side], paired: "NDArray[np.bool_]") -> ValueError:
    findings = []
    for number, side in enumerate(sides, 1):
        alone = np.flatnonzero(~paired[side.numbers])
        if len(alone):
            examples = _names(side.items, alone[:_EXAMPLES]) + ["..."] * (len(alone) > _EXAMPLES)
            findings.append(
                f"{len(alone):,} {noun_for(side.items)}(s) of index {number},"
                f" in {side.items.root!r} ({', '.join(examples)})"
            )
    advice = (
        'supply the partners, or pass missing="drop"' if paired.any() else _nothing_pairs(sides)
    )
    return ValueError(f"no partner for {' and '.join(findings)}; {advice}")


def _nothing_pairs(sides: List[_Side]) -> str:
    firsts = (key_chunks(side.items.subset(slice(1)), side.key) for side in sides)
    keys = [repr(os.fsdecode(key[:-1])) for key in itertools.chain.from_iterable(firsts)]
    return (
        "nothing pairs at all: give each index the root below which the paths are alike,"
        f" or a key= that makes keys such as {' and '.join(keys)} alike"
    )
