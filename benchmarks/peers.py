"""The listers to beat. Each function takes a root and returns rivals for ``timing.race``."""

import functools
import multiprocessing
import os
import shutil
import subprocess
from typing import Callable, Dict, List, Mapping, Optional, Tuple

from .figures import OURS, Figure, ratio
from .timing import Rival, count_lines
from .trees import workspace

COMMANDS = ("fd", "bfs", "find")


def program(name: str) -> Optional[str]:
    return shutil.which(name) or shutil.which({"fd": "fdfind"}.get(name, name))  # Debian's name


def compiled(name: str) -> str:
    """Build a C program of this folder, and return its path."""
    built = os.path.join(workspace(), name)
    source = os.path.join(os.path.dirname(__file__), name + ".c")
    subprocess.run(["cc", "-O2", "-pthread", "-o", built, source], check=True)
    return built


def fd(root: str, *options: str) -> Rival:
    command = [program("fd"), "--unrestricted", "--type", "f", *options, ".", root]
    return lambda: count_lines(command)


def finds(root: str, *tests: str) -> Dict[str, Rival]:
    return {
        name: functools.partial(count_lines, [name, root, "-type", "f", *tests])
        for name in filter(program, ["bfs", "find"])
    }


def commands(root: str) -> Dict[str, Rival]:
    """Return those of fd, bfs and find that are installed."""
    return {**({"fd": fd(root)} if program("fd") else {}), **finds(root)}


def beside_the_fastest(
    measure: str, seconds: Mapping[str, float], target: Optional[float] = None, ours: str = OURS
) -> Figure:
    fastest = min((name for name in COMMANDS if name in seconds), key=seconds.__getitem__)
    return ratio(measure, seconds[ours], fastest, seconds[fastest], least=target)


def kernel(root: str) -> Rival:
    directories = subprocess.check_output(["find", root, "-type", "d", "-print0"])
    command = [compiled("kernel"), str(len(os.sched_getaffinity(0)))]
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
