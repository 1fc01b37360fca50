"""Check ``classes=``, and match its names with the folders or labels that were found."""

import errno
import numbers
import operator
import unicodedata
from typing import Any, Dict, Iterable, List, Mapping, Optional, Sequence

from ..errors import Message
from ..packed import encode_path
from ..system.user_warnings import warn

_EXAMPLES = 3


def checked_classes(classes: Any, of_folders: bool = True) -> Optional[Dict[str, int]]:
    """Turn a list of names, or a mapping of them to numbers, into a dict. None takes all."""
    if classes is None or (isinstance(classes, str) and classes == "auto"):
        return None
    if isinstance(classes, Mapping):
        pairs = list(classes.items())
    elif isinstance(classes, (str, bytes, set, frozenset)) or not hasattr(classes, "__iter__"):
        raise TypeError(
            "classes must be a list of folder names or labels, a mapping of them to numbers,"
            f" or 'auto', not a {type(classes).__name__}"
        )
    else:
        pairs = [(name, number) for number, name in enumerate(classes)]
    checked: Dict[str, int] = {}
    for name, number in pairs:
        if isinstance(name, numbers.Integral) and not of_folders:
            name = str(name)
        if not isinstance(name, str) or not isinstance(number, numbers.Integral):
            raise TypeError(f"classes must give names whole numbers, not {name!r}: {number!r}")
        if of_folders and (not name or "/" in name):
            raise ValueError(f"class {name!r} is not the name of a top-level folder or of a parent")
        if name in checked:
            raise ValueError(f"class {name!r} is given twice")
        checked[str(name)] = operator.index(number)
    if not checked:
        raise ValueError("classes is empty; pass None to take every folder")
    return dict(sorted(checked.items(), key=operator.itemgetter(1)))


def _composed(name: str) -> str:
    """Return one spelling for names that differ only in how Unicode composes them."""
    # Under an ASCII locale, a listed name holds its bytes escaped.
    return unicodedata.normalize("NFC", encode_path(name).decode("utf-8", "surrogateescape"))


def merged_names(sources: Iterable[Sequence[str]]) -> List[str]:
    """Return the sorted names of several sources. The first to have a name gives its spelling."""
    names: List[str] = []
    for own in sources:
        earlier = set(map(_composed, names))
        names += [name for name in own if _composed(name) not in earlier]
    return sorted(names, key=encode_path)


def match_names(found: Iterable[str], classes: Iterable[str]) -> Dict[str, str]:
    """Return the class of each found name that has one. An exact match comes first."""
    exact = {encode_path(name): name for name in classes}
    composed = {_composed(name): name for name in exact.values()}
    matches = (
        (name, exact.get(encode_path(name), composed.get(_composed(name)))) for name in found
    )
    return {name: match for name, match in matches if match is not None}


def examples(names: Sequence[str]) -> str:
    return ", ".join([*map(repr, names[:_EXAMPLES]), *["..."] * (len(names) > _EXAMPLES)])


def warn_of_unmatched(
    folders: Sequence[str], classes: Iterable[str], matches: Dict[str, str]
) -> None:
    """Either alone is usual. Together, they suggest that a class is spelt in two ways."""
    matched = set(matches.values())
    unmatched = [name for name in classes if name not in matched]
    left_out = [name for name in folders if name not in matches]
    if unmatched and left_out:
        warn(
            f"{len(unmatched):,} of the classes match no folder ({examples(unmatched)}), while"
            f" {len(left_out):,} folder(s) are left out ({examples(left_out)}); check the spelling"
            " in classes=, or leave those folders out with exclude="
        )


def no_class_found(classes: Iterable[str], found: Sequence[str], noun: str, root: str) -> OSError:
    cause = (
        f"no file found in the classes given (such as {next(iter(classes))!r})"
        f" but in {len(found):,} other {noun}(s) ({examples(found)})"
    )
    return FileNotFoundError(errno.ENOENT, Message(cause, "check classes="), root)
