"""What every form of manifest is read into, and how a reader reports trouble."""

import itertools
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Union

from ..index.columns import Column
from ..system.user_warnings import warn
from . import limits
from .lookout import Lookout


class Manifest:
    """One call's arguments. Its messages name the file, and the line if there is one."""

    def __init__(self, name: str, column: Union[str, int, None], lookout: Lookout) -> None:
        self.name = name
        self.column = column
        self.lookout = lookout
        self.unit = "line"

    def place(self, line: Optional[int]) -> str:
        return self.name if line is None else f"{self.name}: {self.unit} {line}"

    def error(self, cause: str, line: Optional[int] = None) -> ValueError:
        return ValueError(f"{self.place(line)}: {cause}")

    def warn(self, cause: str, line: Optional[int] = None) -> None:
        warn(f"{self.place(line)}: {cause}")

    def check_shape(self, rows: int, columns: int, size: int, line: Optional[int] = None) -> None:
        if columns > limits.COLUMNS:
            cause = f"more than the limit of {limits.COLUMNS:,} columns; keep those you need"
            raise self.error(cause, line)
        if rows * columns > limits.most_cells(size):
            raise self.error(
                f"{rows:,} rows of {columns:,} columns are past the limit of"
                f" {limits.most_cells(size):,} cells for a file of this size; keep fewer columns",
                line,
            )

    def encoded(self, paths: Sequence[Any], lines: Sequence[int]) -> List[bytes]:
        """Return a column's values as the bytes of paths."""
        try:
            encoded = "\0".join(paths).encode("utf-8", "surrogateescape").split(b"\0")
            if len(encoded) == len(paths) and all(encoded):
                return encoded
        except (TypeError, UnicodeEncodeError):
            pass
        return list(map(self._encoded, paths, lines))

    def _encoded(self, path: Any, line: int) -> bytes:
        if path is None or path in ("", b""):
            raise self.error("the path is missing; fill it in, or remove the row", line)
        try:
            raw = path.encode("utf-8", "surrogateescape") if isinstance(path, str) else path
        except UnicodeEncodeError:
            raw = None
        if not isinstance(raw, bytes) or 0 in raw:
            raise self.error(f"{brief(path)} is not a path; is column= right?", line)
        return raw


class Sheet(NamedTuple):
    paths: List[bytes]  # as written
    lines: Sequence[int]  # where each stands
    columns: Dict[str, List[Any]]  # the others, as read
    to_column: Callable[..., Column]  # one of the functions in ``values``
    exact: bool = False  # no editor or spreadsheet writes this form, so paths mean what they say
    from_windows: bool = False
    delimiter: str = ""

    def without(self, unwanted: Sequence[bool]) -> "Sheet":
        wanted = [not flag for flag in unwanted]

        def kept(values: Sequence[Any]) -> List[Any]:
            return list(itertools.compress(values, wanted))

        columns = {name: kept(values) for name, values in self.columns.items()}
        return self._replace(paths=kept(self.paths), lines=kept(self.lines), columns=columns)


class Reading(NamedTuple):
    """One way to read a text."""

    description: str
    read: Callable[[Manifest, str], Sheet]
    likely: bool = True  # likelier than that each whole line is a path
    sure: bool = True  # so much likelier that it needs no warning


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:80] + "..."
