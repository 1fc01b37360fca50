"""Choose rows of a table with numpy, which a plain listing never imports."""

from typing import TYPE_CHECKING, Any, Sequence

import numpy as np

from ..packed.numbers import read_only

if TYPE_CHECKING:
    from numpy.typing import NDArray


def positions_for(key: Any, length: int, noun: str = "files") -> "NDArray[np.int64]":
    """Turn a mask, or positions that may be negative, into checked positions."""
    chosen = np.asarray(key)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise TypeError(
            "a FileIndex takes a position, a slice, a boolean mask or a flat list of positions,"
            f" not this {type(key).__name__}; to look up paths, use find()"
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != length:
            raise IndexError(f"the mask has {len(chosen)} values for {length} {noun}")
        return np.flatnonzero(chosen).astype(np.int64, copy=False)
    outside = chosen[(chosen < -length) | (chosen >= length)]
    if outside.size:
        raise IndexError(f"position {outside[0]} is outside {length} {noun}")
    positions = chosen.astype(np.int64)
    positions[positions < 0] += length
    return positions


def rows_at(rows: Sequence[int], positions: "NDArray[np.int64]") -> "NDArray[np.int64]":
    if isinstance(rows, range):
        return rows.start + positions * rows.step
    return np.asarray(rows)[positions].astype(np.int64, copy=False)


def row_array(rows: Sequence[int]) -> "NDArray[np.int64]":
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return np.asarray(rows).astype(np.int64, copy=False)


def numbers_at(column: memoryview, rows: Sequence[int]) -> "NDArray[np.int64]":
    """Return a table's column at these rows, read-only, and without a copy where it can."""
    numbers = np.asarray(column.cast("q")).view(np.int64)
    if isinstance(rows, range):
        return read_only(numbers[rows.start :: rows.step][: len(rows)])
    return read_only(numbers[row_array(rows)])
