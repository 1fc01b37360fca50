"""from_manifest beside the standard library's readers.

Those only make a list of rows and check nothing, so they are a floor and not a rival. Each reader
runs once, in a process of its own.
"""

import csv
import json
import os
import random
import time
import warnings
from typing import Optional, Tuple

import parallel_fs_dataset as pfs

from .figures import Figures, amount, ratio
from .processes import in_new_process
from .settings import scaled
from .timing import require
from .trees import kept

FORMS = {
    "csv": ("path,label\n", "{},{}\n", "csv.reader", lambda file: list(csv.reader(file))),
    "txt": ("", "{}\n", "splitlines", lambda file: file.read().splitlines()),
    "jsonl": ("", '{{"path": "{}", "label": {}}}\n', "json.loads", lambda f: [*map(json.loads, f)]),
}


def _manifest(form: str, rows: int, shuffled: bool) -> str:
    def write(path: str) -> None:
        (header, line), chance = FORMS[form][:2], random.Random(0)
        with open(path, "w") as file:
            file.write(header)
            for number in range(scaled(rows)):
                label = (chance.randrange(scaled(rows)) if shuffled else number) // 1000
                name = f"n{label:08d}/img_{chance.getrandbits(48):012x}.jpg"
                file.write(line.format(name, label))

    return kept(f"manifests/{rows}{'-shuffled' * shuffled}.{form}", write)


def ours(path: str) -> Tuple[float, int, int]:
    """Return the seconds, the rows, and the size of the finished index."""
    from parallel_fs_dataset.api import unwrap
    from parallel_fs_dataset.system.shared_memory import view_of

    warnings.filterwarnings("ignore", ".*sampled files were not found")
    started = time.perf_counter()
    index = pfs.FileIndex.from_manifest(path, os.path.dirname(path))
    seconds = time.perf_counter() - started
    size = len(view_of(unwrap(index).table.buffer)) + 8 * len(index) * (len(index.columns) + 1)
    return seconds, len(index), size


def theirs(path: str, form: str) -> Tuple[float, int]:
    started = time.perf_counter()
    with open(path, newline="") as file:
        rows = FORMS[form][3](file)
    return time.perf_counter() - started, len(rows) - bool(FORMS[form][0])


def _compared(form: str, millions: int, target: Optional[float], shuffled: bool = False) -> Figures:
    path = _manifest(form, millions * 1_000_000, shuffled)
    title = f"{millions}M rows of {form}{', shuffled' * shuffled}"
    (seconds, rows, size), idle, rise = in_new_process(ours, path, interval=0.02)
    their_seconds, their_rows = in_new_process(theirs, path, form, interval=60).result
    require(rows == their_rows, f"read {rows:,} rows of {their_rows:,}")
    yield ratio(title, seconds, FORMS[form][2], their_seconds, least=target)
    yield amount(f"{title}: peak", (idle + rise) / 1e6, "MB", most=round(2 * size / 1e6 + 200))


def ten_million() -> Figures:
    return _compared("csv", 10, 0.5)


def forms() -> Figures:
    yield from _compared("csv", 1, 0.5, shuffled=True)
    yield from _compared("jsonl", 1, None)
    yield from _compared("txt", 1, None)
