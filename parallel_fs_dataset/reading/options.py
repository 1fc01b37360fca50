"""The reading options of every dataset."""

import math
import numbers
import os
import re
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Union

from ..backends import is_url
from ..backends.reader import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from .cache import LocalCache

Folder = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]", None]
Size = Union[int, float, str, None]

READ_ARGUMENTS = ("read_timeout", "local_cache", "local_cache_size")

_SIZE = re.compile(r"\s*(\d+(?:\.\d*)?)\s*(?:([kmgtp])(i?))?b?\s*", re.IGNORECASE)


class ReadOptions(NamedTuple):
    timeout: float = DEFAULT_TIMEOUT  # infinite for none
    cache: "Optional[LocalCache]" = None


def read_options(
    read_timeout: Any = DEFAULT_TIMEOUT, local_cache: Any = None, local_cache_size: Any = None
) -> ReadOptions:
    """Check the options, without touching the cache's folder."""
    timeout = math.inf if read_timeout is None else _seconds(read_timeout)
    if local_cache is None:
        if local_cache_size is not None:
            raise ValueError("local_cache_size has no cache to limit; pass local_cache= as well")
        return ReadOptions(timeout)
    from .cache import cache_in

    size = None if local_cache_size is None else _bytes(local_cache_size)
    return ReadOptions(timeout, cache_in(_folder(local_cache), size))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _seconds(value: Any) -> float:
    if not _is_number(value):
        raise TypeError(f"read_timeout must be a number of seconds or None, not {value!r}")
    if not value > 0:
        raise ValueError(f"read_timeout must be above 0, not {value}; None waits for ever")
    return float(value)


def _folder(value: Any) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"local_cache must be the path of a folder, not {value!r}")
    folder = os.fsdecode(value)
    if not folder or "\0" in folder or is_url(folder):
        raise ValueError("local_cache must be a folder on this node's disk, such as '/tmp/cache'")
    return folder


def _bytes(value: Any) -> int:
    problem = f"local_cache_size must be a number of bytes or a size such as '200G', not {value!r}"
    if isinstance(value, str):
        match = _SIZE.fullmatch(value)
        if not match:
            raise ValueError(problem)
        number, unit, binary = match.groups()
        power = " kmgtp".index((unit or " ").lower())
        return int(float(number) * (1024 if binary else 1000) ** power)
    if not _is_number(value):
        raise TypeError(problem)
    if not 0 <= value < math.inf:
        raise ValueError(problem)
    return int(value)
