"""``pfsd generate``."""

import argparse
import contextlib
import errno
import functools
import os
import re
import time
from typing import Iterator, List, NamedTuple, Tuple

from ...backends import writer_for
from ...backends.base import Storage, Writer
from ...errors import Message
from ...index.stats import Stats
from ...listing.options import Options
from ...listing.progress import Progress
from ...listing.worker_counts import walkers_and_threads
from ...pool import Job, Workers, start_workers
from ...pool.calls import results_of
from ...system.heartbeat import Heartbeat
from .. import exits, flags, parser
from ..output import messages
from ..output.destination import explained
from ..output.reports import counted, in_bytes
from ..synthetic_trees import SHAPES, content, usual_directories

HELP = """\
Write a synthetic dataset into a folder, bucket or DAOS container that is empty
or missing. The same flags always give the same names and contents.

shapes:
  wide      directories of equal size in the root, as ImageNet has
  flat      every file in the root
  deep      small directories, nested ten to a parent
  lopsided  99% of the files in one long branch

examples:
  pfsd generate /scratch/toy
  pfsd generate /scratch/big --files 1000000 --directories 1000 --size 110k
  pfsd generate daos://pool/cont/flat --shape flat --directory-class SX
"""

_LARGEST_FILE = 1 << 30  # each is made in memory
_FILES_A_TASK = 64
_BYTES_A_TASK = 4 << 20
_BYTES_IN_FLIGHT = 1 << 30
_SLOW_SECONDS_A_FILE = 0.002  # beyond this, threads help


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.usage = "pfsd generate ROOT [options]"
    command.add_argument("root", metavar="ROOT", help="an empty or missing folder, or a URL")
    add = command.add_argument_group("what to write").add_argument
    count = parser.count_from(1)
    shape = "wide (the default), flat, deep or lopsided"
    add("--shape", choices=list(SHAPES), default="wide", metavar="SHAPE", help=shape)
    files = "how many files to write (default: 10000)"
    add("-n", "--files", type=count, default=10_000, metavar="N", help=files)
    directories = (
        "how many directories hold files (default: the square root of the number of files, or a"
        " quarter of that number for deep)"
    )
    add("--directories", type=count, metavar="N", help=directories)
    size = "each file's size, such as 0, 110k or 4MiB, up to 1GiB (default: 1k)"
    add("--size", type=parser.size, default=1000, help=size)
    extension = "the files' extension (default: bin)"
    add("-e", "--extension", default="bin", metavar="EXT", help=extension)
    add("--directory-class", metavar="CLASS", help="DAOS's object class for directories: S1, SX")
    flags.add_walking_flags(command, without=("cache", "refresh", "distributed"))


def run(arguments: argparse.Namespace) -> int:
    shape, size = _shape(arguments), arguments.size
    extension = arguments.extension.lstrip(".")
    if not re.fullmatch(r"[A-Za-z0-9_.]{1,32}", extension):
        raise exits.UsageError(f"-e: {arguments.extension!r} is not an extension such as bin")
    if size > _LARGEST_FILE:
        raise exits.UsageError("--size: a file can be 1 GiB at most; write more files instead")
    options = flags.options_from(arguments)
    storage = flags.storage_from(arguments.root, options)
    with flags.as_usage_errors():
        writer = writer_for(arguments.root, options.storage_options, arguments.directory_class)
    processes, threads = walkers_and_threads(storage, options)
    threads = max(processes, min(threads, _BYTES_IN_FLIGHT // max(1, size)))
    make_writer = functools.partial(_FileWriter, storage, writer, extension, size)
    job = Job(make_writer, storage.path, threads, options.stall_timeout)
    method = options.start_method or storage.start_method
    with contextlib.closing(start_workers(job, processes, method)) as workers:
        written = _write(workers, threads, arguments, shape, options)
    messages.say(
        f"wrote {counted(written.files, 'file')}, {in_bytes(written.files * size)},"
        f" to {storage.root} in {written.seconds:.1f} s"
    )
    return exits.COMPLETE


def _shape(arguments: argparse.Namespace) -> List[Tuple[str, int]]:
    name, files, directories = arguments.shape, arguments.files, arguments.directories
    if name == "flat" and directories not in (None, 1):
        raise exits.UsageError("--shape flat has one directory, the root; drop --directories")
    if directories and directories > files:
        raise exits.UsageError("--directories is more than --files; raise that, or lower this")
    return list(SHAPES[name](files, directories or usual_directories(name, files)))


class _Task(NamedTuple):
    directory: str = ""
    numbers: range = range(0)  # of the files to write; if empty, make the directory


def _write(
    workers: Workers,
    most_threads: int,
    arguments: argparse.Namespace,
    shape: List[Tuple[str, int]],
    options: Options,
) -> Stats:
    started, files, directories = time.monotonic(), 0, 0
    levels = _levels(shape)
    in_all = sum(map(len, levels))
    # Each stage ends before the next starts: a directory is made once, and after its parent.
    stages = [map(_Task, level) for level in levels]
    with contextlib.closing(Progress(options.progress)) as progress:
        for stage in (*stages, _writes(shape, arguments.size)):
            for count, seconds in results_of(workers, stage):
                files += count
                directories += not count
                if workers.threads < most_threads and seconds > _SLOW_SECONDS_A_FILE * count > 0:
                    workers.widen()
                stats = Stats(
                    files,
                    directories,
                    seconds=time.monotonic() - started,
                    directories_pending=in_all - directories,
                )
                progress.update(stats)
        progress.finish(stats)
    return stats


def _levels(shape: List[Tuple[str, int]]) -> List[List[str]]:
    """Return every directory, by depth. The root is first."""
    level = {directory for directory, _ in shape}
    every = {""}
    while level:
        every |= level
        level = {directory.rpartition("/")[0] for directory in level} - every
    levels: List[List[str]] = [[] for _ in range(2 + max(path.count("/") for path in every))]
    for directory in sorted(every):
        levels[directory.count("/") + bool(directory)].append(directory)
    return levels


def _writes(shape: List[Tuple[str, int]], size: int) -> Iterator[_Task]:
    step = max(1, min(_FILES_A_TASK, _BYTES_A_TASK // max(1, size)))
    first = 0
    for directory, count in shape:
        numbers = range(first, first + count)
        yield from (_Task(directory, numbers[at : at + step]) for at in range(0, count, step))
        first += count


class _FileWriter:
    """Runs the tasks of one thread. A task returns its file count and the seconds it took."""

    def __init__(
        self, storage: Storage, writer: Writer, extension: str, size: int, heartbeat: Heartbeat
    ) -> None:
        self._storage = storage
        self._writer = writer
        self._extension = extension
        self._size = size
        self._heartbeat = heartbeat

    def __call__(self, task: _Task) -> Tuple[int, float]:
        started = time.monotonic()
        if not task.numbers:
            self._make_directory(task.directory)
        for number in task.numbers:
            path = os.path.join(task.directory, f"{number:016d}.{self._extension}")
            data = content(path, self._size)
            with self._working_on(path):
                self._writer.write(path, data)
        return len(task.numbers), time.monotonic() - started

    def _make_directory(self, directory: str) -> None:
        with self._working_on(directory):
            if not directory and not self._writer.is_empty():
                cause = Message("not empty, so nothing was written", "give a new or empty place")
                raise OSError(errno.ENOTEMPTY, cause)
            self._writer.make_directory(directory)

    @contextlib.contextmanager
    def _working_on(self, path: str) -> Iterator[None]:
        self._heartbeat.start(path.encode())
        try:
            yield
        except OSError as error:
            explained(error, self._storage.path(path.encode()))
            raise
