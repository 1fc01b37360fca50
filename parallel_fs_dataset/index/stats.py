"""What a listing saw."""

from typing import NamedTuple


class Stats(NamedTuple):
    """Counts for a listing, finished or under way. Read them by name: more may be added."""

    files: int = 0
    directories: int = 0
    directories_read: int = 0  # fewer than ``directories`` where a cache spared some
    hidden: int = 0  # a hidden directory counts once: it is not opened
    seconds: float = 0.0
    directories_pending: int = 0


class FilteredCounts(NamedTuple):
    """What the filters removed, to explain an empty result."""

    files: int = 0
    directories: int = 0
    links: int = 0
    example: bytes = b""  # the name of one of the files

    def plus(self, other: "FilteredCounts") -> "FilteredCounts":
        return FilteredCounts(
            self.files + other.files,
            self.directories + other.directories,
            self.links + other.links,
            max(self.example, other.example),
        )
