"""Turn the values of a key function into bytes, the same in every run and on every Python."""

from __future__ import generator_stop

import numbers
import os
from typing import Any, Callable, Iterable, Iterator, List

from ..packed import encode_path, pack

KeyFunction = Callable[[Any], Any]


def check_key_function(key: Any) -> None:
    if key is not None and not callable(key):
        raise TypeError(f"key must be a function of the relative path, not {key!r}")


def call_on_each(function: KeyFunction, arguments: Iterable[Any]) -> Iterator[Any]:
    """Like ``map``, which a StopIteration from a user's function would cut short in silence."""
    for argument in arguments:
        yield function(argument)


def encode_keys(values: Iterable[Any], arguments: Iterable[Any]) -> List[bytes]:
    """Encode each value. ``arguments`` are what the function was given, for the error."""
    return list(map(_encode, values, arguments))


def _encode(value: Any, argument: Any) -> bytes:
    if isinstance(value, str):
        return encode_path(value)
    if isinstance(value, (bytes, os.PathLike)):
        return _encode(os.fsdecode(value), argument)
    if isinstance(value, numbers.Integral):
        return b"%d" % int(value)
    if isinstance(value, (tuple, list)):
        return b"\0".join(_encode(part, argument) for part in value)
    raise TypeError(
        f"key gave {value!r} for {argument!r}; it must give a string, bytes, a path,"
        " a whole number or a tuple of these"
    )


def escape_ones(packed: bytes) -> bytes:
    """Make packed paths comparable with the result of ``pack_keys``."""
    return packed.replace(b"\1", b"\1\2")


def pack_keys(keys: List[bytes]) -> bytes:
    """Pack encoded keys. Those of tuples hold NULs, which are escaped with the byte 1."""
    packed = pack(keys)
    if packed.count(0) == len(keys):
        return escape_ones(packed)
    return pack(escape_ones(key).replace(b"\0", b"\1\1") for key in keys)
