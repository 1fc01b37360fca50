"""Guess a key that splits the rest of a range in two, from the one page that has been seen.

Keys are read as numbers, each position in the alphabet that the page suggests for it, so that
"img_0999" is followed by "img_1000". The page's width then says how many pages the rest may hold.
A guess decides only speed: any key inside the range gives the same listing.
"""

import bisect
import itertools
import string
from typing import List, Optional, Sequence, Set

_SAMPLES = 48
_GROWTH = 7  # a range with no end is split this many times the distance listed so far ahead
_FEWEST_PAGES = 3  # a split costs a request, so a shorter remainder is not split
# A remainder that looks wider than this is mostly empty, like the gap between two folders. Halving
# it would give many empty ranges, so it is split close to the known keys.
_MOST_PAGES_HALVED = 512
_NEAR_PAGES = 32

_DIGITS = set(string.digits.encode())
_CASES = (string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
# UTF-8's later bytes, and its first bytes of two and of three.
_UTF8 = (range(0x80, 0xC0), range(0xC2, 0xE0), range(0xE1, 0xED))


def _alphabet(seen: Set[int]) -> List[int]:
    """Guess the bytes that can occur at one position. A lone byte is fixed, unless a digit."""
    letters = seen | _DIGITS if seen & _DIGITS else set(seen)
    if len(seen) > 1:
        is_hex = bool(seen & _DIGITS) and all(seen.isdisjoint(case[6:]) for case in _CASES)
        for kind in (*(case[:6] if is_hex else case for case in _CASES), *_UTF8):
            if not seen.isdisjoint(kind):
                letters.update(kind)
    return sorted(letters)


class _KeyNumbering:
    def __init__(self, keys: Sequence[bytes]) -> None:
        columns = itertools.zip_longest(*keys, fillvalue=0)
        self._alphabets = [_alphabet(set(column) - {0}) for column in columns]
        self.highest = self.number(bytes(letters[-1] for letters in self._alphabets))

    def number(self, key: bytes) -> int:
        number = 0
        for letters, letter in zip(self._alphabets, key.ljust(len(self._alphabets), b"\0")):
            number = number * len(letters) + bisect.bisect_left(letters, letter)
        return number

    def key(self, number: int) -> bytes:
        backwards = bytearray()
        for letters in reversed(self._alphabets):
            number, digit = divmod(number, len(letters))
            backwards.append(letters[digit])
        return backwards[::-1].decode("utf-8", "ignore").encode()


def guess_split(
    page: Sequence[bytes], after: bytes, end: Optional[bytes], first_key: bytes
) -> Optional[bytes]:
    """Return a key between the page's last and ``end``, or None if the rest looks short.

    The page holds the sorted keys that follow ``after``. ``first_key`` begins the listing.
    """
    first, last = page[0], page[-1]
    samples = page[:: 1 + len(page) // _SAMPLES]
    numbering = _KeyNumbering([*samples, last, after, end or b"", first_key])
    here = numbering.number(last)
    # The stride includes any gap before the page, so it holds better across folders.
    stride = max(1, here - numbering.number(after or first))
    if end is None:
        listed = max(stride, here - numbering.number(first_key))
        ahead = min(_GROWTH * listed, numbering.highest - here)
    else:
        rest = numbering.number(end) - here
        if rest < _FEWEST_PAGES * (here - numbering.number(first)):
            return None
        ahead = rest // 2 if rest < _MOST_PAGES_HALVED * stride else _NEAR_PAGES * stride
    cut = numbering.key(here + ahead)
    return cut if last < cut and (end is None or cut < end) else None
