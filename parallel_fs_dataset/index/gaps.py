"""WithGaps: what ``align(missing="keep")`` gives for an index that lacks some partners.

The gaps are kept outside the views, so no code that works on a view ever meets an absent row.
"""

import hashlib
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Optional, TypeVar, Union

import numpy as np

from ..packed.numbers import Numbers, read_only
from .group import Items
from .selecting import positions_for

if TYPE_CHECKING:
    from numpy.typing import NDArray

Value = TypeVar("Value")


class WithGaps:
    def __init__(self, present: Items, slots: Numbers) -> None:
        self.present = present
        self.slots = slots  # for each position: the next position in ``present``, or -1

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def root(self) -> str:
        return self.present.root

    def subset(self, key: Any) -> "Union[Items, WithGaps]":
        chosen = key if isinstance(key, slice) else positions_for(key, len(self))
        return with_gaps(self.present, self.slots.array[chosen])

    def spread(self, values: Iterable[Value]) -> Iterator[Optional[Value]]:
        """Yield a value of ``present`` for each position, and None for each gap."""
        remaining = iter(values)
        return (None if slot < 0 else next(remaining) for slot in self.slots.values)

    def filled(self, values: "NDArray[Any]", absent: Any) -> "NDArray[Any]":
        """Like ``spread``, for an array."""
        return read_only(np.append(values, absent)[self.slots.array])

    def positions_of(self, slots: "NDArray[np.int64]") -> "NDArray[np.int64]":
        """Turn positions in ``present`` into positions here. -1 stays."""
        return np.append(np.flatnonzero(self.slots.array >= 0), -1)[slots]

    def fingerprint(self) -> str:
        gaps = (self.slots.array < 0).tobytes()
        return hashlib.sha256(self.present.fingerprint().encode() + gaps).hexdigest()

    def refusal(self) -> ValueError:
        return ValueError(
            f"this index of {self.root!r} has {len(self) - len(self.present):,} absent partner(s),"
            " so it only serves in a dict source beside a complete one; split, group, join and"
            " save before align"
        )


def with_gaps(items: Items, positions: "NDArray[Any]") -> Union[Items, WithGaps]:
    """Return the items at these positions, where -1 is a gap."""
    found = positions >= 0
    present = items.subset(positions[found])
    if len(present) == len(positions):
        return present
    return WithGaps(present, Numbers.of(np.where(found, np.cumsum(found) - 1, -1)))
