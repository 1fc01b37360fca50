"""Choose the form and the column of paths. The reading whose files exist wins.

Readings are tried from the likeliest on, so an ordinary file costs few lookups. If no reading's
files are found, the likeliest is taken, and the check of the finished list warns of it.
"""

import itertools
import re
from typing import Any, Dict, Iterable, List, Sequence, Tuple

from .paths import find_column, plain, share_found
from .table import Form, Key, Manifest, brief

EXTENSION = r"\.(?:[A-Za-z]\w{0,7}|\d[A-Za-z]\w?)"
WHOLE_LINES, UNLIKELY = 10, 20  # ranks of forms

_NOT_PATHS = 5  # the rank of a column that nothing speaks for
_USUAL = re.compile(
    "((file|rel|relative|abs|absolute|full)?path|(path|file|f|image|img)name"
    "|file|url|uri|image|img|audio|wav|video)s?"
).fullmatch
_USUAL_ENDING = re.compile(r"(path|filename|(?<!pro)file|ur[il])s?\Z").search


def has_extension(text: str) -> bool:
    return bool(re.search(EXTENSION + r"\Z", text.rstrip()[-10:]))


def resembles_path(cell: str) -> bool:
    has_folder = ("/" in cell or "\\" in cell) and not re.search(r"\s", cell.strip())
    return has_extension(cell) or (has_folder and not re.fullmatch(r"(?i)[\d/\s]*|#?n/a", cell))


def holds_paths(column: Iterable[Any]) -> bool:
    return sum(1 if isinstance(x, str) and resembles_path(x) else -1 for x in column if x) > 0


def names_paths(manifest: Manifest, name: Key) -> bool:
    """Say whether this could be the heading of the column of paths."""
    stated = [manifest.options.column, *manifest.options.fields]
    word = plain(name) if isinstance(name, str) and len(name) < 256 else ""
    if word in [plain(x) or "id" for x in stated if isinstance(x, str)]:
        return True
    return bool(_USUAL(word) or _USUAL_ENDING(word)) and not re.search(r"[/\\]|.{41}", str(name))


def _ranks(manifest: Manifest, form: Form) -> Dict[Key, int]:
    """Rank the columns that could hold the paths. Lower is likelier."""
    options, keys = manifest.options, list(form.sample.columns)
    for field in set(options.fields) - {""}:
        find_column(manifest, form, field)
    fixed = [] if form.path_at is None else [keys[form.path_at]]
    if options.column is not None and not (options.column == "path" and fixed):
        key = find_column(manifest, form, options.column)
        if fixed not in ([], [key]):
            raise manifest.error(f"there is no column {key!r} of paths", "leave out column=")
        return {key: 0}
    if fixed or len(keys) == 1 or (options.fields and "" not in options.fields):
        return dict.fromkeys(fixed or keys[:1], 0)
    ranks = {}
    for key, cells in form.sample.columns.items():
        ranks[key] = _NOT_PATHS - 2 * names_paths(manifest, key) - 2 * holds_paths(cells)
        # A URL often says only where a file came from, and a nested name describes a part.
        is_url = any("://" in cell for cell in cells if isinstance(cell, str))
        is_lesser = is_url or (form.typed and key not in form.headings)
        ranks[key] += is_lesser and ranks[key] < _NOT_PATHS
    # "path" beside "mask_path" is plain enough, but not beside "filename".
    plainest = [key for key in keys if plain(str(key)) in ("path", "filepath")]
    rivals = [key for key in keys if plainest and ranks[key] == 1 and _USUAL(plain(str(key)))]
    return {**ranks, **dict.fromkeys(plainest + rivals, 0)}


def choose(manifest: Manifest, forms: List[Form]) -> Tuple[Form, Key]:
    readings, refusals = [], []
    for at, form in enumerate(sorted(forms, key=lambda form: form.rank)):
        try:
            for key, rank in _ranks(manifest, form).items():
                # Arrays in one document compete as columns do. Forms of text keep their order.
                readings.append(((form.rank, 0 if form.typed else at, rank), form, key))
        except ValueError as error:
            refusals.append(error)
    if not readings:
        if refusals:
            raise refusals[0]
        return forms[0], ""  # It has no records.
    readings.sort(key=lambda reading: reading[0])
    groups = [[x[1:] for x in group] for _, group in itertools.groupby(readings, lambda x: x[0])]
    best, best_share = groups[0], 0.0
    # Whole lines go first, because a name that exists as it is written is never split.
    for group in sorted(groups, key=lambda group: group[0][0].rank != WHOLE_LINES):
        # A URL in a lesser column may be of a licence or a source. Its host is left alone.
        urls = manifest.lookups.root is not None or group is groups[0] or len(groups) == 1
        # Some files are often missing, and that must not tip the choice to a lesser column.
        rivals = [] if best_share and group[0][0] is best[0][0] else group[:32]
        shares = [share_found(manifest, form, form.sample, key, urls) for form, key in rivals]
        if max(shares, default=0) > best_share:
            best_share = max(shares)
            best = [one for one, share in zip(group, shares) if 2 * share > best_share]
        if best_share == 1:
            break
    (form, key), (likeliest_form, likeliest_key) = best[0], groups[0][0]
    if not best_share and readings[0][0][2] == _NOT_PATHS:
        advice = 'choose one with column=, or make paths with template="{}.jpg"'
        raise manifest.error(f"no column seems to hold paths, of {_listed(best)}", advice)
    if len(best) > 1:
        advice = "choose one with column=" if best[1][0] is form else "choose one with records="
        raise manifest.error(f"it is ambiguous where the paths are: {_listed(best)}", advice)
    if likeliest_form is form and likeliest_key != key and names_paths(manifest, likeliest_key):
        cause = f"no file of {_listed(groups[0])} was found, so {_listed(best)} is read"
        manifest.warn(cause, "state column=")
    return form, form.confirm(key)


def _listed(readings: Sequence[Tuple[Form, Key]]) -> str:
    one_form = readings[0][0] is readings[-1][0]
    names = [key if one_form else form.name for form, key in readings[:12]]
    return ", ".join(f"column {name}" if isinstance(name, int) else brief(name) for name in names)
