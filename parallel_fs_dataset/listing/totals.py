"""Add up the walkers' reports: counts, skipped errors and link loops."""

import time
from typing import List, Sequence, Set, Tuple

from ..backends.base import Storage
from ..errors import message_of
from ..index.build.merging import is_within
from ..index.build.reusing import Span
from ..index.stats import FilteredCounts, Stats
from ..packed import directory_key
from ..system.user_warnings import warn
from .messages import Report, Skip

_MOST_WARNINGS = 20


class Totals:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._files = self._directories = self._directories_read = self._hidden = 0
        self._skips: List[Skip] = []
        self._loops: List[bytes] = []
        self._warnings: List[Tuple[bytes, str]] = []
        self.reused: List[Span] = []
        self.directories_pending = 0
        self.left_out = FilteredCounts()

    def add(self, report: Report) -> None:
        self._files += sum(block.file_count for block in report.blocks) + report.files_reused
        self.reused += report.reused
        self._directories += report.directories
        self._directories_read += report.directories_read
        self._hidden += report.hidden
        self._skips += report.skips
        self._loops += report.loops
        self._warnings += report.warnings
        self.left_out = self.left_out.plus(report.left_out)

    @property
    def stats(self) -> Stats:
        return Stats(
            self._files,
            self._directories,
            self._directories_read,
            self._hidden,
            time.monotonic() - self._started,
            self.directories_pending,
        )

    @property
    def spoiled(self) -> Set[bytes]:
        """The directories that failed in one part, whose other parts must be dropped."""
        return {skip.path for skip in self._skips if skip.drops_directory}

    def errors(self) -> List[OSError]:
        """Return one error for each path skipped, in order."""
        spoiled = self.spoiled
        failures = {
            directory_key(skip.path): skip.failure
            for skip in self._skips
            if not is_within(skip.path[: skip.path.rfind(b"/", 0, -1) + 1], spoiled)
        }
        errors = (failures[key].exception() for key in sorted(failures))
        return [error for error in errors if isinstance(error, OSError)]

    def give_warnings(self, storage: Storage) -> None:
        for path, problem in sorted(self._warnings)[:_MOST_WARNINGS]:
            warn(f"{storage.path(path)!r}: {problem}")
        if len(self._warnings) > _MOST_WARNINGS:
            warn(f"there are {len(self._warnings) - _MOST_WARNINGS:,} more warnings about archives")
        if self._loops:
            first = storage.path(min(self._loops))
            warn(f"skipped {len(self._loops):,} link(s) to an ancestor, a loop: first {first!r}")


class SkippedPathsWarning(UserWarning):
    """The listing went on past errors, as it was asked to."""


def warn_of_skips(errors: Sequence[OSError]) -> None:
    if errors:
        first = f"first {errors[0].filename!r}: {message_of(errors[0]).cause}"
        message = f"skipped {len(errors):,} path(s), {first}; index.errors has them all"
        warn(message, SkippedPathsWarning)
