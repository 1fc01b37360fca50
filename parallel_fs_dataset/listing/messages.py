"""What the scheduler and the walkers send each other. All of it pickles, to any rank."""

from typing import Any, Hashable, Iterable, List, NamedTuple, Tuple

from ..backends.lister import Entries
from ..index.build.block import Block
from ..index.build.reusing import Span
from ..index.stats import FilteredCounts
from ..pool import Failure


class Work(NamedTuple):
    """Directories to walk, in index order; or one directory, and a part of it."""

    directories: bytes  # packed
    part: Any = None  # a back end's token, a StatBatch or an ArchiveTask

    @property
    def directory_count(self) -> int:
        return self.directories.count(0)

    def split(self, pieces: int) -> List["Work"]:
        """Cut into at most so many pieces of about equal size, in order."""
        packed, cut, start = self.directories, [], 0
        for left in range(pieces, 0, -1):
            if start < len(packed):
                end = packed.index(0, start + (len(packed) - start - 1) // left) + 1
                cut.append(Work(packed[start:end], self.part))
                start = end
        return cut


WHOLE_TREE = Work(b"\0")


def take_directories(queue: List[Work], count: int) -> List[Work]:
    """Remove and return the work for up to so many directories, from the start of the list."""
    taken: List[Work] = []
    for work in queue:
        if work.directory_count > count:
            break
        count -= work.directory_count
        taken.append(work)
    del queue[: len(taken)]
    if count and queue:
        packed = queue[0].directories
        cut = len(packed.rsplit(b"\0", count + 1)[0]) + 1
        queue[0] = Work(packed[:cut])
        taken.append(Work(packed[cut:]))
    return taken


class StatBatch(NamedTuple):
    """Entries for any thread to stat, from a directory that is too large for one."""

    entries: Entries
    sized: bool  # the directory's other entries came with sizes, so keep these entries' too


class Task(NamedTuple):
    work: Work
    seconds: float  # after which the walker hands back what it has not reached
    others_idle: bool = True


class Skip(NamedTuple):
    """An error that ``on_list_error="skip"`` passed over."""

    path: bytes  # a directory's ends in a slash
    failure: Failure
    drops_directory: bool  # other parts of the directory may have been listed: drop them


class Report:
    """What one task found."""

    def __init__(self) -> None:
        self.blocks: List[Block] = []
        self.reused: List[Span] = []  # of the previous listing
        self.files_reused = 0
        self.unfinished: List[Work] = []
        self.skips: List[Skip] = []
        self.loops: List[bytes] = []  # links to their own ancestors
        self.followed_links: List[Tuple[bytes, Hashable]] = []  # to folders, with their identities
        self.warnings: List[Tuple[bytes, str]] = []  # of archives, each with the archive's path
        self.directories_given = 0  # in the task
        self.directories = 0
        self.directories_read = 0
        self.hidden = 0
        self.left_out = FilteredCounts()
        self.seconds = 0.0
        self.waited_for = 0  # as ``io_wait.waited_for`` returns it

    def add_reused(self, spans: Iterable[Span], file_count: int) -> None:
        self.files_reused += file_count
        for first, stop in spans:
            self.directories += stop - first
            if self.reused and self.reused[-1][1] == first:
                first = self.reused.pop()[0]
            self.reused.append((first, stop))
