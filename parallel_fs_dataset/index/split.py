"""Split an index so that a file's side depends on its own name and the seed, and on nothing else.

A model is only as honest as its validation set, so ``split_hash`` and the way its value picks a
side never change: not with a release, a Python or a numpy version. Test vectors pin both.
"""

import hashlib
import itertools
import numbers
import os
from typing import TYPE_CHECKING, Any, Callable, Iterable, List, Mapping, Optional, Sequence

import numpy as np

from ..packed import encode_path, unpack
from .find import distinct_files
from .view import IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TOLERANCE = 1e-6  # lets float32 fractions pass


def split_hash(keys: Iterable[bytes], seed: int) -> "NDArray[np.float64]":
    """Give each key a point in [0, 1): the first 53 bits of the SHA-256 of ``<seed>:<key>``."""
    lead, sha256 = b"%d:" % seed, hashlib.sha256
    digests = b"".join([sha256(lead + key).digest() for key in keys])
    bits = np.frombuffer(digests, dtype=">u8")[::4] >> np.uint64(11)
    return np.asarray(bits / 2.0**53, dtype=np.float64)


def split(
    index: IndexView, fractions: Sequence[float], seed: int, key: Optional[Callable[[str], Any]]
) -> List[IndexView]:
    """Return a sub-index for each fraction, each in the index's own order."""
    borders = _borders(fractions)
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise TypeError(f"seed must be a whole number, not {seed!r}")
    if key is not None and not callable(key):
        raise TypeError(f"key must be a function of the relative path, not {key!r}")
    files, held = distinct_files(index)
    keys = (unpack(chunk) if key is None else _keys(chunk, key) for chunk in files.packed_paths())
    points = np.concatenate([np.empty(0), *(split_hash(chunk, seed) for chunk in keys)])
    by_position = np.searchsorted(borders, points, "right")[held]
    return [index.subset(by_position == side) for side in range(len(borders))]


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


def _keys(packed: bytes, key: Callable[[str], Any]) -> List[bytes]:
    return [_as_bytes(key(relpath), relpath) for relpath in os.fsdecode(packed[:-1]).split("\0")]


def _as_bytes(value: Any, relpath: str) -> bytes:
    """Spell a key. Types whose text could differ between runs or Pythons are refused."""
    if isinstance(value, str):
        return encode_path(value)
    if isinstance(value, (bytes, os.PathLike)):
        return _as_bytes(os.fsdecode(value), relpath)
    if isinstance(value, numbers.Integral):
        return b"%d" % int(value)
    if isinstance(value, (tuple, list)):
        return b"\0".join(_as_bytes(part, relpath) for part in value)
    raise TypeError(
        f"key gave {value!r} for {relpath!r}; it must give a string, bytes, a path,"
        " a whole number or a tuple of these"
    )
