"""Guess a key that cuts the rest of a range in two, from the one page that has been seen.

Keys are read as numbers, each position in the alphabet that the page suggests for it, so that
"img_0999" is followed by "img_1000". The page's width then says how many pages the rest may hold.
A guess decides only speed: any key inside the range gives the same listing.
"""

import bisect
import itertools
import string
from typing import List, Optional, Sequence, Set

_SAMPLES = 48
_GALLOP = 7  # an open range is cut this many times as far ahead as the listing has come
_FEWEST_PAGES = 3  # that are worth a cut, which costs a request
# A rest that looks wider than this is mostly a gap, as between two folders. Halving it would find
# nothing, many times over, so it is cut near the keys that are known.
_MOST_PAGES_HALVED = 512
_NEAR_PAGES = 32

_DIGITS = set(string.digits.encode())
_CASES = (string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
# UTF-8's later bytes, and its first bytes of two and of three.
_UTF8 = (range(0x80, 0xC0), range(0xC2, 0xE0), range(0xE1, 0xED))


def _alphabet(seen: Set[int]) -> List[int]:
    """Return the bytes that may stand where these did. Of constants, only a digit may change."""
    letters = seen | _DIGITS if seen & _DIGITS else set(seen)
    if len(seen) > 1:
        is_hex = bool(seen & _DIGITS) and all(seen.isdisjoint(case[6:]) for case in _CASES)
        for kind in (*(case[:6] if is_hex else case for case in _CASES), *_UTF8):
            if not seen.isdisjoint(kind):
                letters.update(kind)
    return sorted(letters)


class _Numerals:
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


def cut_for(
    page: Sequence[bytes], after: bytes, end: Optional[bytes], origin: bytes
) -> Optional[bytes]:
    """Return a key between the page's last and ``end``, or None if the rest looks short.

    The page holds the sorted keys that follow ``after``. ``origin`` is the listing's first key.
    """
    first, last = page[0], page[-1]
    samples = page[:: 1 + len(page) // _SAMPLES]
    numerals = _Numerals([*samples, last, after, end or b"", origin])
    here = numerals.number(last)
    # This takes in any gap before the page, so it is the better measure across folders.
    stride = max(1, here - numerals.number(after or first))
    if end is None:
        come = max(stride, here - numerals.number(origin))
        ahead = min(_GALLOP * come, numerals.highest - here)
    else:
        rest = numerals.number(end) - here
        if rest < _FEWEST_PAGES * (here - numerals.number(first)):
            return None
        ahead = rest // 2 if rest < _MOST_PAGES_HALVED * stride else _NEAR_PAGES * stride
    cut = numerals.key(here + ahead)
    return cut if last < cut and (end is None or cut < end) else None
