"""Time from_manifest beside the standard library's readers: python -m benchmarks.manifests

The peers make a list of rows and check nothing, so they are a floor and not a rival. Each reader
runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import csv
import json
import multiprocessing
import os
import random
import statistics
import tempfile
import threading
import time
import warnings

import parallel_fs_dataset as pfs
from parallel_fs_dataset.api import unwrap
from parallel_fs_dataset.system.shared_memory import view_of

FORMS = {
    "csv": ("path,label\n", "{},{}\n", "csv.reader", lambda file: list(csv.reader(file))),
    "txt": ("", "{}\n", "str.splitlines", lambda file: file.read().splitlines()),
    "jsonl": ("", '{{"path": "{}", "label": {}}}\n', "json.loads", lambda f: [*map(json.loads, f)]),
}


def write(path: str, form: str, rows: int, shuffled: bool) -> None:
    header, line = FORMS[form][:2]
    chance = random.Random(0)
    with open(path, "w") as file:
        file.write(header)
        for number in range(rows):
            label = (chance.randrange(rows) if shuffled else number) // 1000
            file.write(line.format(f"n{label:08d}/img_{chance.getrandbits(48):012x}.jpg", label))


def memory_in_use() -> int:
    """Return the process's own memory and its files in memory, which hold the index."""
    with open("/proc/self/status") as file:
        total = next(int(line.split()[1]) * 1024 for line in file if line.startswith("RssAnon"))
    files = {}
    for name in os.listdir("/proc/self/fd"):
        try:
            if os.readlink(f"/proc/self/fd/{name}").startswith("/memfd:"):
                status = os.stat(f"/proc/self/fd/{name}")
                files[status.st_ino] = status.st_blocks * 512
        except FileNotFoundError:
            pass
    return total + sum(files.values())


def ours(path: str, form: str):
    """Return the seconds, the peak memory of the whole process, and the finished index's size."""
    warnings.filterwarnings("ignore", ".*sampled files were not found")
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            samples.append(memory_in_use())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    index = pfs.FileIndex.from_manifest(path, os.path.dirname(path))
    seconds = time.perf_counter() - started
    done.set()
    view = unwrap(index)
    size = len(view_of(view.table.buffer)) + 8 * len(index) * (len(index.columns) + 1)
    return seconds, max([*samples, memory_in_use()]), size


def theirs(path: str, form: str) -> float:
    started = time.perf_counter()
    with open(path, newline="") as file:
        rows = FORMS[form][3](file)
        seconds = time.perf_counter() - started
    assert rows
    return seconds


def in_a_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", default=list(FORMS))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shuffled", action="store_true", help="mix the folders' rows")
    parser.add_argument("--keep", help="a folder in which to keep the manifests for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for form in options.forms:
            name = f"{options.rows}{'-shuffled' * options.shuffled}.{form}"
            path = os.path.join(options.keep or scratch, name)
            if not os.path.exists(path):
                write(path, form, options.rows, options.shuffled)
            runs = [
                (*in_a_process(ours, path, form), in_a_process(theirs, path, form))
                for _ in range(options.rounds)
            ]
            if runs:
                seconds, peak, size, peer = map(statistics.median, zip(*runs))
                print(
                    f"{name}: {seconds:.1f} s, {seconds / peer:.2f}x {FORMS[form][2]}'s"
                    f" {peer:.1f} s; peak {peak / 1e6:.0f} MB for an index of {size / 1e6:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
