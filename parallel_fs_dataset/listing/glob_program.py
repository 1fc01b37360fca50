"""Compile ``include`` and ``exclude`` for scanner/globs.c, which matches them in the fast walk.

A program is int32 words, one pattern after another:

    pattern    flags, the number of components, and the components
    component  its length in words, and its segments: the text between stars. ``**`` has none
    segment    its length in words, its length in characters, and a token for each character
    token      a code point, or ANY, or a kind of set, a number of ranges and the ends of each
"""

import re
from array import array
from typing import Iterable, List, Optional

from . import globs

_EXCLUDES, _ONLY_DIRECTORIES = 1, 2
_ANY, _SET, _NEGATED_SET = -1, -2, -3
_MOST_COMPONENTS = 63  # the automaton's state has 64 bits


def compile_globs(include: Iterable[str], exclude: Iterable[str]) -> Optional[bytes]:
    """Return the program, or None if a pattern is too deep for it."""
    words = array("i")
    for flags, patterns in ((0, include), (_EXCLUDES, exclude)):
        for pattern in patterns:
            components = globs.split_pattern(pattern)
            if len(components) > _MOST_COMPONENTS:
                return None
            words.extend([flags | _ONLY_DIRECTORIES * pattern.endswith("/"), len(components)])
            for component in components:
                words.extend(_with_length([] if component == "**" else _segments(component)))
    return words.tobytes()


def _with_length(words: List[int]) -> List[int]:
    return [1 + len(words), *words]


def _segments(glob: str) -> List[int]:
    segments: List[List[List[int]]] = [[]]
    for escaped, stars, one, negated, body, plain in globs.TOKEN.findall(glob):
        if stars:
            segments.append([])
        elif escaped or plain:
            segments[-1].append([ord(escaped or plain)])
        else:
            segments[-1].append([_ANY] if one else _set(negated, body))
    return [
        word
        for tokens in segments
        for word in _with_length([len(tokens), *(word for token in tokens for word in token)])
    ]


def _set(negated: str, body: str) -> List[int]:
    ends: List[str] = []
    for name, low, high in globs.SET_ITEM.findall(body):
        if name:
            members = re.findall(f"[{globs.CLASSES[name]}]", "".join(map(chr, range(128))))
            ends += [end for member in members for end in (member, member)]
        else:
            ends += [low[-1], (high or low)[-1]]
    return [_NEGATED_SET if negated else _SET, len(ends) // 2, *map(ord, ends)]
