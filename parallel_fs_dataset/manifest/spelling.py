"""Decide whether paths mean what they say, or were changed on their way into the manifest.

On Linux a backslash, a closing space and a byte that is not UTF-8 can all be part of a name, so
the bytes alone cannot tell. A few of the paths in doubt are looked for in each spelling, and as
written wins a tie. Several changes often come together, so they are tried in every combination.
"""

import itertools
import os
import re
import unicodedata
import urllib.parse
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from ..backends.base import Storage
from ..index.from_paths import is_full, shown
from ..packed import encode_path, pack
from .sheet import Manifest, Sheet

_LOOKS = 4
_EXACTLY = ("utf-8", "surrogateescape")
_SPACE = b" \t\r"
_OWN_COLUMNS = {"size", "mtime_ns"}


class Change(NamedTuple):
    """One way in which paths may have been changed."""

    undo: Callable[[bytes], bytes]
    doubt: str  # the two readings: as written, then undone
    likely: bool  # if the storage cannot tell
    sure: bool = False  # so likely, or so unlikely, that it needs no warning


def settle(manifest: Manifest, sheet: Sheet) -> Sheet:
    samples = _samples(manifest, sheet)
    if not samples:
        return sheet
    best = _best(manifest, sheet, samples)[0]
    chosen = []
    for change, positions in samples.items():
        found = any(manifest.lookout.has(_undone(sheet.paths[at], best)) for at in positions)
        if change in best if found else change.likely:
            chosen.append(change)
        if not found and not change.sure:
            taken = "second" if change.likely else "first"
            manifest.warn(
                f"{shown(sheet.paths[positions[0]])} is ambiguous: {change.doubt}. It was not found"
                f" either way, and is read the {taken} way; check root=",
                sheet.lines[positions[0]],
            )
    paths = sheet.paths
    for change in chosen:
        paths = list(map(change.undo, paths))
    return sheet._replace(paths=paths)


def share_found(manifest: Manifest, sheet: Sheet) -> float:
    """Return the share of a few paths that are on the storage, in their best spelling."""
    return _best(manifest, sheet, _samples(manifest, sheet))[1] if sheet.paths else 0


def _undone(path: bytes, changes: Iterable[Change]) -> bytes:
    for change in changes:
        path = change.undo(path)
    return path


def _samples(manifest: Manifest, sheet: Sheet) -> Dict[Change, List[int]]:
    """Return each change that may have been made, with the positions of a few paths it touches."""
    samples = {}
    for change in _changes(manifest, sheet):
        touched = (at for at, path in enumerate(sheet.paths) if change.undo(path) != path)
        samples[change] = list(itertools.islice(touched, _LOOKS))
    return {change: positions for change, positions in samples.items() if positions}


def _best(
    manifest: Manifest, sheet: Sheet, samples: Dict[Change, List[int]]
) -> Tuple[Sequence[Change], float]:
    positions = {*range(len(sheet.paths))[:_LOOKS], *itertools.chain(*samples.values())}
    best: Tuple[Sequence[Change], float] = ((), 0)
    for count in range(len(samples) + 1):
        for changes in itertools.combinations(samples, count):
            found = [manifest.lookout.has(_undone(sheet.paths[at], changes)) for at in positions]
            if all(found):
                return changes, 1
            if sum(found) / len(found) > best[1]:
                best = changes, sum(found) / len(found)
    return best


def _changes(manifest: Manifest, sheet: Sheet) -> List[Change]:
    """Return the changes that the paths show a trace of, in the order in which to undo them."""
    changes = [] if sheet.exact else _editors_changes(sheet)
    root = manifest.lookout.given
    rebase = _rebasing(root, sheet.paths[0]) if root and sheet.paths else None
    if rebase:
        doubt = "it may start in the root, or above it, as the paths from 'find ROOT' do"
        changes.append(Change(rebase, doubt, likely=False, sure=True))
    return changes


def _editors_changes(sheet: Sheet) -> List[Change]:
    packed = b"\0" + pack(sheet.paths)
    windows = sheet.from_windows
    foreign = windows or not _OWN_COLUMNS.issuperset(sheet.columns)
    changes = []
    if b"\x1b[" in packed:
        doubt = "a terminal's colour codes may be part of the name, or not"
        changes.append(Change(_without_colours, doubt, likely=True))
    ends = {space: packed.count(bytes([space, 0])) for space in _SPACE}
    if any(ends.values()) or b"\0 " in packed or b"\0\t" in packed:
        doubt = "the white space around it may be part of the name, or padding"
        mixed_line_ends = ends[ord("\r")] > 0 and not sheet.delimiter
        likely = foreign or mixed_line_ends or 2 * sum(ends.values()) > len(sheet.paths)
        changes.append(Change(lambda path: path.strip(_SPACE), doubt, likely))
    try:
        text = packed.decode("utf-8")
    except UnicodeDecodeError:
        doubt = "it is not UTF-8, and may be the name's own bytes, or cp1252"
        changes.append(Change(_from_cp1252, doubt, foreign))
    else:
        if len(text) < len(packed) and unicodedata.normalize("NFC", text) != text:
            doubt = "its accents may be separate characters, as macOS lists them, or not"
            changes.append(Change(_composed, doubt, likely=False, sure=True))
    if b"\\" in packed:
        doubt = "a backslash may be part of a name, or Windows' separator"
        likely = windows or (b"/" not in packed and packed.count(b"\\") * 2 > len(sheet.paths))
        changes.append(Change(lambda path: path.replace(b"\\", b"/"), doubt, likely, windows))
    if re.search(rb"%[0-9A-F]{2}", packed):
        doubt = "%20 and its like may be part of the name, or a URL's escapes"
        changes.append(Change(urllib.parse.unquote_to_bytes, doubt, likely=False, sure=True))
    if b"\0~/" in packed:
        doubt = "~ may be a folder's name, or the home folder"
        changes.append(Change(_at_home, doubt, likely=True, sure=True))
    return changes


def _at_home(path: bytes) -> bytes:
    return os.path.expanduser(path) if path.startswith(b"~/") else path


def _without_colours(path: bytes) -> bytes:
    return re.sub(rb"\x1b\[[\d;]*m", b"", path)


def _from_cp1252(path: bytes) -> bytes:
    text = path.decode(*_EXACTLY)
    is_utf8 = text.encode("utf-8", "ignore") == path
    return path if is_utf8 else path.decode("cp1252", "surrogateescape").encode(*_EXACTLY)


def _composed(path: bytes) -> bytes:
    return unicodedata.normalize("NFC", path.decode(*_EXACTLY)).encode(*_EXACTLY)


def _rebasing(root: Storage, first: bytes) -> Optional[Callable[[bytes], bytes]]:
    """If the first path starts with the root's last components, return what makes paths full."""
    if root.suffix or is_full(first):
        return None
    prefix = encode_path(root.prefix)
    first = first.replace(b"\\", b"/") + b"/"
    rest = re.sub(rb"\A(\.\.?/)+", b"", first)
    climb = first[: len(first) - len(rest)]
    for slash in re.finditer(b"/(?=[^/])", prefix):
        if rest.startswith(prefix[slash.end() :]):
            above = prefix[: slash.end()]
            return lambda path: (
                above + path[len(climb) :] if path.startswith(climb) and not is_full(path) else path
            )
    return None
