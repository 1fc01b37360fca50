"""A manifest's other columns, held without a Python object for each file.

A column is a ``TextColumn``, or a read-only 1-D numpy array of int64, float64 or bool.
"""

import itertools
import operator
from array import array
from typing import TYPE_CHECKING, Any, Iterable, Iterator, List, Sequence, Union, overload

from ..packed import numbers_in
from ..system.shared_memory import Frozen, freeze, view_of
from .positions import checked_position, is_position

if TYPE_CHECKING:
    from numpy.typing import NDArray

Column = Union["TextColumn", "NDArray[Any]"]

_SHOWN = 5
_CHUNK_VALUES = 1 << 12


class TextColumn(Sequence[str]):
    """An immutable sequence of strings in two buffers.

    ``text`` is the values end to end, in UTF-8 with lone surrogates let through. ``offsets`` is
    one native int64 more than there are values: value ``i`` is ``text[offsets[i]:offsets[i + 1]]``.
    """

    def __init__(self, text: Frozen, offsets: Frozen) -> None:
        self.text = text
        self.offsets = offsets

    @classmethod
    def of(cls, values: Iterable[str]) -> "TextColumn":
        text, offsets, remaining = bytearray(), array("q", [0]), iter(values)
        for chunk in iter(lambda: list(itertools.islice(remaining, _CHUNK_VALUES)), []):
            encoded = [value.encode("utf-8", "surrogatepass") for value in chunk]
            offsets.extend(itertools.accumulate([offsets.pop(), *map(len, encoded)]))
            text += b"".join(encoded)
        return cls(freeze(text), freeze(memoryview(offsets).cast("B")))

    def __len__(self) -> int:
        return len(view_of(self.offsets)) // 8 - 1

    @overload
    def __getitem__(self, key: int) -> str: ...

    @overload
    def __getitem__(self, key: "Union[slice, Sequence[int], NDArray[Any]]") -> "TextColumn": ...

    def __getitem__(self, key: Any) -> Union[str, "TextColumn"]:
        if is_position(key):
            at, offsets = checked_position(key, len(self), "values"), self._offsets()
            return str(view_of(self.text)[offsets[at] : offsets[at + 1]], "utf-8", "surrogatepass")
        import numpy as np

        from ..packed.numbers import joined_ranges
        from .selecting import positions_for

        if isinstance(key, slice):
            key = np.arange(*key.indices(len(self)))
        positions, borders = positions_for(key, len(self), "values"), np.asarray(self._offsets())
        starts, text = borders[positions], np.asarray(view_of(self.text))
        lengths = borders[positions + 1] - starts
        chunks = (slice(at, at + _CHUNK_VALUES) for at in range(0, len(starts), _CHUNK_VALUES))
        chosen = b"".join(text[joined_ranges(starts[at], lengths[at])].tobytes() for at in chunks)
        return TextColumn(freeze(chosen), freeze(np.append(0, np.cumsum(lengths)).tobytes()))

    def _offsets(self) -> memoryview:
        return numbers_in(view_of(self.offsets))

    def __iter__(self) -> Iterator[str]:
        text, offsets = view_of(self.text), self._offsets()
        return (str(text[a:b], "utf-8", "surrogatepass") for a, b in zip(offsets, offsets[1:]))

    def __eq__(self, other: object) -> Any:
        """Compare with a string value by value, as an array does, and with a list as a whole."""
        if isinstance(other, str):
            return self._equal_to(other.encode("utf-8", "surrogatepass"))
        if not isinstance(other, (TextColumn, list, tuple)):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else equal ^ True

    def _equal_to(self, value: bytes) -> "NDArray[Any]":
        import numpy as np

        offsets, text = np.asarray(self._offsets()), np.asarray(view_of(self.text))
        matching = np.flatnonzero(np.diff(offsets) == len(value))
        for at, byte in enumerate(value):
            matching = matching[text[offsets[matching] + at] == byte]
        mask = np.zeros(len(self), dtype=bool)
        mask[matching] = True
        return mask

    def isin(self, values: Iterable[str]) -> "NDArray[Any]":
        """Return a mask of the positions that hold one of these strings."""
        import numpy as np

        wanted = set(values)
        if isinstance(values, str) or not all(isinstance(value, str) for value in wanted):
            raise TypeError("isin takes a list of strings; for one string, use ==")
        return np.fromiter(map(wanted.__contains__, self), bool, len(self))

    def followed_by(self, other: "TextColumn") -> "TextColumn":
        import numpy as np

        ours, theirs = np.asarray(self._offsets()), np.asarray(other._offsets())
        offsets = np.append(ours, theirs[1:] + ours[-1])
        text = b"".join([view_of(self.text), view_of(other.text)])
        return TextColumn(freeze(text), freeze(offsets.tobytes()))

    def __repr__(self) -> str:
        shown = [*map(repr, self[:_SHOWN]), *["..."] * (len(self) > _SHOWN)]
        return f"<TextColumn of {len(self):,} values: {', '.join(shown)}>"

    def tolist(self) -> List[str]:
        """Return the values as a new list, as the numeric columns' method of this name does."""
        return list(self)
