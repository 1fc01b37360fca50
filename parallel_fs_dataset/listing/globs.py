"""Patterns as in gitignore, without ``!``, on paths relative to the root.

A pattern with a slash before its end is anchored at the root; any other matches at every depth.
One that ends in a slash matches directories only. One that matches a directory covers all in it.
"""

import re
from typing import Iterable, List, Optional, Pattern

from ..errors import Message, option, text

TOKEN = re.compile(r"\\(.)|(\*+)|(\?)|\[([!^]?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*)\]|(.)", re.DOTALL)
SET_ITEM = re.compile(r"\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_ANY_DIRECTORIES = "(?:[^/]*/)*"


def as_text(path: bytes) -> str:
    """Decode for matching, the same in every locale: ``?`` is one UTF-8 character."""
    return path.decode("utf-8", "surrogateescape")


def _set(negated: str, body: str) -> str:
    items = []
    for name, low, high in SET_ITEM.findall(body):
        ends = [re.escape(end[-1]) for end in (low, high) if end]
        items.append(CLASSES[name] if name else "-".join(ends))
    return f"(?!/)[{'^' if negated else ''}{''.join(items)}]"


def _component(glob: str) -> str:
    pieces = [""]  # those between stars
    for escaped, stars, one, negated, body, plain in TOKEN.findall(glob):
        if stars:
            pieces.append("")
        elif escaped or plain:
            pieces[-1] += re.escape(escaped or plain)
        else:
            pieces[-1] += "[^/]" if one else _set(negated, body)
    return "[^/]*".join(pieces)


def split_pattern(pattern: str) -> List[str]:
    """Return the pattern's components from the root on. The last is never ``**``."""
    pattern = as_text(pattern.encode("utf-8", "surrogateescape"))
    globs = [glob for glob in pattern.split("/") if glob not in ("", ".")]
    if "/" not in pattern.rstrip("/"):
        globs.insert(0, "**")
    if globs[-1:] == ["**"]:
        globs.append("*")
    return globs


def _components(pattern: str) -> List[Optional[str]]:
    """Return an expression for each component of the pattern, and None for ``**``."""
    return [None if glob == "**" else _component(glob) for glob in split_pattern(pattern)]


def _any_of(expressions: Iterable[str]) -> Pattern[str]:
    return re.compile("|".join(f"(?:{one})" for one in expressions) or "(?!)", re.DOTALL)


class GlobSet:
    """The paths that some patterns cover. A directory's path ends in a slash."""

    def __init__(self, patterns: Iterable[str]) -> None:
        expressions = []
        self._file_patterns = []
        for pattern in patterns:
            *above, last = _components(pattern)
            lead = "".join(_ANY_DIRECTORIES if part is None else part + "/" for part in above)
            if pattern.endswith("/"):
                expressions.append(f"{lead}{last}/")
            else:
                expressions.append(rf"{lead}{last}(?:/|\Z)")
                self._file_patterns.append((_any_of([lead]).fullmatch, str(last)))
        self.has = _any_of(expressions).match

    def among(self, directory: str, names: List[str]) -> bytes:
        """Return 1 or 0 for each file of one directory, matching the directory only once."""
        if self.has(directory):
            return b"\1" * len(names)
        lasts = [last for reaches, last in self._file_patterns if reaches(directory)]
        if not lasts:
            return bytes(len(names))
        return bytes(map(bool, map(_any_of(lasts).fullmatch, names)))


def leading_to(patterns: Iterable[str]) -> Pattern[str]:
    """Match the directories in or below which a pattern could match."""
    expressions = []
    for pattern in patterns:
        expression = ""
        for part in reversed(_components(pattern)):
            expression = "" if part is None else rf"(?:\Z|{part}/{expression})"
        expressions.append(expression)
    return _any_of(expressions)


def check_pattern(name: str, pattern: str) -> None:
    """Refuse a pattern of the option with this name."""
    shown = text("{} pattern {}", name, repr(pattern))
    if pattern.startswith("!"):
        both = text("use {} and {} together", option("include"), option("exclude"))
        advice = text("{}, or write '\\!' for the character", both)
        raise ValueError(Message(text("{}: '!' is not supported", shown), advice))
    if pattern.strip("/") in ("", ".") or ".." in pattern.split("/"):
        raise ValueError(text("{} names nothing below the root", shown))
    try:
        GlobSet([pattern])
    except (KeyError, ValueError, re.error):
        raise ValueError(Message(text("{} is malformed", shown), "check each [...]")) from None
