"""List and read a real DAOS container beside pydaos.torch's Dataset, and print the best of three.

    python -m benchmarks.daos daos://POOL/CONT/PATH [CASE ...]

It writes its trees below PATH on the first run, and keeps them. The rivals take turns, each in a
new process, so that each pays for its own connection. Importing torch is not timed.
"""

import argparse
import hashlib
import multiprocessing
import subprocess
import sys
import time
import zlib
from typing import Any, Callable, Dict, List, NamedTuple, Sequence, Tuple

import pydaos.torch
from torch.utils.data import DataLoader

import parallel_fs_dataset as pfs
import parallel_fs_dataset.daos
from parallel_fs_dataset.backends.daos.address import parse_url

UPSTREAM, OURS, DROP_IN = "pydaos.torch.Dataset", "pfs.Dataset", "the drop-in"
BATCH_SIZE = 50  # upstream can crash above 64
WORKERS = (2, 0)


class Case(NamedTuple):
    files: int
    size: int
    directories: int
    is_epoch: bool
    targets: Dict[str, float]  # how many times as fast as upstream each must be


CASES = {
    "listing.wide": Case(50_000, 100, 100, False, {OURS: 5, DROP_IN: 2}),
    "listing.flat": Case(50_000, 100, 1, False, {OURS: 5, DROP_IN: 2}),
    "epoch.small": Case(10_000, 100, 100, True, {OURS: 1, DROP_IN: 1}),
    "epoch.large": Case(5_000, 110_000, 100, True, {OURS: 1.5, DROP_IN: 1.5}),
}


def where(url: str) -> Tuple[str, str, str]:
    pool, container, directory = parse_url(url)
    return pool, container, "/" + directory.decode()


RIVALS: Dict[str, Callable[[str], Any]] = {
    UPSTREAM: lambda url: pydaos.torch.Dataset(*where(url)),
    OURS: pfs.Dataset,
    DROP_IN: lambda url: parallel_fs_dataset.daos.Dataset(*where(url)),
}


def tree(base: str, case: Case) -> str:
    url = f"{base}/{case.files}-of-{case.size}-in-{case.directories}"
    pfsd = [sys.executable, "-m", "parallel_fs_dataset"]
    found = subprocess.run([*pfsd, "list", url, "-d", "1", "-g", "none"], stderr=subprocess.PIPE)
    if found.returncode:
        shape = ["wide", "--directories", case.directories] if case.directories > 1 else ["flat"]
        flags = ["--files", case.files, "--size", case.size, "--shape", *shape]
        subprocess.run([*pfsd, "generate", url, *map(str, flags)], check=True)
    return url


def time_listing(name: str, url: str) -> Tuple[Dict[str, float], Any]:
    """Upstream's ``objects`` is ready when it is built, so the drop-in's is timed too."""
    started = time.perf_counter()
    dataset = RIVALS[name](url)
    objects = getattr(dataset, "objects", None)
    seconds = time.perf_counter() - started
    below = len(where(url)[2])
    paths = [path[below:] for path, _ in objects] if objects else dataset.index.relpaths()
    return {"listing": seconds}, hashlib.sha256("\0".join(sorted(paths)).encode()).hexdigest()


def checksum(batch: Sequence[bytes]) -> int:
    return sum(map(zlib.crc32, batch))


def time_epochs(name: str, url: str) -> Tuple[Dict[str, float], Any]:
    dataset, seconds, totals = RIVALS[name](url), {}, []
    options = {"collate_fn": checksum, "worker_init_fn": getattr(dataset, "worker_init", None)}
    for workers in WORKERS:
        loader = DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers, **options)
        started = time.perf_counter()
        totals.append(sum(loader))
        seconds[f"a shuffled epoch with {workers} workers"] = time.perf_counter() - started
    return seconds, (len(dataset), *totals)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=lambda: theirs.send(function(*arguments)))
    process.start()
    theirs.close()
    result = ours.recv()
    process.join()
    return result


def race(case: Case, url: str, rounds: int) -> None:
    timings: Dict[str, Dict[str, List[float]]] = {}
    results = set()
    for name in list(RIVALS) * rounds:
        seconds, result = in_new_process(time_epochs if case.is_epoch else time_listing, name, url)
        results.add(result)
        for what, taken in seconds.items():
            timings.setdefault(what, {}).setdefault(name, []).append(taken)
    if len(results) > 1:
        raise SystemExit(f"{url}: the files or their contents differ")
    for what, rivals in timings.items():
        print(f"\n{case.files:,} files of {case.size:,} B in {case.directories} folder(s): {what}")
        for name, times in rivals.items():
            ratio, target = min(rivals[UPSTREAM]) / min(times), case.targets.get(name)
            verdict = f"{'meets' if ratio >= target else 'MISSES'} {target:g}x" if target else ""
            each = " ".join(f"{taken:.2f}" for taken in times)
            print(
                f"  {name:<21}{min(times):7.2f} s {ratio:6.2f}x {verdict:<12}({each})", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("base", help="daos://POOL/CONT/PATH")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the trees")
    arguments = parser.parse_args()
    for unknown in set(arguments.cases) - set(CASES):
        parser.error(f"{unknown!r} is none of {', '.join(CASES)}")
    multiprocessing.set_start_method("fork")  # upstream hangs under any other
    for case in map(CASES.__getitem__, arguments.cases):
        race(case, tree(arguments.base.rstrip("/"), case), arguments.rounds)


if __name__ == "__main__":
    main()
