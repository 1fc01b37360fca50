"""The listers to beat. Each function takes a root and returns a rival for ``timing.race``."""

import functools
import multiprocessing
import os
import shutil
import subprocess
from typing import Callable, Dict, List, Tuple

from .timing import count_lines
from .trees import workspace

Rival = Callable[[], int]


def program(*names: str) -> str:
    for path in filter(None, map(shutil.which, names)):
        return path
    raise SystemExit(f"{names[0]} is not installed; the benchmark needs fd, bfs, find and cc")


def fd(root: str, *options: str) -> Rival:
    command = [program("fd", "fdfind"), "--unrestricted", "--type", "f", *options, ".", root]
    return lambda: count_lines(command)


def finds(root: str, *tests: str) -> Dict[str, Rival]:
    return {
        name: functools.partial(count_lines, [program(name), root, "-type", "f", *tests])
        for name in ("bfs", "find")
    }


def commands(root: str) -> Dict[str, Rival]:
    return {"fd": fd(root), **finds(root)}


def kernel(root: str) -> Rival:
    built = os.path.join(workspace(), "kernel")
    source = os.path.join(os.path.dirname(__file__), "kernel.c")
    subprocess.run([program("cc"), "-O2", "-pthread", "-o", built, source], check=True)
    directories = subprocess.check_output(["find", root, "-type", "d", "-print0"])
    command = [built, str(len(os.sched_getaffinity(0)))]
    return lambda: int(subprocess.check_output(command, input=directories))


def _fsspec_find(root: str) -> int:
    import fsspec

    return len(fsspec.filesystem("file").find(root))


def _sorted_walk(root: str) -> int:
    walk = sorted(os.walk(root, followlinks=True))
    return len([os.path.join(path, name) for path, _, names in walk for name in sorted(names)])


def _scan(directory: str) -> Tuple[List[str], List[str]]:
    entries = list(os.scandir(directory))
    files = [entry.path for entry in entries if not entry.is_dir()]
    return files, [entry.path for entry in entries if entry.is_dir()]


def _plain_pool(root: str) -> int:
    files: List[str] = []
    level = [root]
    with multiprocessing.get_context("fork").Pool() as pool:
        while level:
            results, level = pool.imap_unordered(_scan, level), []
            for found, below in results:
                files += found
                level += below
    return len(sorted(files))


def _in_child(count: Callable[[str], int], root: str) -> Rival:
    """A million strings would otherwise swell this process, and slow each later fork."""

    def rival() -> int:
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=lambda: sender.send(count(root)))
        child.start()
        sender.close()
        counted: int = receiver.recv()
        child.join()
        return counted

    return rival


def python_listers(root: str) -> Dict[str, Rival]:
    return {
        "sorted os.walk": _in_child(_sorted_walk, root),
        "plain Pool": _in_child(_plain_pool, root),
        "fsspec find": _in_child(_fsspec_find, root),
    }
