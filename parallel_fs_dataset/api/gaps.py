"""The shells of an index or groups with absent partners, and how to wrap and unwrap any view."""

import errno
import itertools
from typing import Any, Dict, Iterator, List, Optional, Union

from ..index import IndexView
from ..index.columns import TextColumn
from ..index.gaps import WithGaps
from ..index.group import GroupsView
from ..index.positions import checked_position, is_position
from .file_index import FileGroups, FileIndex

Shell = Union[FileIndex, FileGroups]
AnyView = Union[IndexView, GroupsView, WithGaps]


class _Gaps:
    """Answers from the items that are present, and gives None for the others."""

    def __init__(self, gaps: WithGaps) -> None:
        self._gaps = gaps
        self._present: Any = wrap_any(gaps.present)

    @property
    def _view(self) -> Any:
        """Every method that is not overridden needs all the files, and so ends here."""
        raise self._gaps.refusal()

    def _slot(self, position: int) -> int:
        return int(self._gaps.slots.values[checked_position(position, len(self))])

    def __len__(self) -> int:
        return len(self._gaps)

    def __getitem__(self, key: Any) -> Any:
        if not is_position(key):
            return wrap_any(self._gaps.subset(key))
        slot = self._slot(key)
        return None if slot < 0 else self._present[slot]

    def __iter__(self) -> Iterator[Any]:
        return self._gaps.spread(self._present)

    def __repr__(self) -> str:
        return f"{repr(self._present)[:-1]}, and {len(self) - len(self._present):,} absent>"

    @property
    def root(self) -> str:
        return self._gaps.root

    @property
    def fingerprint(self) -> str:
        return self._gaps.fingerprint()


class GroupsWithGaps(_Gaps, FileGroups):  # type: ignore[override]
    def keys(self) -> List[Any]:
        return list(self._gaps.spread(self._present.keys()))


class IndexWithGaps(_Gaps, FileIndex):  # type: ignore[override]
    @property
    def errors(self) -> Any:
        return self._present.errors

    @property
    def stats(self) -> Any:
        return self._present.stats

    @property
    def columns(self) -> Dict[str, Any]:
        return {
            name: TextColumn.of(value or "" for value in self._gaps.spread(column))
            if isinstance(column, TextColumn)
            else self._gaps.filled(column, float("nan"))
            for name, column in self._present.columns.items()
        }

    @property
    def sizes(self) -> Any:
        return self._numbers(self._present.sizes)

    @property
    def mtimes(self) -> Any:
        return self._numbers(self._present.mtimes)

    def _numbers(self, present: Any) -> Any:
        return None if present is None else self._gaps.filled(present, -1)

    def relpath(self, position: int) -> Any:
        slot = self._slot(position)
        return None if slot < 0 else self._present.relpath(slot)

    def relpaths(self) -> List[Any]:
        return list(self._gaps.spread(self._present.relpaths()))

    def _required_slot(self, position: int) -> int:
        if self._slot(position) < 0:
            cause = f"position {position} has no file, as align found no partner there"
            raise FileNotFoundError(errno.ENOENT, cause, self.root)
        return self._slot(position)

    def read(self, position: int) -> Any:
        return self._present.read(self._required_slot(position))

    def read_many(self, positions: Any, **options: Any) -> Any:
        ours, theirs = itertools.tee(positions)
        slots = (slot for slot in map(self._slot, theirs) if slot >= 0)
        contents = self._present.read_many(slots, **options)

        def read(position: int) -> Any:
            self._required_slot(position)
            return next(contents)

        return map(read, ours)  # Unlike a generator, it goes on for a caller who catches an error.

    def open(self, position: int) -> Any:
        return self._present.open(self._required_slot(position))

    def find(self, relpaths: Any) -> Any:
        return self._gaps.positions_of(self._present.find(relpaths))


def wrap_any(view: AnyView, alignment: object = None) -> Shell:
    shell: Shell
    if isinstance(view, WithGaps):
        shell = (GroupsWithGaps if isinstance(view.present, GroupsView) else IndexWithGaps)(view)
    else:
        shell = FileGroups(view) if isinstance(view, GroupsView) else FileIndex(view)
    shell._alignment = alignment
    return shell


def unwrap_any(shell: Shell) -> AnyView:
    return shell._gaps if isinstance(shell, _Gaps) else shell._view


def alignment_of(shell: Shell) -> Optional[object]:
    """Return the same object for all results of one call of ``align``, and None for others."""
    return shell._alignment
