"""Find the column of paths, by ``column=``, by its name, or by what it holds."""

import re
from typing import Any, Dict, List, Optional, Sequence

from .sheet import Manifest, brief

EXTENSION = r"\.(?:[A-Za-z]\w{0,7}|\d[A-Za-z]\w?)"
SAMPLE_ROWS = 50

_HAS_EXTENSION = re.compile(EXTENSION + r"\Z")
_PLAINEST = {"path", "filepath"}
_USUAL = {
    *_PLAINEST,
    *("relpath", "relativepath", "abspath", "absolutepath", "fullpath", "pathname"),
    *("file", "filename", "fname", "url", "uri"),
    *("image", "img", "imagename", "imgname", "audio", "wav", "video"),
}
_USUAL_ENDING = re.compile(r"(path|filename|(?<!pro)file|url|uri)s?\Z")


def plain(name: str) -> str:
    """Drop what people vary in a column's name: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).lower()


def has_extension(text: str) -> bool:
    return bool(_HAS_EXTENSION.search(text.rstrip()[-10:]))


def resembles_path(value: Any) -> bool:
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        return False
    has_folder = ("/" in value or "\\" in value) and not re.search(r"\s", value.strip())
    is_date_or_blank = re.fullmatch(r"(?i)[\d/\s]*|#?n/a", value)
    return has_extension(value) or (has_folder and not is_date_or_blank)


def _is_usual(name: str) -> bool:
    return plain(name) in _USUAL or re.sub(r"s\Z", "", plain(name)) in _USUAL


def names_paths(manifest: Manifest, name: str) -> bool:
    """Say whether this could be the heading of the column of paths."""
    if isinstance(manifest.column, str) and plain(name) == plain(manifest.column) != "":
        return True
    if "/" in name or "\\" in name or len(name) > 40:
        return False
    return _is_usual(name) or bool(_USUAL_ENDING.search(plain(name)))


def path_column(manifest: Manifest, names: Sequence[str], columns: Sequence[Sequence[Any]]) -> int:
    """Return the position of the column of paths. A column without a heading is named ""."""
    if manifest.column is not None:
        return _asked_for(manifest, names)
    filled = [at for at, column in enumerate(columns) if names[at] or any(column[:SAMPLE_ROWS])]
    named = [at for at in filled if names_paths(manifest, names[at])]
    fitting = [at for at in filled if _holds_paths(columns[at])]
    plainest = [at for at in named if plain(names[at]) in _PLAINEST]
    # "path" beside "mask_path" is plain enough, but not beside "filename".
    rivals = [at for at in named if at in fitting and _is_usual(names[at]) and at not in plainest]
    if plainest and not rivals:
        candidates = plainest
    else:
        candidates = [at for at in named if at in fitting] or sorted({*named, *fitting}) or filled
    if len(candidates) == 1:
        return candidates[0]
    if named or fitting:
        cause = f"it is ambiguous which column holds the paths: {_listed(names, candidates)}"
    else:
        cause = f"no column seems to hold paths, of {_listed(names, range(len(names)))}"
    raise manifest.error(cause + "; choose one with column=")


def _holds_paths(column: Sequence[Any]) -> bool:
    sample = column[:SAMPLE_ROWS]
    return 2 * sum(map(resembles_path, sample)) > len(sample)


def _asked_for(manifest: Manifest, names: Sequence[str]) -> int:
    wanted, every = manifest.column, range(len(names))
    if isinstance(wanted, str):
        matches = [at for at in every if names[at] == wanted]
        matches = matches or [at for at in every if plain(names[at]) == plain(wanted) != ""]
    else:
        matches = [at for at in every if wanted in (at, at - len(names))]
    if len(matches) == 1:
        return matches[0]
    if matches:
        cause = f"column {wanted!r} is ambiguous: give one of the positions {matches} instead"
        raise manifest.error(cause)
    raise manifest.error(f"there is no column {wanted!r}; it has {_listed(names, every)}")


def _listed(names: Sequence[str], positions: Sequence[int]) -> str:
    shown = [brief(names[at]) if names[at] else f"column {at}" for at in positions[:12]]
    return ", ".join(shown + ["..."] * (len(positions) > 12)) or "no columns"


def other_columns(
    names: Sequence[str], columns: Sequence[List[Any]], paths_at: Optional[int]
) -> Dict[str, List[Any]]:
    """Give every other column a name of its own. One with no heading and no values is padding."""
    others = [at for at, name in enumerate(names) if at != paths_at and (name or any(columns[at]))]
    named: Dict[str, List[Any]] = {}
    for at in others:
        name = names[at] or ("label" if len(others) == 1 and not any(names) else f"column_{at}")
        while name in named:
            name += f"_{at}"
        named[name] = columns[at]
    return named
