"""Run the benchmarks that need no special server, and print one table.

A ratio above 1 means that ours is the better. Data is made on first use under $PFSD_BENCH_DIR, or
the temporary folder, and kept. The exit code is 1 if a benchmark failed; a missed target is none.
"""

import argparse
import compileall
import contextlib
import importlib
import multiprocessing
import os
import sys
import time
from typing import Any, List, Tuple

import parallel_fs_dataset as pfs

from . import settings
from .accounts import isolate_from_accounts
from .catalogue import NEEDS, obstacles
from .figures import Figure, table


def _send_figures(name: str, sender: Any) -> None:
    module, _, function = name.partition(".")
    for figure in getattr(importlib.import_module(f"benchmarks.{module}"), function)():
        sender.send(figure)


def run(name: str) -> Tuple[List[Figure], bool]:
    """Return the figures, and whether all came. A forked child keeps this process's heap clean."""
    if "torch" in NEEDS[name]:
        importlib.import_module("torch")
    context, figures = multiprocessing.get_context("fork"), []
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_figures, args=(name, sender))
    with sender:
        child.start()
    # A server that the child has left may hold the pipe open, so its end cannot be waited for.
    with receiver, contextlib.suppress(EOFError):
        while child.is_alive() or receiver.poll():
            if receiver.poll(1):
                figures.append(receiver.recv())
    child.join()
    return figures, child.exitcode == 0


def _chosen(parser: argparse.ArgumentParser, words: List[str]) -> List[str]:
    ways = {name: {name, name.partition(".")[0]} for name in NEEDS}
    for word in set(words).difference(*ways.values()):
        parser.error(f"no benchmark is named {word!r}; --help lists them")
    return [name for name in NEEDS if not words or ways[name].intersection(words)]


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog="Benchmarks: " + ", ".join(NEEDS)
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="such as listing or listing.wide; by default all")
    add("--scale", type=float, default=1, help="multiply the numbers of files; drops the targets")
    add("--rounds", type=int, default=0, help="time each rival so often")
    add("--release", type=os.path.abspath, metavar="FOLDER", help="a built 0.1.0, as a peer")
    add("--chart", metavar="SVG", help="draw listing.wide")
    arguments = parser.parse_args()
    names = _chosen(parser, arguments.names)
    for setting in ("scale", "rounds", "release", "chart"):
        setattr(settings, setting, getattr(arguments, setting))
    isolate_from_accounts()
    compileall.compile_dir(os.path.dirname(pfs.__file__), quiet=2)  # as an installation has it

    figures, notes, failed = [], [], False
    for name in names:
        if obstacles(name):
            notes.append(f"skipped {name}: {'; '.join(obstacles(name))}")
            continue
        notes += [f"{name} lacks a peer: {why}" for why in obstacles(name, optional=True)]
        started = time.monotonic()
        found, is_whole = run(name)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)
        figures += found
        if not is_whole:
            notes.append(f"FAILED {name}: its error is above")
            failed = True
    if not arguments.names:
        notes.append("skipped DAOS, which needs a server: python -m benchmarks.daos")
    if settings.scale != 1:
        figures = [figure._replace(target="", result="") for figure in figures]
        notes.append(f"at --scale {settings.scale:g} the measures' sizes and targets do not hold")
    print(table(figures), *notes, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
