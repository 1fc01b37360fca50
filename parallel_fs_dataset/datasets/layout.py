"""Which files each sample has, and how their contents are put together.

Files are named by the reader's numbers, which run through all the indexes end to end. A layout is
a small tree: a list of sources, each perhaps a dict, whose values are files or groups.
"""

import abc
import bisect
import itertools
import os
from typing import Any, Dict, Iterator, List, Sequence, Tuple

from ..api.gaps import AnyView
from ..index import IndexView
from ..index.gaps import WithGaps
from ..index.group import GroupsView
from .sources import Part, files_of


class Joined:
    """Positions that run through several sequences end to end."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.starts = [0, *itertools.accumulate(lengths)]

    def locate(self, position: int) -> Tuple[int, int]:
        """Return which sequence holds a position, and where."""
        which = bisect.bisect_right(self.starts, position) - 1
        return which, position - self.starts[which]


class Layout(abc.ABC):
    @abc.abstractmethod
    def files(self, position: int) -> List[int]:
        """Return the numbers of a sample's files."""

    @abc.abstractmethod
    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        """Return a sample, taking one value from ``contents`` for each of its files."""

    def is_one_file(self, position: int) -> bool:
        """Say whether the sample is a file's contents alone, and not a dict or a list."""
        return False


class OneFile(Layout):
    def __init__(self, first: int) -> None:
        self._first = first

    def files(self, position: int) -> List[int]:
        return [self._first + position]

    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        return next(contents)

    def is_one_file(self, position: int) -> bool:
        return True


class _Group(Layout):
    def __init__(self, groups: GroupsView, first: int) -> None:
        self._groups = groups
        self._first = first

    def files(self, position: int) -> List[int]:
        first = self._first
        return [first + member for member in self._groups.members_at(position)]

    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        return list(itertools.islice(contents, len(self._groups.members_at(position))))


class _Stem(_Group):
    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        index = self._groups.files
        rows = list(map(index.rows.__getitem__, self._groups.members_at(position)))
        paths = os.fsdecode(index.table.packed_paths_at(rows)[:-1]).split("\0")
        dot = paths[0].find(".", paths[0].rfind("/") + 2)
        key = paths[0] if dot < 0 else paths[0][:dot]
        sample: Dict[str, Any] = {"__key__": key}
        taken_by = {"__key__": ""}  # An index may show one file twice, which loses nothing.
        for path in paths:
            field = path[len(key) + 1 :].lower()
            if taken_by.setdefault(field, path) != path:
                raise ValueError(
                    f"the field {field!r} is taken, so {path!r} has no place in its sample;"
                    " rename the file, or leave it out with exclude="
                )
            sample[field] = next(contents)
        return sample


class _Optional(Layout):
    def __init__(self, gaps: WithGaps, present: Layout) -> None:
        self._slots = gaps.slots
        self._present = present

    def files(self, position: int) -> List[int]:
        slot = self._slots.values[position]
        return [] if slot < 0 else self._present.files(slot)

    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        slot = self._slots.values[position]
        return None if slot < 0 else self._present.assemble(slot, contents)


class _Named(Layout):
    def __init__(self, fields: Dict[Any, Layout]) -> None:
        self._fields = fields

    def files(self, position: int) -> List[int]:
        return [number for field in self._fields.values() for number in field.files(position)]

    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        return {name: field.assemble(position, contents) for name, field in self._fields.items()}


class _Chain(Layout):
    def __init__(self, parts: List[Layout], lengths: List[int]) -> None:
        self._parts = parts
        self._locate = Joined(lengths).locate

    def files(self, position: int) -> List[int]:
        which, position = self._locate(position)
        return self._parts[which].files(position)

    def assemble(self, position: int, contents: Iterator[Any]) -> Any:
        which, position = self._locate(position)
        return self._parts[which].assemble(position, contents)

    def is_one_file(self, position: int) -> bool:
        which, position = self._locate(position)
        return self._parts[which].is_one_file(position)


def layout_of(parts: List[Part]) -> Tuple[Layout, List[IndexView]]:
    """Return the layout, and the indexes that its file numbers run through."""
    indexes = [files_of(view) for part in parts for view in part.views]
    firsts = iter(Joined(list(map(len, indexes))).starts)
    layouts = []
    for part in parts:
        fields = [_field(view, next(firsts)) for view in part.views]
        layouts.append(fields[0] if part.names is None else _Named(dict(zip(part.names, fields))))
    if len(layouts) == 1:
        return layouts[0], indexes
    return _Chain(layouts, [len(part.lead) for part in parts]), indexes


def _field(view: AnyView, first: int) -> Layout:
    if isinstance(view, WithGaps):
        return _Optional(view, _field(view.present, first))
    if isinstance(view, GroupsView):
        return (_Stem if view.by == "stem" else _Group)(view, first)
    return OneFile(first)
