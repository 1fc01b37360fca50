"""Whole numbers that DataLoader workers share, in as few bytes as hold them."""

from typing import TYPE_CHECKING, Any, Tuple

import numpy as np

from ..system.shared_memory import Frozen, freeze, view_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Numbers:
    """A read-only array. Index ``values`` for one Python int, and ``array`` for many at once."""

    def __init__(self, frozen: Frozen, type_code: Any) -> None:
        self.frozen = frozen
        self.values: memoryview = view_of(frozen).cast(type_code)

    @classmethod
    def of(cls, numbers: "NDArray[Any]") -> "Numbers":
        fits = numbers.min(initial=0) >= -(1 << 31) and numbers.max(initial=0) < 1 << 31
        type_code = "i" if fits else "q"
        return cls(freeze(np.ascontiguousarray(numbers, type_code).view(np.uint8).data), type_code)

    def __reduce__(self) -> Tuple[Any, ...]:
        return Numbers, (self.frozen, self.values.format)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def array(self) -> "NDArray[Any]":
        return np.asarray(self.values)


def read_only(values: "NDArray[Any]") -> "NDArray[Any]":
    values.flags.writeable = False
    return values


def int64_array(packed: bytes) -> "NDArray[np.int64]":
    """Return packed numbers as a read-only array, without a copy."""
    return np.asarray(memoryview(packed).cast("q")).view(np.int64)


def joined_ranges(starts: "NDArray[Any]", lengths: "NDArray[Any]") -> "NDArray[np.int64]":
    """Return ``range(start, start + length)`` for each pair, end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    numbers: NDArray[np.int64] = np.repeat(starts - (ends - lengths), lengths)
    numbers += np.arange(len(numbers))
    return numbers


def first_positions(numbers: "NDArray[Any]", count: int) -> "NDArray[np.int64]":
    """Return where each number below ``count`` first occurs, or -1."""
    positions = np.full(count, -1, dtype=np.int64)
    positions[numbers[::-1]] = np.arange(len(numbers) - 1, -1, -1)  # the last assignment stays
    return positions
