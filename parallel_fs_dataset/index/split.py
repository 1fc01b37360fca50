"""Split an index so that a file's side depends on its own name and the seed, and on nothing else.

A model is only as honest as its validation set, so the hash and the way its value picks a side
never change: not with a release, a Python or a numpy version. Test vectors pin both. A stratified
split uses the same hash, but to put each class in order.
"""

import hashlib
import itertools
import numbers
from typing import TYPE_CHECKING, Any, Iterable, List, Mapping, Optional, Sequence, TypeVar

import numpy as np

from ..packed.keys import hash_keys
from ..packed.numbers import first_positions
from ..system.user_warnings import warn
from .group import GroupsView, encoded_keys, first_files
from .keys import KeyFunction, call_on_each, check_key_function
from .labels import FOLDER_LABELS, FolderLabels, for_each_item, is_sequence, number_values
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

Items = TypeVar("Items", IndexView, GroupsView)

_TOLERANCE = 1e-6  # lets float32 fractions pass
_NOT_CHANCE = 1e-9


def _hash_each(keys: Iterable[bytes], seed: int) -> "NDArray[np.uint64]":
    prefix, sha256 = b"%d:" % seed, hashlib.sha256
    digests = b"".join([sha256(prefix + key).digest() for key in keys])
    return np.frombuffer(digests, dtype=">u8")[::4].astype(np.uint64)


def _points(hashes: "NDArray[np.uint64]") -> "NDArray[np.float64]":
    """Give each key a point in [0, 1): the first 53 bits of the SHA-256 of ``<seed>:<key>``."""
    return np.asarray((hashes >> np.uint64(11)) / 2.0**53, dtype=np.float64)


def split(
    items: Items, fractions: Sequence[float], seed: int, key: Optional[KeyFunction], stratify: Any
) -> List[Items]:
    """Return a subset for each fraction, each in the index's own order."""
    borders = _borders(fractions)
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise TypeError(f"seed must be a whole number, not {seed!r}")
    check_key_function(key)
    classes = None if stratify is None else _classes(items, stratify)
    hashes = _hashes(items, key, seed)
    points = _points(hashes)
    if classes is None:
        _warn_of_reused_seed(items, points, seed, key is None)
        masks = [(low <= points) & (points < high) for low, high in zip([0.0, *borders], borders)]
    else:
        sides = _stratified(items, classes, hashes, borders)
        masks = [sides == side for side in range(len(borders))]
    return [_side(items, mask, points[mask], seed, key is None) for mask in masks]


def _side(items: Items, mask: Any, points: "NDArray[Any]", seed: int, by_name: bool) -> Items:
    """Return the chosen items. Unless they are all of them, they keep the range of their points."""
    own = (seed, by_name, float(points.min(initial=1)), float(points.max(initial=0)))
    ranges = items.hash_ranges if mask.all() else (*items.hash_ranges, own)
    return items.subset(mask).replace(hash_ranges=ranges)


def _hashes(items: Items, key: Optional[KeyFunction], seed: int) -> "NDArray[np.uint64]":
    """Return the first 64 bits of each item's hash. A file's key is asked for only once."""
    if key is not None and isinstance(items, IndexView):
        _, firsts, repeats = np.unique(items.row_array(), return_index=True, return_inverse=True)
        return _hash_all(items.replace(columns={}).subset(firsts), key, seed)[repeats]
    return _hash_all(items, key, seed)


def _hash_all(items: Items, key: Optional[KeyFunction], seed: int) -> "NDArray[np.uint64]":
    packed = items.packed_keys() if isinstance(items, GroupsView) else items.packed_paths()
    chunks: List[NDArray[np.uint64]]
    if key is None and packed is not None:
        chunks = [np.frombuffer(hash_keys(b"%d:" % seed, chunk), np.uint64) for chunk in packed]
    else:
        chunks = [_hash_each(keys, seed) for keys in encoded_keys(items, key)]
    return np.concatenate([np.empty(0, np.uint64), *chunks])


def _warn_of_reused_seed(items: Items, points: "NDArray[Any]", seed: int, by_name: bool) -> None:
    """Warn if the points all lie in the range of a side that was split off with this seed.

    A saved index does not record that range. Its points still lie closer than chance allows.
    """
    if not len(points):
        return
    least, most = float(points.min()), float(points.max())
    ranges = [each[2:] for each in items.hash_ranges if each[:2] == (seed, by_name)]
    reused = any(low <= least and most <= high for low, high in ranges)

    def is_too_close(count: int) -> bool:
        return count * (most - least) ** (count - 1) < _NOT_CHANCE

    if reused or (is_too_close(len(points)) and is_too_close(len(np.unique(points)))):
        warn(
            f"these files are one side of a split with seed={seed}. The same seed gives each the"
            " same hash, so the new sides will not follow the fractions; pass another seed"
        )


def _classes(items: Items, stratify: Any) -> "NDArray[Any]":
    """Return a number from 0 for each item's class."""
    if isinstance(stratify, str):
        if stratify not in FOLDER_LABELS:
            raise ValueError(
                f"stratify must be 'folder', 'parent', a sequence or a callable, not {stratify!r};"
                " for a manifest's column, pass index.columns[name]"
            )
        files = first_files(items)
        return np.asarray(FolderLabels(files.table, stratify).of_each(files) + 1)
    if callable(stratify):
        return number_values(call_on_each(stratify, first_files(items).relpaths()), "stratify")[1]
    if not is_sequence(stratify):
        raise TypeError(
            "stratify must be 'folder', 'parent', a sequence or a callable,"
            f" not {type(stratify).__name__}"
        )
    return number_values(for_each_item(items, stratify, "stratify"), "stratify")[1]


def _stratified(
    items: Items, classes: "NDArray[Any]", hashes: "NDArray[np.uint64]", borders: List[float]
) -> "NDArray[np.intp]":
    """Return each item's side.

    Items with one hash are a unit, which is never parted. The units of each class are laid end
    to end in the order of their hashes, and each goes to the side in which its middle lies.
    """
    _, units, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    class_of_unit = classes[first_positions(units, len(sizes))]
    strays = np.flatnonzero(class_of_unit[units] != classes)
    if len(strays):
        warn(
            f"{len(np.unique(units[strays])):,} key(s), such as that of"
            f" {next(first_files(items).subset(strays[:1]).relpaths())!r}, have files of more than"
            " one class. Each key stays whole and counts for its first file's class, so the"
            " classes follow the fractions only roughly"
        )
    order = np.argsort(class_of_unit, kind="stable")
    own, sizes = class_of_unit[order], sizes[order]
    totals = np.bincount(own, sizes)
    middles = np.cumsum(sizes) - sizes / 2 - (np.cumsum(totals) - totals)[own]
    sides = np.empty(len(order), dtype=np.intp)
    sides[order] = np.searchsorted(borders, middles / totals[own])
    return sides[units]


def _borders(fractions: Sequence[float]) -> List[float]:
    """Return where each side ends. The last ends at exactly 1."""
    example = "such as [0.9, 0.1]"
    ordered = isinstance(fractions, Iterable) and not isinstance(fractions, (bytes, set, Mapping))
    given = list(fractions) if ordered else [None]
    if not all(isinstance(share, numbers.Real) for share in given):
        raise TypeError(f"fractions must be a list of numbers, {example}, not {fractions!r}")
    shares = [float(share) for share in given]  # type: ignore[arg-type]
    if not shares or not all(0 <= share <= 1 for share in shares):
        raise ValueError(f"fractions must each be from 0 to 1, {example}, not {shares}")
    sums = list(itertools.accumulate(shares))
    if abs(sums[-1] - 1) > _TOLERANCE:
        raise ValueError(f"fractions must add up to 1, and {shares} add up to {sums[-1]:.7g}")
    return [partial / sums[-1] for partial in sums]
