"""The contract between a storage and the rest of the package.

A back end is picklable settings. Making one touches no storage; it connects on first use, once in
each process, and may then be called from several threads. It takes paths as ``names`` describes
them, and fails with an ``OSError`` that holds no secret. Filtering, sorting, retrying transient
errors and cutting link loops are left to the walker.
"""

import os
from typing import (
    Any,
    BinaryIO,
    Callable,
    Dict,
    Hashable,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
    Union,
)

from ..packed import NameRules
from ..system.heartbeat import Heartbeat
from ..system.shared_memory import Bytes


class Entries(NamedTuple):
    """Some entries of one directory, packed, in any order."""

    directory: bytes  # the scanned one or, where a scan covers a whole subtree, one below it
    names: bytes
    kinds: bytes
    sizes: bytes = b""
    mtimes: bytes = b""


class Part(NamedTuple):
    """The rest of a scan, or some of it, for any walker to do. See ``Storage.parts_travel``."""

    token: Any  # picklable, and not None


class Earlier(NamedTuple):
    """Sections of an earlier listing's table, for a sweep to refresh. Empty if there is none."""

    directories: Bytes = b""
    directory_marks: Bytes = b""
    starts: Bytes = b""
    stamps: Bytes = b""


class ScanRequest(NamedTuple):
    """What a listing asks of each scan. A back end may use it to save work, but need not filter."""

    heartbeat: Heartbeat  # beat after each storage call: the watchdog times the gaps
    rules: NameRules
    stat: bool
    follow_symlinks: bool
    prunes: bool  # filters may rule out whole directories, so walking can beat a flat listing
    walkers: int
    split_hints: Tuple[bytes, ...] = ()  # sorted file paths from an earlier listing: where to split
    walks: Callable[[bytes], bool] = lambda directory: True  # False if filters rule it out
    others_idle: bool = True  # threads have nothing to do, so parts would be taken up at once
    earlier: Optional[Earlier] = None  # set if a sweep must take stamps


class DirectoryStatus(NamedTuple):
    identity: Hashable  # equal for two paths to one directory
    stamp: Optional[Tuple[int, int]]  # mtime and ctime in nanoseconds, if they can be trusted
    margin: int = 2_000_000_000  # how old a stamp must be to count: for clock ticks, and skew
    lasting_identity: Optional[int] = None  # 64 bits, where ``identity`` differs between nodes


class FastWalkResult(NamedTuple):
    """What ``Storage.fast_walk`` got through: whole directories, filtered, in index order."""

    directories: bytes
    counts: bytes  # files in each directory
    lengths: bytes  # bytes of names in each directory
    names: bytes
    hidden: int
    rejected: int
    pruned: int
    example_rejected: bytes
    pending: bytes  # directories not reached
    stuck: bool  # the first pending directory is for the walker to do
    entries: Optional[Tuple[bytes, bytes]]  # its names and kinds, if they have been read
    records: bytes = b""  # if stamps were taken: one for each directory, and one for ``entries``
    reused: bytes = b""  # pairs of numbers: spans of the earlier directories that were not read
    files_reused: int = 0
    links: int = 0  # left out of those


class Storage:
    root: str  # absolute, and without secrets: it is shown and saved
    suffix = ""  # what follows a relative path in a full one: the rest of a chained URL

    start_method: Optional[str] = None  # set where the default, fork, is not safe
    default_walkers: Optional[int] = None  # set where one for each CPU is not the best
    default_threads: Optional[int] = None  # for each walker; set where few are best
    threads_help = True  # False where a call holds the GIL, or one connection serialises calls
    parts_travel = True  # False where a token may mean something else on another machine
    batches_reads = False  # True where ``read`` overlaps or groups the requests of a batch itself

    def path(self, relative: bytes) -> str:
        """Return the full path of a file or directory, as users see it."""
        if not relative:
            return self.root
        trimmed = relative[:-1] if relative.endswith(b"/") else relative
        return self.prefix + os.fsdecode(trimmed) + self.suffix

    @property
    def prefix(self) -> str:
        """What stands before a relative path in a full one."""
        return self.root if self.root.endswith("/") else self.root + "/"

    @property
    def location(self) -> str:
        """The root and all else that says which data it names, such as an endpoint. No secret."""
        return self.root

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        """Yield runs and parts that together cover each entry once.

        ``part`` is None, or the token of a part that a scan of this directory yielded. Nothing
        yielded is used until the scan ends, so a long scan should end early and yield parts.
        """
        raise NotImplementedError

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        """Ask about each entry in turn. Needed only if runs can lack kinds, targets or sizes.

        Return the run with sizes, mtimes and true kinds: a link that is followed becomes what it
        leads to, or LINKED_DIRECTORY. Each BROKEN_LINK and FAILED has an error, by position.
        """
        raise NotImplementedError

    def fast_walk(
        self, pending: bytes, seconds: float, request: ScanRequest
    ) -> Optional[FastWalkResult]:
        """Walk packed directories depth first, for names alone. An optional short cut."""
        return None

    def probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        """Identify a directory, following links. None where the storage cannot."""
        return None

    def identities_above_root(self) -> Set[Hashable]:
        """Identify the directories that hold the root: a link to one is a loop too."""
        return set()

    def read(self, paths: Sequence[bytes]) -> List[bytes]:
        """Return whole files. An error names the file in ``filename``."""
        contents = []
        for path in paths:
            with self.open(path) as file:
                contents.append(file.read())
        return contents

    def read_within(self, path: bytes, limit: float) -> Optional[bytes]:
        """Return a whole file, or None if it shows at no extra cost to be over ``limit`` bytes."""
        return self.read([path])[0]

    def open(self, path: bytes) -> BinaryIO:
        """Return a seekable file."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of this process's connection. A later call connects again."""
