"""``pfsd info``."""

import argparse
import collections
import os
import warnings
from typing import Any, Counter, Dict, List, Mapping, Optional

from ...index import IndexView
from ...listing.junk import Junk, JunkWarning, find_junk
from .. import exits, flags, ranks
from ..output import messages
from ..output.destination import show
from ..output.messages import escape_name
from ..output.reports import add_json_flag, counted, in_bytes, show_json, table
from ..output.rows import directory_runs
from ..sources import read_source

HELP = """\
Describe a SOURCE: files by class (top-level folder) and by extension, the
spread of their sizes, empty files, and what was left out.

examples:
  pfsd info /data/train               is this the dataset I think it is?
  pfsd info /lustre/huge --no-stat    no sizes, so no request for each file
  pfsd info train.idx --json          every class, for a program
"""

_MOST_ROWS = 10
_PERCENTILES = {"min": 0, "p10": 10, "median": 50, "p90": 90, "p99": 99, "max": 100}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pfsd info SOURCE [options]"
    parser.add_argument("source", metavar="SOURCE", help="a root, or a saved index")
    add_json_flag(parser)
    flags.add_selection_flags(parser)
    flags.add_walking_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    options = flags.options_from(arguments, stat=True)
    storage = flags.storage_from(arguments.source, options)
    warnings.simplefilter("ignore", JunkWarning)  # the report says it
    with ranks.joined(options) as rank:
        index = read_source(storage, options)
    if rank.number:
        return exits.COMPLETE
    report = _report(index)
    if arguments.json:
        show_json(report)
    else:
        show("\n".join(_lines(report)))
    return messages.report_skips(index.errors, arguments.verbose)


def _report(index: IndexView) -> Dict[str, Any]:
    classes: Counter[bytes] = collections.Counter()
    extensions: Counter[bytes] = collections.Counter()
    for directory, names, _ in directory_runs(index):
        classes[directory.partition(b"/")[0]] += len(names)
        # Where there is no dot past the first character, -1 + 1 leaves nothing.
        extensions.update([name[name.rfind(b".", 1) + 1 or len(name) :].lower() for name in names])
    in_root = classes.pop(b"", 0)
    sizes, left_out = index.numbers("sizes"), index.left_out
    junk = find_junk(index)
    empty = None if sizes is None else (sizes == 0).nonzero()[0]
    return {
        "root": index.root,
        "fingerprint": index.fingerprint(),
        "files": len(index),
        "directories": index.stats.directories,
        "files_in_root": in_root,
        "classes": {os.fsdecode(name): classes[name] for name in sorted(classes)},
        "extensions": {os.fsdecode(name): count for name, count in extensions.most_common()},
        "bytes": None if sizes is None else int(sizes.sum()),
        "sizes": _spread(sizes),
        "empty_files": None if empty is None else len(empty),
        "empty_examples": [] if empty is None else [*index.subset(empty[:_MOST_ROWS]).relpaths()],
        "junk": junk._asdict() if junk else None,
        "left_out": {
            "hidden": index.stats.hidden,
            "files": left_out.files,
            "directories": left_out.directories,
            "links": left_out.links,
            "errors": len(index.errors),
        },
    }


def _spread(sizes: Any) -> Optional[Dict[str, int]]:
    """Return sizes that files really have, by the nearest-rank method."""
    if sizes is None or not len(sizes):
        return None
    ordered = sizes.copy()
    ordered.sort()
    return {
        name: int(ordered[max(0, -(-len(ordered) * percent // 100) - 1)])
        for name, percent in _PERCENTILES.items()
    }


def _lines(report: Mapping[str, Any]) -> List[str]:
    files, classes = report["files"], report["classes"]
    total = "" if report["bytes"] is None else f", {in_bytes(report['bytes'])}"
    directories = counted(report["directories"], "directory", "directories")
    lines = [
        escape_name(report["root"]),
        f"  {counted(files, 'file')} in {directories}{total}",
        f"  fingerprint {report['fingerprint']}",
    ]
    if classes:
        lines += ["", counted(len(classes), "class", "classes"), *_shares(classes, files)]
        if report["files_in_root"]:
            lines.append(f"  and {counted(report['files_in_root'], 'file')} in the root, in none")
    if files:
        extensions = {name or "(none)": count for name, count in report["extensions"].items()}
        lines += ["", counted(len(extensions), "extension"), *_shares(extensions, files)]
    if report["sizes"]:
        spread = report["sizes"]
        lines += ["", "sizes", *table([list(spread), [*map(in_bytes, spread.values())]], left=0)]
        lines += ["", counted(report["empty_files"], "empty file")]
        lines += [f"  {escape_name(name)}" for name in report["empty_examples"]]
        lines += ["  ..."] * (report["empty_files"] > _MOST_ROWS)
    elif files:
        lines += ["", "sizes were not recorded; list or index with --stat"]
    if report["junk"]:
        junk = Junk(**report["junk"])
        lines += [
            "",
            f"{counted(junk.files, 'file')} left by a NAS or by Windows",
            f"  such as {escape_name(junk.example)}",
            f"  {escape_name(junk.advice.flags)}",
        ]
    reasons = {
        "hidden": "hidden names and junk (-H lists them)",
        "files": "files that filters rule out",
        "directories": "directories that filters rule out",
        "links": "links",
        "errors": "paths skipped after an error",
    }
    left_out = [[reasons[key], f"{count:,}"] for key, count in report["left_out"].items() if count]
    return [*lines, "", "left out" if left_out else "nothing left out", *table(left_out)]


def _shares(counts: Mapping[str, int], files: int) -> List[str]:
    """Show the largest and the smallest: either end may be the surprise."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    between = len(ranked) - _MOST_ROWS
    if between > 1:
        half = _MOST_ROWS // 2
        ranked[half:-half] = [(f"({between:,} more)", sum(n for _, n in ranked[half:-half]))]
    return table([[escape_name(name), f"{n:,}", f"{n / files:.1%}"] for name, n in ranked])
