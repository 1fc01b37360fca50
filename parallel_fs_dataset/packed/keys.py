"""Look up, cut, rank and hash packed paths. Other packages take ``scanner.keys`` from here."""

from typing import Iterable

from ..scanner.keys import *  # noqa: F403


def joined(chunks: Iterable[bytes]) -> bytearray:
    """Join chunks, letting go of each. ``bytes.join`` would hold them all beside its result."""
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
    return whole
