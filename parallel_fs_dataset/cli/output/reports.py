"""Numbers, tables and JSON, for the commands that report."""

import json
import unicodedata
from typing import Any, List, Sequence

from .destination import show


def add_json_flag(group: Any) -> None:
    group.add_argument("--json", action="store_true", help="print one JSON object")


def show_json(report: Any) -> None:
    show(json.dumps(report, indent=2))


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def in_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):  # noqa: B007 - the last one reached is used
        if size < 999.5:
            break
        size /= 1000
    return f"{size:.3g} {unit}"


def _width(text: str) -> int:
    """Return the columns that a terminal gives it."""
    wide = sum(unicodedata.east_asian_width(one) in ("W", "F") for one in text)
    return len(text) + wide - sum(unicodedata.category(one) == "Mn" for one in text)


def table(rows: Sequence[Sequence[str]], left: int = 1) -> List[str]:
    """Return indented lines in columns. The first ``left`` are text, and the others numbers."""
    widths = [max(map(_width, column)) for column in zip(*rows)]
    lines = []
    for row in rows:
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths))
        cells = [
            cell + gap if at < left else gap + cell for at, (cell, gap) in enumerate(zip(row, gaps))
        ]
        lines.append(("  " + "  ".join(cells)).rstrip())
    return lines
