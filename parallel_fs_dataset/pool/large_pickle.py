"""Pickle with large byte strings set apart, so that they are not copied at each step.

Pickle's protocol 5 does this, but only from Python 3.8.
"""

import io
import pickle
from typing import Any, Callable, List, Optional, Tuple

_LARGE = 1 << 14


class _Pickler(pickle.Pickler):
    attachments: List[bytes]

    def persistent_id(self, value: Any) -> Optional[int]:
        if type(value) is not bytes or len(value) < _LARGE:
            return None
        self.attachments.append(value)
        return len(value)


class _Unpickler(pickle.Unpickler):
    fetch: Callable[[int], bytes]

    def persistent_load(self, size: int) -> bytes:
        return self.fetch(size)


def dump(value: Any) -> Tuple[bytes, List[bytes]]:
    file = io.BytesIO()
    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.attachments = []
    pickler.dump(value)
    return file.getvalue(), pickler.attachments


def load(pickled: bytes, fetch: Callable[[int], bytes]) -> Any:
    """``fetch`` is given each attachment's size, in order, and returns it."""
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.fetch = fetch
    return unpickler.load()
