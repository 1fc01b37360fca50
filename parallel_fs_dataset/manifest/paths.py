"""Make paths of a table's cells, and write them as the storage does.

On Linux a backslash, a closing space and a byte that is not UTF-8 can all be part of a name, so the
text alone cannot tell whether a path was changed on its way into the manifest. Paths in doubt are
looked up with each combination of the changes undone, and the paths as written win a tie.
"""

import functools
import itertools
import os
import re
import unicodedata
import urllib.parse
from typing import Any, Callable, Dict, List, NamedTuple, Sequence, Tuple

from ..packed import DIRECTORY, FILE
from .table import FIELD, Form, Key, Manifest, Table, brief, spread
from .values import as_text

Sample = Dict[bytes, int]  # paths, with their lines

_SAMPLED = 16


class Paths(NamedTuple):
    text: str  # a NUL, then each path and a NUL
    lines: Sequence[int]
    encoding: str  # what gives back the file's own bytes, which may be the name on the storage

    def each(self) -> List["Paths"]:
        pairs = zip(self.text.split("\0")[1:], self.lines)
        return [Paths(f"\0{path}\0", (line,), self.encoding) for path, line in pairs]


def plain(name: str) -> str:
    """Drop what people vary in a column's name: case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name).lower()


def find_column(manifest: Manifest, form: Form, wanted: Key) -> Key:
    keys = list(form.sample.columns)
    if isinstance(wanted, int):
        keys = keys[: len(form.headings)] if form.typed else keys
        matches = keys[wanted:][:1] if wanted >= -len(keys) else []
    else:
        alike = [key for key in keys if isinstance(key, str) and plain(key) == plain(wanted) != ""]
        exact = [wanted] * max(form.headings.count(wanted), wanted in keys)
        matches = [*(exact or alike)]
    if len(matches) > 1:
        raise manifest.error(f"column {wanted!r} is ambiguous", "give its position instead")
    if not matches:
        advice = f"choose from {', '.join(map(brief, keys[:12]))}, or state header= or delimiter="
        raise manifest.error(f"there is no column {wanted!r}", advice)
    return matches[0]


def texts(manifest: Manifest, form: Form, table: Table, key: Key) -> List[str]:
    """Return a path for each row, or "" if the row has none."""
    absent: Any = [None] * len(table.lines)
    template, paths = manifest.options.template, list(table.columns.get(key, absent))
    if template is not None:
        keys = [key if x == "" else find_column(manifest, form, x) for x in manifest.options.fields]
        columns = (table.columns.get(key, absent) for key in keys)
        rows = zip(*([as_text(cell).strip() for cell in column] for column in columns))
        pattern = FIELD.sub("%s", template.replace("%", "%%"))
        paths = [pattern % row if all(row) else "" for row in rows]
    elif form.typed and set(map(type, paths)) != {str}:
        for cell, line in zip(paths, table.lines):
            if not isinstance(cell, (str, bytes, type(None))):
                raise manifest.error(f"{brief(cell)} is not a path", "state template=", line)
        paths = list(map(as_text, paths))
    return [path and form.folder + path for path in paths] if form.folder else paths


def joined(manifest: Manifest, paths: List[str], lines: Sequence[int]) -> Paths:
    text = "\0".join(["", *paths, ""])
    if text.count("\0") > len(paths) + 1 or len(text.encode("utf-8", "ignore")) != len(text):
        for path, line in zip(paths, lines):
            if re.search("[\0\ud800-\udc7f\udd00-\udfff]", path):
                raise manifest.error(f"{brief(path)} is not a path", "state column=", line)
    return Paths(text, lines, manifest.encoding)


class _Change(NamedTuple):
    undo: Callable[[str], str]  # of the joined paths
    likely: bool = False  # it is undone if the storage cannot tell


Changes = Sequence[_Change]


def _sub(trace: str, pattern: str, new: str) -> Callable[[str], str]:
    """A pattern is slow to search for, so it is tried only where one of these characters is."""
    return lambda text: re.sub(pattern, new, text) if any(x in text for x in trace) else text


def _unescaped(text: str) -> str:
    return text if "%00" in text else urllib.parse.unquote(text, errors="surrogateescape")


def _changes(manifest: Manifest, form: Form, head: str) -> List[_Change]:
    """Return what may have happened to the paths, in the order in which to undo it."""
    root, half = manifest.lookups.root, (head.count("\0") - 1) / 2
    is_edited = manifest.from_windows or len(form.sample.columns) > 1
    has_backslashes = manifest.from_windows or ("/" not in head and head.count("\\") > half)
    padding = r"(?<=\0)[ \t]+(?=[^ \t\0])|(?<=[^ \t\r\0])[ \t\r]+(?=\0)"
    changes = [
        _Change(str, is_edited or bool(manifest.options.encoding)),  # See ``_undone``.
        _Change(_sub("\x1b", r"\x1b\[[\d;]*m", ""), True),  # a terminal's colours
        _Change(_sub(" \t\r", padding, ""), is_edited or "\r" in head or head.count(" \0") > half),
        _Change(_sub('"', r'\0"([^\0]+)"(?=[ \r]*\0)', "\0\\1"), form.path_at is not None),
        _Change(_sub("*", r"\0\*", "\0"), form.delimiter == " "),  # from md5sum -b
        _Change(_sub("\\", r"\\", "/"), has_backslashes),
        _Change(_sub("+", r"\+", " ")),
        _Change(_unescaped),
        _Change(_sub("~", r"\0~/", "\0" + os.path.expanduser("~/").replace("\\", r"\\")), True),
    ] * (form.delimiter != "\0")  # No editor or spreadsheet writes that form.
    changes += [_Change(functools.partial(unicodedata.normalize, x)) for x in ("NFC", "NFD")]
    if manifest.options.old_root is not None:
        return changes
    if form.folder:  # It may be another machine's.
        is_outside = root is not None and not form.folder.startswith(root.prefix)
        return [*changes, _Change(lambda x: x.replace("\0" + form.folder, "\0"), is_outside)]
    if head[1] == "/" and not (root and head.startswith(root.prefix, 1)):
        changes.append(_Change(_sub("/", r"\0/", "\0")))
    # The paths from "find ROOT" start with the root's last components.
    first = re.sub(r"\A(\.\.?/)+", "", head.replace("\\", "/")[1:]).partition("\0")[0]
    climb, prefix = head[1 : head.index("\0", 1) - len(first)], root.prefix if root else ""
    for slash in re.finditer("/(?=[^/])", prefix):
        if (first.rstrip("\r") + "/").startswith(prefix[slash.end() :]):
            above = prefix[: slash.end()].replace("\\", r"\\")
            pattern = rf"\0{re.escape(climb)}(?![/\0]|\Z|\w+://)"
            return [*changes, _Change(_sub("\0", pattern, "\0" + above))]
    return changes


def _undone(manifest: Manifest, paths: Paths, changes: Changes) -> bytes:
    """Return the paths packed, in the file's own bytes unless the change ``str`` is among these."""
    text, _, encoding = paths
    for change in changes:
        text, encoding = change.undo(text), "utf_8" if change.undo is str else encoding
    if manifest.options.old_root is not None:
        parts = re.split(r"[/\\]", os.fsdecode(manifest.options.old_root).rstrip("/\\"))
        old_root = r"[/\\]".join(map(re.escape, parts))
        text = re.sub(rf"\0(?:\./)?{old_root}(?:[/\\]+|(?=\0))", "\0./", text)
    return text[1:].encode(encoding, "surrogateescape" if encoding == "utf_8" else "replace")


def _touched(manifest: Manifest, form: Form, pieces: List[Paths]) -> Dict[_Change, List[Paths]]:
    """Return the changes that would alter some paths, each with a sample of those paths."""

    def alters(change: _Change, paths: Paths) -> bool:
        if change.undo is str and paths.encoding != "utf_8":
            return bool(re.search(r"[^\0-\x7f]", paths.text))
        return change.undo(paths.text) != paths.text

    touched = {}
    for change in _changes(manifest, form, pieces[0].text) if pieces else ():
        some = spread([piece for piece in pieces if alters(change, piece)], 3)
        touched[change] = [one for piece in some for one in piece.each() if alters(change, one)]
    return {change: spread(hits, _SAMPLED) for change, hits in touched.items() if hits}


def _best(manifest: Manifest, changes: Changes, sample: List[Paths]) -> Tuple[float, Changes]:
    """Return the largest share of the sample that is files, and the changes that give it."""
    best: Tuple[float, Changes] = (0, ())
    combinations = (x for n in range(len(changes) + 1) for x in itertools.combinations(changes, n))
    for chosen in itertools.islice(combinations, 64):
        kinds = manifest.lookups.kinds(_undone(manifest, one, chosen)[:-1] for one in sample)
        share = kinds.count(FILE) / max(len(kinds) - kinds.count(DIRECTORY), 1)
        best = max(best, (share, chosen), key=lambda pair: pair[0])
        if share == 1:
            break
    return best


def share_found(manifest: Manifest, form: Form, table: Table, key: Key, urls: bool = True) -> float:
    """Return the share of a sample of this column's paths that are files on the storage."""
    try:
        paths = [x for x in texts(manifest, form, table, key) if x and (urls or "://" not in x)]
        # Two readings differ most on the paths that one of them would split further.
        paths = spread(paths, 8) + [path for path in paths if re.search(r'[\s",;|]', path)][:4]
        pieces = [joined(manifest, paths, range(len(paths)))] if paths else []
    except ValueError:
        return 0
    sample = [one for piece in pieces for one in piece.each()]
    return _best(manifest, list(_touched(manifest, form, pieces)), sample)[0]


def settle(manifest: Manifest, form: Form, pieces: List[Paths]) -> Tuple[List[bytes], Sample]:
    """Empty the list. Return its pieces packed, and a sample of their paths."""
    touched = _touched(manifest, form, pieces)
    sample = spread([x for piece in spread(pieces, 4) for x in piece.each()], _SAMPLED)
    # A path that ends unlike all those may be a line of prose.
    endings = tuple({x.text[x.text.rfind(".") :] for x in sample})
    mixed = (x for x in pieces if sum(map(x.text.count, endings)) < len(x.lines))
    odd = (one for piece in mixed for one in piece.each() if not one.text.endswith(endings))
    sample = [*sample, *itertools.islice(odd, 8), *itertools.chain(*touched.values())]
    best, chosen = _best(manifest, list(touched), sample)[1], []
    for change, hits in touched.items():
        found = any(manifest.lookups.kinds(_undone(manifest, one, best)[:-1] for one in hits))
        chosen += [change] * (change in best if found else change.likely)
    sample.sort(key=lambda one: one.lines[0])
    packed = [_undone(manifest, pieces.pop(0), chosen) for _ in range(len(pieces))]
    return packed, {_undone(manifest, one, chosen)[:-1]: one.lines[0] for one in sample}
