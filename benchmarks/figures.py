"""What a benchmark yields: rows of the table, each with its ratio and its target."""

import math
from typing import Iterable, Iterator, List, Mapping, NamedTuple, Optional

OURS = "parallel_fs_dataset"
_HEADINGS = ("measure", "ours", "peer", "ratio", "target", "result")


class Figure(NamedTuple):
    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    result: str = ""


Figures = Iterator[Figure]


def _number(value: float) -> str:
    """Give three significant digits, or all that stand before the point."""
    if isinstance(value, int) or not value:
        return f"{value:,.0f}"
    return f"{value:,.{min(3, max(0, 2 - math.floor(math.log10(abs(value)))))}f}"


def _amount(value: float, unit: str) -> str:
    return _number(value) + (unit if unit in ("x", "%", "/s", "") else " " + unit)


def _judged(value: float, unit: str, least: Optional[float], most: Optional[float]) -> List[str]:
    if least is None and most is None:
        return []
    sign, bound, met = (
        (">=", least, value >= least) if most is None else ("<=", most, value <= most)
    )
    return [f"{sign} {bound:g}{'x' if unit == 'x' else ''}", "met" if met else "MISSED"]


def amount(
    measure: str,
    value: float,
    unit: str = "",
    least: Optional[float] = None,
    most: Optional[float] = None,
) -> Figure:
    """A figure that has no peer."""
    return Figure(measure, _amount(value, unit), "", "", *_judged(value, unit, least, most))


def ratio(
    measure: str,
    ours: float,
    peer: str,
    theirs: float,
    unit: str = "s",
    least: Optional[float] = None,
) -> Figure:
    """Compare two costs, or with the unit "/s" two rates. Above 1, ours is the better."""
    better, worse = (ours, theirs) if unit == "/s" else (theirs, ours)
    times = better / worse if worse > 0 else math.inf
    shown = _amount(times, "x") if times < math.inf else ""
    beside = f"{peer}: {_amount(theirs, unit)}"
    return Figure(measure, _amount(ours, unit), beside, shown, *_judged(times, "x", least, None))


def beside_each(
    measure: str, seconds: Mapping[str, float], targets: Mapping[str, float] = {}, items: int = 0
) -> Figures:
    """Compare OURS with each other rival. Given the number of items, show rates and not times."""
    values = {name: items / taken if items else taken for name, taken in seconds.items()}
    ours = values.pop(OURS)
    for peer, theirs in values.items():
        yield ratio(measure, ours, peer, theirs, "/s" if items else "s", targets.get(peer))


def table(figures: Iterable[Figure]) -> str:
    """Lay the figures out as a simple table of reStructuredText, which the docs can hold."""
    rows = [_HEADINGS, *figures]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["=" * width for width in widths]
    lines = [rule, rows[0], rule, *rows[1:], rule]
    return "\n".join(" ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
