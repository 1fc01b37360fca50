"""Expand the braces of a pattern, as fd does: ``*.{jpg,png}`` is ``*.jpg`` and ``*.png``.

Each pair of braces also stands for itself, so a name that really has them still matches. Patterns
are expanded when the options are checked. A cache's key therefore holds the expanded patterns,
and a cache that was made when braces were plain characters is not used for the new meaning.
"""

import itertools
import re
from typing import List, Optional, Sequence, Tuple

MOST_PATTERNS = 4096
MOST_BRACES = 32

# An escaped character and a [set] are single tokens, so braces and commas in them are plain.
_TOKEN = re.compile(r"\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\/])*\]|.", re.DOTALL)
_RANGE = re.compile(r"([0-9]{1,18})\.\.([0-9]{1,18})")


def expand(option: str, pattern: str) -> List[str]:
    """Return patterns without choices that together match what this one does."""
    tokens = _TOKEN.findall(pattern)
    try:
        _require(tokens.count("{") <= MOST_BRACES)
        return _expand(tokens)
    except OverflowError:
        raise ValueError(
            f"{option} pattern {pattern!r} has over {MOST_PATTERNS:,} choices or {MOST_BRACES}"
            " pairs of braces; use [0-9] or * in place of some"
        ) from None


def _require(within_limit: bool) -> None:
    if not within_limit:
        raise OverflowError


def _expand(tokens: Sequence[str]) -> List[str]:
    patterns, at = [""], 0
    while at < len(tokens):
        end, choices = _braces_at(tokens, at) or (at + 1, [tokens[at]])
        _require(len(patterns) * len(choices) <= MOST_PATTERNS)
        patterns = [before + choice for before, choice in itertools.product(patterns, choices)]
        at = end
    return patterns


def _braces_at(tokens: Sequence[str], start: int) -> Optional[Tuple[int, List[str]]]:
    """Return where the braces that open here end, and their choices. None if none open here."""
    if tokens[start] != "{" or "".join(tokens[start : start + 2]) == "{}":
        return None
    depth, borders = 0, [start]
    for at in range(start, len(tokens)):
        depth += (tokens[at] == "{") - (tokens[at] == "}")
        if depth == 0 or (depth == 1 and tokens[at] == ","):
            borders.append(at)
        if depth == 0:
            parts = [tokens[low + 1 : high] for low, high in zip(borders, borders[1:])]
            choices = [each for part in parts for each in _numbers(part) or _expand(part)]
            itself = (f"\\{t}" if t in ("{", "}") else t for t in tokens[start : at + 1])
            return at + 1, [*choices, "".join(itself)]
    return None


def _numbers(tokens: Sequence[str]) -> List[str]:
    """Expand a range such as ``008..011``, in which sets of shards are often named."""
    match = _RANGE.fullmatch("".join(tokens))
    if not match:
        return []
    low, high = sorted(map(int, match.groups()))
    _require(high - low < MOST_PATTERNS)
    width = max(len(end) if end.startswith("0") else 0 for end in match.groups())
    return [str(number).zfill(width) for number in range(low, high + 1)]
