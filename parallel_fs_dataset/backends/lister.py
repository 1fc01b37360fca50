"""What a listing asks of a storage.

Filtering, sorting, retrying transient errors and cutting link loops are left to the walker.
"""

from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, Hashable, Iterator, NamedTuple, Optional, Set, Tuple, Union

from ..packed import NameRules
from ..system.heartbeat import Heartbeat


class DirectoryHandle:
    """What a back end that opens directories knows of the one that it has opened."""

    identity = 0  # its ``lasting_identity``, if the request is stamping
    prefetches_stats = False  # the latest stats came from the client, which serves this thread best


class Entries(NamedTuple):
    """Some entries of one directory, packed, in any order."""

    directory: bytes  # the scanned one or, where a scan covers a whole subtree, one below it
    names: bytes
    kinds: bytes
    sizes: bytes = b""
    mtimes: bytes = b""
    handle: Optional[DirectoryHandle] = None  # give it back to ``stat_entries`` during the scan


class Part(NamedTuple):
    """The rest of a scan, or some of it, for any walker to do. See ``Lister.parts_travel``."""

    token: Any  # picklable, and not None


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
    stamping: bool = False  # the listing records stamps for a cache
    glob_program: bytes = b""  # include and exclude, compiled for the scanner


class DirectoryStatus(NamedTuple):
    identity: Hashable  # equal for two paths to one directory
    stamp: Optional[Tuple[int, int]]  # mtime and ctime in nanoseconds, if they can be trusted
    margin: int = 2_000_000_000  # how old a stamp must be to count: for clock ticks, and skew
    lasting_identity: Optional[int] = None  # 64 bits, where ``identity`` differs between nodes


class Lister(ABC):
    default_walkers: Optional[int] = None  # set where one for each CPU is not the best
    default_threads: Optional[int] = None  # for each walker; set where few are best
    parts_travel = True  # False where a token may mean something else on another machine

    @abstractmethod
    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        """Yield runs and parts that together cover each entry once.

        ``part`` is None, or the token of a part that a scan of this directory yielded. Nothing
        yielded is used until the scan ends, so a long scan should end early and yield parts.
        """

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        """Ask about each entry in turn. Needed only if runs can lack kinds, targets or sizes.

        Return the run with sizes, mtimes and true kinds: a link that is followed becomes what it
        leads to, or LINKED_DIRECTORY. Each BROKEN_LINK and FAILED has an error, by position.
        """
        raise NotImplementedError

    def probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        """Identify a directory, following links. None where the storage cannot."""
        return None

    def identities_above_root(self) -> Set[Hashable]:
        """Identify the directories that hold the root: a link to one is a loop too."""
        return set()
