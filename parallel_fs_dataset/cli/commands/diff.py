"""``pfsd diff``. One directory at a time is unpacked, and either index may be in any order."""

import argparse
import os
import unicodedata
from typing import Any, Dict, Iterator, List, Set, Tuple

from ...index import IndexView
from ...index.build.merging import is_within
from ...packed import directory_key, unpack
from .. import exits, flags, ranks
from ..output import messages
from ..output.destination import standard_output
from ..output.reports import add_json_flag, show_json
from ..output.rows import PathAffixes, directory_runs, rows_of_index
from ..sources import read_source

HELP = """\
Show the files that were added, removed and changed from OLD to NEW, by
relative path. Each is a root or a saved index. Differences are no failure:
the exit code is 0 whenever the comparison is complete.

examples:
  pfsd diff train.idx /data/train          what has happened since the index
  pfsd diff /data/train s3://bucket/train  did the upload get everything?
  pfsd diff monday.idx friday.idx --json
"""

_KINDS = ("added", "removed", "changed")
_LEVELS = ("names", "size", "mtime")  # each level includes the ones before it
_IN_WORDS = ("names only", "names and sizes", "names, sizes and mtimes")
_MOST_REMEMBERED = 100_000  # paths, so that memory stays small when all of them differ


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pfsd diff OLD NEW [options]"
    parser.add_argument("old", metavar="OLD", help="a root, or a saved index")
    parser.add_argument("new", metavar="NEW", help="the root or saved index to compare it with")
    parser.add_argument(
        "--compare",
        choices=_LEVELS,
        metavar="WHAT",
        help="names, size, or mtime, which includes size (default: all that both sides record,"
        " except the mtimes of two different roots, since a copy has its own)",
    )
    parser.add_argument("-0", "--null", action="store_true", help="end each line with a NUL")
    add_json_flag(parser)
    flags.add_selection_flags(parser)
    flags.add_walking_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    options = flags.options_from(arguments, stat=arguments.compare != "names")
    if isinstance(options.cache, str):
        raise exits.UsageError("one --cache file cannot serve two roots; give --cache no value")
    storages = [flags.storage_from(source, options) for source in (arguments.old, arguments.new)]
    with ranks.joined(options) as rank:
        old = read_source(storages[0], options)
        if not _recorded_level(old):  # OLD has no sizes, so NEW's would not be compared
            options = options._replace(selection=options.selection._replace(stat=False))
        new = read_source(storages[1], options)
    if rank.number:
        return exits.COMPLETE
    level = _level(old, new, arguments)
    if arguments.json:
        found: Dict[str, List[str]] = {kind: [] for kind in _KINDS}
        for differences in _noting_lookalikes(_differences(old, new, level)):
            for path, kind in differences:
                found[kind].append(os.fsdecode(path))
        show_json({"old": old.root, "new": new.root, "compared": _LEVELS[: level + 1], **found})
    else:
        end = b"\0" if arguments.null else b"\n"
        counts = _print(_noting_lookalikes(_differences(old, new, level)), end)
        kinds = _KINDS if level else _KINDS[:2]
        summary = ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds)
        messages.say(f"{summary}; compared {_IN_WORDS[level]}")
    return messages.report_skips(old.errors + new.errors, arguments.verbose)


def _recorded_level(index: IndexView) -> int:
    """Return the highest level at which the index can be compared."""
    if index and index.table.column("sizes") is None:
        return 0
    return 1 if index and index.table.column("mtimes") is None else 2


def _level(old: IndexView, new: IndexView, arguments: argparse.Namespace) -> int:
    if arguments.compare is None:
        return min(_recorded_level(old), _recorded_level(new), 2 if old.root == new.root else 1)
    level = _LEVELS.index(arguments.compare)
    for index in (old, new):
        if _recorded_level(index) < level:
            raise ValueError(
                f"{index.root}: its index has no {arguments.compare}s;"
                " build it with `pfsd index --stat`, or leave out --compare"
            )
    return level


class _Side:
    def __init__(self, index: IndexView, level: int) -> None:
        self._index = index
        self._level = level
        self.places: Dict[bytes, List[slice]] = {}
        for directory, names, start in directory_runs(index):
            self.places.setdefault(directory, []).append(slice(start, start + len(names)))
        storage = index.storage
        self._skipped: Set[bytes] = set()
        for path in (str(error.filename) for error in index.errors):
            relative = path[len(storage.prefix) : len(path) - len(storage.suffix)]
            self._skipped.add(os.fsencode(relative) + b"/")

    def files_in(self, directory: bytes) -> Dict[bytes, Tuple[Any, ...]]:
        """Return what is compared of each file, by its path."""
        files: Dict[bytes, Tuple[Any, ...]] = {}
        for place in self.places.get(directory, ()):
            for rows in rows_of_index(self._index.subset(place), PathAffixes(), self._level > 0):
                columns: List[Any] = [unpack(rows.paths), *rows[1 : 1 + self._level]]
                files.update(zip(columns[0], zip(*columns)))
        return files

    def may_have(self, path: bytes) -> bool:
        """Tell whether an error hid the path, so that its absence proves nothing."""
        return bool(self._skipped) and is_within(path + b"/", self._skipped)


def _differences(old: IndexView, new: IndexView, level: int) -> Iterator[List[Tuple[bytes, str]]]:
    """Yield the paths that differ, each with its kind, a directory at a time in index order."""
    before, after = _Side(old, level), _Side(new, level)
    for directory in sorted({*before.places, *after.places}, key=directory_key):
        was, now = before.files_in(directory), after.files_in(directory)
        if was != now:
            found = [(path, "changed") for path in now if was.get(path, now[path]) != now[path]]
            found += [(path, "added") for path in now.keys() - was if not before.may_have(path)]
            found += [(path, "removed") for path in was.keys() - now if not after.may_have(path)]
            yield sorted(found)


def _noting_lookalikes(
    differences: Iterator[List[Tuple[bytes, str]]],
) -> Iterator[List[Tuple[bytes, str]]]:
    """Warn once if a path was removed and added in two Unicode forms, which print alike."""
    seen: Set[str] = set()
    for found in differences:
        yield found
        for path, _ in found:
            if max(path) < 0x80:
                continue
            name = unicodedata.normalize("NFC", path.decode("utf-8", "surrogateescape"))
            if name in seen:
                messages.say(
                    f"warning: {messages.escape_name(name)}: this path, and perhaps others, differ"
                    " only in Unicode normalization, as after a copy through macOS;"
                    " rename one side, for example with convmv --nfc"
                )
                yield from differences
                return
            if len(seen) < _MOST_REMEMBERED:
                seen.add(name)


def _print(differences: Iterator[List[Tuple[bytes, str]]], end: bytes) -> Dict[str, int]:
    out = standard_output()
    counts = dict.fromkeys(_KINDS, 0)
    for found in differences:
        lines = []
        for path, kind in found:
            counts[kind] += 1
            if out.is_terminal:
                path = messages.escape_bytes(path)
            elif end in path:
                messages.warn_of_newline(path)
            lines.append(b"%s\t%s%s" % (kind.encode(), path, end))
        out.write(b"".join(lines))
    return counts
