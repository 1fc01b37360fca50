"""``samples``: a list to its users, with no object for each file until it is edited."""

import bisect
import itertools
import operator
import os
from typing import (
    Any,
    Iterator,
    List,
    MutableSequence,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
    Union,
)

from ....index import IndexView
from ....packed.numbers import Numbers


class ClassPaths(NamedTuple):
    """How a class's paths are written: from the root and the class's name as they were typed."""

    prefix: str
    folder_length: int  # the prefix replaces this many characters of a relative path
    suffix: str
    as_bytes: bool

    def path(self, relpath: str) -> Union[str, bytes]:
        path = self.prefix + relpath[self.folder_length :] + self.suffix
        return os.fsencode(path) if self.as_bytes else path


class RunLengthList:
    """Values that each repeat for a number of positions."""

    def __init__(self, values: Sequence[Any], counts: Sequence[int]) -> None:
        self._values = values
        self._counts = counts
        self._ends = list(itertools.accumulate(counts))

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, position: int) -> Any:
        return self._values[bisect.bisect_right(self._ends, position)]

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(map(itertools.repeat, self._values, self._counts))


class NumberedList:
    """A few values, and for each position the number of one of them."""

    def __init__(self, values: Sequence[Any], numbers: Numbers) -> None:
        self._values = values
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, position: int) -> Any:
        return self._values[self._numbers.values[position]]

    def __iter__(self) -> Iterator[Any]:
        return map(self._values.__getitem__, self._numbers.values)


ByClass = Union[RunLengthList, NumberedList]


class Pairs:
    """The ``(path, target)`` of each file of an index."""

    def __init__(self, index: IndexView, paths: ByClass, targets: ByClass) -> None:
        self.index = index
        self.targets = targets
        self._paths = paths

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, position: int) -> Tuple[Any, Any]:
        path = self._paths[position].path(os.fsdecode(self.index.relative(position)))
        return path, self.targets[position]

    def __iter__(self) -> Iterator[Tuple[Any, Any]]:
        return zip(map(ClassPaths.path, self._paths, self.index.relpaths()), self.targets)


class PackedList(MutableSequence[Any]):
    """Reads from packed items. The first edit unpacks them into a list, which it then wraps.

    Whatever makes a new list of a list, such as slicing or ``+``, makes a real one here too.
    """

    def __init__(self, items: Pairs) -> None:
        self._items: Union[Pairs, List[Any]] = items

    def _unpacked(self) -> List[Any]:
        if not isinstance(self._items, list):
            self._items = list(self._items)
        return self._items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __getitem__(self, key: Any) -> Any:
        items = self._items
        if isinstance(items, list):
            return items[key]
        if isinstance(key, slice):
            return [items[position] for position in range(len(items))[key]]
        position, length = operator.index(key), len(items)
        if not -length <= position < length:
            raise IndexError("list index out of range")
        return items[position % length]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._unpacked()[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._unpacked()[key]

    def insert(self, index: int, value: Any) -> None:
        self._unpacked().insert(index, value)

    def extend(self, values: Any) -> None:
        self._unpacked().extend(list(values))  # they may be this very list

    def clear(self) -> None:
        self._items = []

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        self._unpacked().sort(key=key, reverse=reverse)

    def copy(self) -> List[Any]:
        return list(self)

    __copy__ = copy

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, PackedList)):
            return NotImplemented
        return len(self) == len(other) and all(a is b or a == b for a, b in zip(self, other))

    def __add__(self, other: Any) -> Any:
        return [*self, *other] if isinstance(other, (list, PackedList)) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return [*other, *self] if isinstance(other, list) else NotImplemented

    def __mul__(self, times: int) -> List[Any]:
        return list(self) * times

    __rmul__ = __mul__

    def __imul__(self, times: int) -> "PackedList":  # type: ignore[misc]
        self._items = self * times
        return self

    def __repr__(self) -> str:
        return repr(list(self))


def pairs_in(samples: Any) -> Optional[Pairs]:
    """Return what ``samples`` is packed as, unless it has been edited or is someone's own list."""
    items = samples._items if isinstance(samples, PackedList) else None
    return items if isinstance(items, Pairs) else None
