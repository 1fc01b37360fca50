"""Hold a user's targets without a Python object for each file.

Reading an object changes its reference count, so a forked worker would end up with its own copy
of every page of a list.
"""

import operator
import pickle
from array import array
from typing import Any, Sequence

import numpy as np

from ..packed import numbers_in
from ..system.shared_memory import freeze, map_in, view_of

_SCALARS = frozenset([int, float, bool, str, bytes, type(None)])


def _is_plain(value: Any) -> bool:
    """Say whether a value is built-in data. A pickled tensor would hold its whole storage."""
    kind = type(value)
    if kind in _SCALARS or isinstance(value, np.generic):
        return True
    if kind is dict:
        return all(map(_is_plain, value.items()))
    return kind in (list, tuple) and all(map(_is_plain, value))


class PackedValues(Sequence[Any]):
    """Plain values, each pickled, in one buffer that workers share."""

    def __init__(self, values: Sequence[Any]) -> None:
        packed, offsets = bytearray(), array("q", [0])
        for value in values:
            packed += pickle.dumps(value, protocol=3)  # later protocols add 9 bytes of framing
            offsets.append(len(packed))
        self._packed, self._offsets = freeze(packed), freeze(offsets.tobytes())
        self._length = len(values)
        map_in(self._packed, self._offsets)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[position] for position in range(self._length)[key]]
        position, offsets = range(self._length)[key], numbers_in(view_of(self._offsets))
        return pickle.loads(view_of(self._packed)[offsets[position] : offsets[position + 1]])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, tuple, PackedValues)):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"<{self._length:,} targets>"


def packed(values: Any) -> Any:
    """Return the values by position. Arrays, tensors and manifest columns are packed already."""
    if hasattr(values, "iloc"):  # pandas would look a position up as a label
        values = values.to_numpy()
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    if isinstance(values, (list, tuple)) and all(map(_is_plain, values)):
        return PackedValues(values)
    return values
