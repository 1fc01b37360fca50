"""Tell one position from a selection of many, and check it, without importing numpy."""

import operator
from typing import Any


def is_position(key: Any) -> bool:
    return getattr(key, "ndim", 0) == 0 and (hasattr(key, "__index__") or _is_bool(key))


def _is_bool(key: Any) -> bool:
    return isinstance(key, bool) or str(getattr(key, "dtype", "")) in ("bool", "torch.bool")


def checked_position(key: Any, length: int, noun: str = "files") -> int:
    """Return the position as a Python int from 0. A negative one counts from the end."""
    if type(key) is not int:
        if _is_bool(key):
            raise TypeError(
                f"{key!r} is a bool, not a position; a mask has one value for each of the {noun},"
                " so check the comparison that gave this"
            )
        key = operator.index(key)
    if not -length <= key < length:
        raise IndexError(f"position {key} is outside {length} {noun}")
    return int(key % length)
