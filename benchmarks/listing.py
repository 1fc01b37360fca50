"""Time listing against its peers: python -m benchmarks.listing [CASE ...]

Ours is the finished, sorted index; fd, bfs and find print unsorted names into a pipe. Each line
gives the median seconds, and how many times longer that is than ours.
"""

import argparse
import compileall
import os
import subprocess
import sys
from typing import Any, Callable, Dict, Mapping

import parallel_fs_dataset as pfs
from tests.tools import slowfs

from . import chart, peers
from .peers import Rival
from .timing import print_ratios, race
from .trees import tree, workspace

OURS = "parallel_fs_dataset"
TITLES = {
    "wide": "1,000 directories x 1,000 files",
    "tiny": "52,000 directories, 200,000 files",
    "flat": "1 directory of 1,000,000 files",
    "lopsided": "402,000 files, nearly all in one deep branch",
    "hundred": "100 files",
}


class Cases:
    def __init__(self, rounds: int, chart_path: str, quick: bool) -> None:
        self._rounds = rounds
        self._quick = quick
        self._chart_path = chart_path

    def _run(
        self, title: str, rivals: Mapping[str, Rival], slow: Mapping[str, Rival] = {}
    ) -> Dict[str, float]:
        rivals[OURS]()  # warms the page cache
        seconds = race({**rivals, **slow}, self._rounds, once=slow)
        print_ratios(title, seconds, OURS)
        return seconds

    def _shape(self, name: str) -> Dict[str, float]:
        root = tree(name)
        rivals = {OURS: ours(root), **peers.commands(root), "kernel alone": peers.kernel(root)}
        return self._run(TITLES[name], rivals, {} if self._quick else peers.python_listers(root))

    def wide(self) -> None:
        seconds = self._shape("wide")
        if self._chart_path:
            del seconds["kernel alone"]
            with open(self._chart_path, "w") as file:
                file.write(chart.draw("Listing 1,000,000 files in 1,000 folders", seconds, OURS))

    def tiny(self) -> None:
        self._shape("tiny")

    def flat(self) -> None:
        self._shape("flat")

    def lopsided(self) -> None:
        self._shape("lopsided")

    def hundred(self) -> None:
        self._shape("hundred")

    def sizes(self) -> None:
        root = tree("wide")
        rivals = {OURS: ours(root, stat=True), "fd": peers.fd(root, "--size", "-1k")}
        self._run(f"{TITLES['wide']}, with sizes", rivals)

    def filters(self) -> None:
        root = tree("wide")
        rivals = {OURS: ours(root, extensions="jpg"), "fd": peers.fd(root, "--extension", "jpg")}
        self._run(f"{TITLES['wide']}, an extension", rivals)
        rivals = {
            OURS: ours(root, include="img_*.jpg", exclude="*7.jpg"),
            "fd": peers.fd(root, "--extension", "jpg", "--exclude", "*7.jpg"),
            **peers.finds(root, "-name", "img_*.jpg", "!", "-name", "*7.jpg"),
        }
        self._run(f"{TITLES['wide']}, include and exclude", rivals)

    def mount(self) -> None:
        if slowfs.obstacle():
            print(f"\nleft out: {slowfs.obstacle()}")
            return
        for latency_ms in (2, 5):
            with slowfs.mounted(slowfs.build(workspace()), tree("mount"), latency_ms) as mount:
                root = mount.path
                rivals = {OURS: ours(root), "fd -j64": peers.fd(root, "-j64")}
                title = f"200 directories x 250 files, {latency_ms} ms a request"
                self._run(title, rivals, {"fd": peers.fd(root)})

    def cold(self) -> None:
        if os.geteuid() != 0:
            print("\nleft out: dropping the page cache needs root")
            return
        for name in ("tiny", "wide"):
            root = tree(name)
            rivals = {OURS: ours(root), "fd -j64": peers.fd(root, "-j64")}
            slow = {} if self._quick else peers.commands(root)
            seconds = race({**rivals, **slow}, self._rounds, once=slow, before=_drop_caches)
            print_ratios(f"{TITLES[name]}, cold page cache", seconds, OURS)

    def trainer(self) -> None:
        import torch

        weights = torch.ones(1 << 30)
        root = tree("wide")
        title = f"{TITLES['wide']}, from a process with torch and {weights.nbytes >> 30} GB"
        self._run(title, {OURS: ours(root), **peers.commands(root)})


def _drop_caches() -> None:
    subprocess.run("sync; echo 3 > /proc/sys/vm/drop_caches", shell=True, check=True)


def ours(root: str, **options: Any) -> Callable[[], int]:
    return lambda: len(pfs.list_files(root, progress=False, **options))


def main() -> None:
    known = [name for name in vars(Cases) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(known)}; by default the first 3")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--chart", default="", metavar="SVG", help="draw the wide case")
    parser.add_argument("--quick", action="store_true", help="leave out the listers in Python")
    arguments = parser.parse_args()
    if set(arguments.cases) - set(known):
        parser.error(f"the cases are {', '.join(known)}")
    subprocess.run([sys.executable, "-m", "parallel_fs_dataset", "--version"], check=True)
    subprocess.run([peers.program("fd", "fdfind"), "--version"], check=True)
    compileall.compile_dir(os.path.dirname(pfs.__file__), quiet=1)  # as an installation has it
    cases = Cases(arguments.rounds, arguments.chart, arguments.quick)
    for name in arguments.cases or known[:3]:
        getattr(cases, name)()


if __name__ == "__main__":
    main()
