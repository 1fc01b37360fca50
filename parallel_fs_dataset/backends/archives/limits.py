"""Refuse an archive whose compression, links or nesting would blow up.

Each limit is a fixed allowance plus a multiple of what the archive holds. The archives inside
an archive divide its allowance between them, so that nesting cannot multiply it.
"""

import errno

from ...errors import Message

DEEPEST_NESTING = 3  # archives around an archive

_MIB = 1 << 20
_UNPACKED_ALLOWANCE, _UNPACKED_RATIO = 256 * _MIB, 200
_INNER_ALLOWANCE, _INNER_RATIO = 16 * _MIB, 4
_LISTING_ALLOWANCE, _LISTING_BYTES_A_MEMBER = 16 * _MIB, 2048
_BYTES_A_FILE, _BYTES_A_FOLDER = 32, 320  # beside the name


def past_limit(cause: str) -> OSError:
    return OSError(errno.EFBIG, Message(cause, "if you trust it, unpack it and list the folder"))


class Limits:
    """The limits for one archive of ``size`` bytes, which has this share of the allowances."""

    def __init__(self, size: int, share: float = 1.0) -> None:
        self._size = size
        self._share = share

    def check_unpacked(self, size: int) -> None:
        limit = int(self._share * _UNPACKED_ALLOWANCE) + _UNPACKED_RATIO * self._size
        if size > limit:
            raise past_limit(
                f"its {self._size:,} bytes would unpack to more than the limit of {limit:,}"
            )

    def check_inner_archives(self, size: int, depth: int) -> None:
        """``size`` is theirs together. Links can make it greater than the archive's own."""
        if depth > DEEPEST_NESTING:
            raise past_limit(f"archives are nested deeper than the limit of {DEEPEST_NESTING}")
        limit = int(self._share * _INNER_ALLOWANCE) + _INNER_RATIO * self._size
        if size > limit:
            raise past_limit(f"its links repeat inner archives past the limit of {limit:,} bytes")

    def listing_budget(self, members: int, path_bytes: int) -> "ListingBudget":
        own = _LISTING_BYTES_A_MEMBER * members + 2 * path_bytes
        return ListingBudget(int(self._share * _LISTING_ALLOWANCE) + own)


class ListingBudget:
    """Counts what a listing will take, which links and deep paths can make far too much."""

    def __init__(self, limit: int) -> None:
        self._limit = self._left = limit

    def add_folder(self, name_bytes: int, files: int = 0) -> None:
        self._left -= _BYTES_A_FOLDER + name_bytes + _BYTES_A_FILE * files
        if self._left < 0:
            raise past_limit(
                f"its links or folders would make a listing past the limit of {self._limit:,} bytes"
            )
