"""Time the steps from an index to samples: python -m benchmarks.samples {speed,memory,scale}

speed    group, align, split, find and from_paths on a million files, beside listing them.
         ``--before FOLDER`` also times the copy of the package in that folder.
memory   the size of groups, and how much a DataLoader worker grows in an epoch (needs torch).
scale    time and peak memory at ten million made-up files, beside one million.
"""

import argparse
import ctypes
import json
import os
import pickle
import random
import subprocess
import sys
import time
from typing import Any, Callable, Dict, Tuple

import parallel_fs_dataset as pfs

from .timing import print_ratios, race
from .trees import tree

Steps = Dict[str, Callable[[], Any]]

_ROUNDS = 3


def seconds_of(steps: Steps, rounds: int = _ROUNDS) -> Dict[str, float]:
    return race(
        {name: lambda step=step: int(bool(len(step()))) for name, step in steps.items()}, rounds
    )


def lookups(index: pfs.FileIndex) -> Steps:
    """The steps that the first release has too."""
    paths = index.relpaths()
    shuffled = random.Random(0).sample(paths, len(paths))
    return {
        "split": lambda: index.split([0.9, 0.1]),
        "find": lambda: index.find(paths),
        "find, shuffled": lambda: index.find(shuffled),
        "from_paths": lambda: pfs.FileIndex.from_paths(paths, "/data"),
        "from_paths, shuffled": lambda: pfs.FileIndex.from_paths(shuffled, "/data"),
    }


def groupings(index: pfs.FileIndex) -> Steps:
    return {
        "group by stem": index.group,
        "group by folder": lambda: index.group("folder"),
        "split, stratified": lambda: index.split([0.9, 0.1], stratify="folder"),
    }


def in_new_process(*arguments: str, folder: str = ".") -> Any:
    """Run a step of this module, with the package that is in the folder."""
    program = (
        f"import sys; sys.path.insert(0, {folder!r}); import parallel_fs_dataset; del sys.path[0]\n"
        "from benchmarks.samples import main; main()"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", program, *arguments]))


def speed(before: str) -> None:
    for shape in ("pairs", "wide", "flat"):
        root = tree(shape)
        index = pfs.list_files(root)
        steps = {"list_files": lambda root=root: pfs.list_files(root), **groupings(index)}
        if shape == "pairs":
            halves = [pfs.list_files(root, extensions=kind) for kind in ("jpg", "txt")]
            steps["align its two halves"] = lambda halves=halves: pfs.align(*halves)
        else:
            steps["align with itself (twice the files)"] = lambda index=index: pfs.align(
                index, index
            )
        print_ratios(f"{shape}: {len(index):,} files", seconds_of(steps), "list_files")
    now = in_new_process("lookups")
    earlier = in_new_process("lookups", folder=before) if before else {}
    print("\nwide")
    for name, taken in now.items():
        gain = (
            f"  was {earlier[name]:.3f} s, {earlier[name] / taken:.1f}x as long" if before else ""
        )
        print(f"  {name:<34} {taken:8.3f} s{gain}")


def _status(field: str, file: str = "status") -> int:
    with open(f"/proc/self/{file}") as lines:
        return 1024 * int(lines.read().split(f"\n{field}:")[1].split()[0])


def _private_bytes(batch: Any) -> int:
    return _status("Private_Dirty", "smaps_rollup")


def memory() -> None:
    from torch.utils.data import DataLoader

    root = tree("pairs")
    index = pfs.list_files(root)
    alone = len(pickle.dumps(index))
    for name, by in {"stem": "stem", "folder": "folder", "a function": str.upper}.items():
        size = len(pickle.dumps(index.group(by))) - alone
        print(f"groups by {name:<12} {size / len(index):5.1f} B a file")
    images, texts = (pfs.list_files(root, extensions=kind) for kind in ("jpg", "txt"))
    sources = {
        "groups": index.group(),
        "pairs": dict(zip("ab", pfs.align(images, texts[1:], missing="keep"))),
        "joined roots": [images, texts],
    }
    for name, source in sources.items():
        stream = pfs.IterableDataset(source, target="folder", shuffle=True, batch_size=1024)
        loader = DataLoader(
            stream, 1024, num_workers=2, collate_fn=_private_bytes, multiprocessing_context="fork"
        )
        sizes = list(loader)[::2]  # the workers take turns
        print(f"a worker grows by {(max(sizes) - sizes[0]) / 1e6:4.1f} MB in an epoch of {name}")


def at_size(files: int) -> Dict[str, Any]:
    """Return each step's seconds, and how far it raised this process's resident memory."""
    from tests.tools.synthetic import Synthetic

    index = pfs.list_files(Synthetic(files // 1000, 1000), progress=False)
    paths, results = index.relpaths(), {}
    steps = {
        **groupings(index),
        "align": lambda: pfs.align(index, index),
        "split": lambda: index.split([0.9, 0.1]),
        "find": lambda: index.find(paths),
        "from_paths": lambda: pfs.FileIndex.from_paths(paths, "/data"),
    }
    index[:9].group().split([1])  # for the imports
    for name, step in steps.items():
        runs = [_in_fresh_memory(step) for _ in range(1 if files > 5_000_000 else _ROUNDS)]
        results[name] = sorted(runs)[len(runs) // 2]
    return results


def _in_fresh_memory(step: Callable[[], Any]) -> Tuple[float, int, float]:
    """Return seconds, peak and the kernel's seconds. Memory that malloc has kept would be free."""
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    resident, kernel, started = _status("VmRSS"), os.times().system, time.perf_counter()
    step()
    return time.perf_counter() - started, _status("VmHWM") - resident, os.times().system - kernel


def scale() -> None:
    small, large = (in_new_process("at-size", "--files", str(10**power)) for power in (6, 7))
    for name, (seconds, peak, kernel) in small.items():
        print(
            f"{name:<18} {seconds:6.3f} s, peak {peak / 1e6:4.0f} MB; ten times the files:"
            f" time {large[name][0] / seconds:4.1f}x, peak {large[name][1] / peak:4.1f}x;"
            f" in the kernel {kernel / seconds:.0%}, then {large[name][2] / large[name][0]:.0%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["speed", "memory", "scale", "lookups", "at-size"])
    parser.add_argument("--before", default="", metavar="FOLDER")
    parser.add_argument("--files", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    {
        "speed": lambda: speed(arguments.before),
        "memory": memory,
        "scale": scale,
        "lookups": lambda: print(json.dumps(seconds_of(lookups(pfs.list_files(tree("wide")))))),
        "at-size": lambda: print(json.dumps(at_size(arguments.files))),
    }[arguments.what]()


if __name__ == "__main__":
    main()
