"""Call a function in a new process, and watch the memory of processes from outside."""

import contextlib
import glob
import os
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any, Callable, Iterator, List, NamedTuple, Sequence

from tests.support.leaks import descendants, read_or_empty
from tests.support.programs import PROJECT

_CALLEE = """
import sys
from multiprocessing.connection import Connection
sys.path.insert(0, sys.argv[2])
import parallel_fs_dataset
del sys.path[0]
with Connection(int(sys.argv[1])) as caller:
    function, arguments = caller.recv()
    caller.send("ready")
    caller.recv()
    caller.send(function(*arguments))
"""


class Call(NamedTuple):
    result: Any
    idle: int  # the bytes in use after the imports
    rise: int  # how far they rose during the call


def bytes_of(field: str, file: str = "status", pid: object = "self") -> int:
    """Read a size from /proc. A process that has just ended has none."""
    after = read_or_empty(f"/proc/{pid}/{file}").partition(f"\n{field}:")[2]
    return 1024 * int(after.split()[0]) if after else 0


def private_bytes() -> int:
    return bytes_of("Private_Dirty", "smaps_rollup")


def in_use(pids: Sequence[int], proportional: bool = False) -> int:
    """Add up the anonymous memory and the memory files of these processes and all below them.

    ``proportional`` counts a page that a fork shares once. That takes long in a large process.
    """
    field = ("Pss_Anon", "smaps_rollup") if proportional else ("RssAnon", "status")
    anonymous, files = 0, {}
    for pid in set(pids).union(*map(descendants, pids)):
        anonymous += bytes_of(*field, pid)
        for link in glob.glob(f"/proc/{pid}/fd/*"):
            with contextlib.suppress(OSError):
                if os.readlink(link).startswith("/memfd:"):
                    file = os.stat(link)
                    files[file.st_ino] = 512 * file.st_blocks
    return anonymous + sum(files.values())


@contextlib.contextmanager
def watched(
    pids: Sequence[int], interval: float, proportional: bool = False
) -> Iterator[List[int]]:
    """Give a list that fills with samples of the memory in use."""
    samples, done = [in_use(pids, proportional)], threading.Event()

    def sample() -> None:
        while not done.wait(interval):
            samples.append(in_use(pids, proportional))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def in_new_process(
    function: Callable[..., Any],
    *arguments: Any,
    package: str = PROJECT,
    interval: float = 0.05,
    proportional: bool = False,
) -> Call:
    """The new Python takes parallel_fs_dataset from the folder ``package``."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-c", _CALLEE, str(theirs.fileno()), package]
    with theirs:
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], cwd=PROJECT)
    with process, Connection(ours.detach()) as callee:
        callee.send((function, arguments))
        callee.recv()
        with watched([process.pid], interval, proportional) as samples:
            callee.send("go")
            result = callee.recv()
    return Call(result, samples[0], max(samples) - samples[0])
