"""What the steps of reading share: the call's options, its messages and the table of cells."""

import os
import re
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, TypeVar, Union

from ..backends import Root
from ..errors import Message
from ..system.user_warnings import warn
from .lookups import Lookups

T = TypeVar("T")
Key = Union[str, int]  # a column's heading, or its position if it has none

FIELD = re.compile(r"\{([^{}]*)\}")  # in a template


class Options(NamedTuple):
    column: Optional[Key]
    header: Optional[bool]
    delimiter: Optional[str]
    encoding: Optional[str]
    template: Optional[str]
    records: Optional[str]
    old_root: Optional[Root]

    def check(self) -> None:
        kinds: Any = {"column": (str, int), "header": bool, "old_root": (str, bytes, os.PathLike)}
        for name, value in self._asdict().items():
            fits = isinstance(value, kinds.get(name, str))
            if value is not None and (not fits or (name == "column" and isinstance(value, bool))):
                raise TypeError(f"{name} cannot be {value!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r'):
            raise ValueError(f"delimiter must be one character, not {self.delimiter!r}")
        if self.template is not None and not self.fields:
            raise ValueError(f"template must hold {{}} or {{a column}}, unlike {self.template!r}")

    @property
    def fields(self) -> List[Key]:
        return [int(x) if x.isdecimal() else x for x in FIELD.findall(self.template or "")]


class Manifest:
    """One call. Its messages name the file, and the line if there is one."""

    size = 0  # in bytes, without gzip
    unit = "line"
    from_windows = False
    encoding = "utf_8"  # of the piece that was decoded last, or UTF-8 for any kind of Unicode
    is_not_unicode = False  # in some piece

    def __init__(self, name: str, options: Options, lookups: Lookups) -> None:
        self.name, self.options, self.lookups = name, options, lookups
        self.suffix = re.sub(r"\.gz\Z", "", name.lower()).rpartition(".")[2]

    def place(self, line: Optional[int]) -> str:
        return self.name if line is None else f"{self.name}: {self.unit} {line}"

    def error(self, cause: str, advice: str, line: Optional[int] = None) -> ValueError:
        return ValueError(Message(f"{self.place(line)}: {cause}", advice))

    def warn(self, cause: str, advice: str = "", line: Optional[int] = None) -> None:
        warn(Message(f"{self.place(line)}: {cause}", advice))

    def check_shape(self, rows: int, columns: int, line: Optional[int] = None) -> None:
        """Short rows are filled out, so without a limit few bytes could make very many cells."""
        cells = max(1 << 22, 4 * self.size)
        for count, most, what in (columns, 1 << 14, "columns"), (rows * columns, cells, "cells"):
            if count > most:
                raise self.error(f"past the limit of {most:,} {what}", "keep fewer columns", line)


class Table(NamedTuple):
    """Some rows of a manifest, column by column."""

    columns: Dict[Key, Sequence[Any]]
    lines: Sequence[int]  # where each row starts


class Form:
    """One way to read the file as a table."""

    sample: Table  # rows from across the file
    headings: Sequence[str] = ()  # as written, so they may repeat
    rank = 0  # lower is likelier, before the storage has been asked
    path_at: Optional[int] = None  # set where the form itself says which column holds the paths
    typed = False  # its cells have types of their own, and are not just text
    name = ""  # of its array, in a JSON document
    delimiter = ""
    folder = ""  # where the file says that its paths start, with a closing slash

    def confirm(self, key: Key) -> Key:
        """Settle what depends on the column of paths, and return that column's key."""
        return key

    def tables(self, key: Key) -> Iterator[Table]:
        """Read the whole file, piece by piece, with its paths in this column."""
        raise NotImplementedError


def spread(items: Sequence[T], count: int) -> List[T]:
    """Return at most ``count`` items, evenly spaced from the first to the last."""
    count = min(count, len(items))
    return [items[step * (len(items) - 1) // max(count - 1, 1)] for step in range(count)]


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:80] + "..."
