"""A manifest's other columns, held without a Python object for each file.

A column is a ``TextColumn``, or a read-only 1-D numpy array of int64, float64 or bool.
"""

import itertools
import operator
from typing import TYPE_CHECKING, Any, Iterable, Iterator, List, Sequence, Union, overload

from ..packed import numbers_in, pack_numbers
from ..system.shared_memory import Frozen, freeze, view_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

Column = Union["TextColumn", "NDArray[Any]"]

_SHOWN = 5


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
        encoded = [value.encode("utf-8", "surrogatepass") for value in values]
        offsets = pack_numbers(itertools.accumulate([0, *map(len, encoded)]))
        return cls(freeze(b"".join(encoded)), freeze(offsets))

    def __len__(self) -> int:
        return len(view_of(self.offsets)) // 8 - 1

    @overload
    def __getitem__(self, key: int) -> str: ...

    @overload
    def __getitem__(self, key: "Union[slice, Sequence[int], NDArray[Any]]") -> "TextColumn": ...

    def __getitem__(self, key: Any) -> Union[str, "TextColumn"]:
        every = range(len(self))
        if isinstance(key, slice):
            return self.of(self._decoded(every[key]))
        if getattr(key, "ndim", 0) == 0 and hasattr(key, "__index__"):
            if not -len(every) <= operator.index(key) < len(every):
                raise IndexError(f"position {key} is outside {len(every)} values")
            return next(self._decoded([every[key]]))
        from .selecting import positions_for

        return self.of(self._decoded(positions_for(key, len(every)).tolist()))

    def _decoded(self, positions: Iterable[int]) -> Iterator[str]:
        text, offsets = view_of(self.text), numbers_in(view_of(self.offsets))
        return (str(text[offsets[i] : offsets[i + 1]], "utf-8", "surrogatepass") for i in positions)

    def __iter__(self) -> Iterator[str]:
        return self._decoded(range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (TextColumn, list, tuple)):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        shown = [*map(repr, self[:_SHOWN]), *["..."] * (len(self) > _SHOWN)]
        return f"<TextColumn of {len(self):,} values: {', '.join(shown)}>"

    def tolist(self) -> List[str]:
        """Return the values as a new list, as the numeric columns' method of this name does."""
        return list(self)
