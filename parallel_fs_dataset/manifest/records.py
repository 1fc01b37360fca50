"""The forms whose cells have types: JSON Lines, a JSON document, and Parquet."""

import itertools
import json
import re
from array import array
from functools import partial
from typing import Any, Callable, Dict, Iterable, Iterator, List, Tuple

from ..system.extras import needing
from .choice import holds_paths, names_paths
from .source import PIECE_BYTES, Source
from .table import Form, Key, Manifest, Table, brief, spread

_COMMENTS = r"(?:(?://|#|```)[^\r\n]*(?![^\r\n])\s*)*"
_START = re.compile(r"\s*" + _COMMENTS + r"(\[\s*)?")
_OBJECT = re.compile(r"\s*" + _COMMENTS + r"\{")
_BETWEEN = re.compile(r"\s*(?:,\s*)?" + _COMMENTS)
_OPENING = re.compile(r"\s*" + _COMMENTS + r'(\{\s*"|\[\s*(\{\s*)?("|\]\s*\Z))')

Record = Dict[str, Any]
Numbered = Tuple[int, Any]  # a record and its line


def forms(manifest: Manifest, source: Source) -> List[Form]:
    """Return the ways in which the file could be records: none, if it is plain text."""
    head, stated = source.head, manifest.options.records
    declared = manifest.suffix in ("json", "jsonl", "ndjson") and re.match(r'\s*[\[{"]', head)
    is_json = bool(declared or _OPENING.match(head)) and manifest.options.delimiter is None
    is_json = is_json and not manifest.lookups.is_file(head[:4096].partition("\n")[0])
    start = list(itertools.islice(_parsed(manifest, source), 2)) if is_json else []
    document = start[0][1] if len(start) == 1 and _OBJECT.match(head) else {}
    arrays = dict(itertools.islice(_arrays("", document), 100))
    if stated is not None and stated not in arrays:
        advice = "choose from " + brief(list(arrays)) if arrays else "leave out records="
        raise manifest.error(f"there is no array {stated!r}", advice)
    names = list(arrays) if stated is None else [stated]
    found: List[Form] = [_Records(manifest, x, partial(enumerate, arrays[x], 1)) for x in names]
    # An object that names a file of its own is one record, and not a document.
    own = [x for key, x in document.items() if names_paths(manifest, key) and isinstance(x, str)]
    has_paths = any(form.rank or manifest.options.template for form in found)
    if stated is not None or (has_paths and all("://" in text for text in own)):
        manifest.unit = "record"
        return found
    if not source.is_parquet:
        return [_Records(manifest, "", partial(_parsed, manifest, source))] if is_json else []
    with needing("parquet", f"{manifest.name}: Parquet"):
        from . import parquet
    manifest.unit, manifest.size = "row", min(source.most_unpacked, 4 << 30)
    return [_Records(manifest, "", partial(parquet.records, manifest, source.file))]


def _arrays(name: str, value: Any) -> Iterator[Tuple[str, List[Any]]]:
    """Yield each list of records in a document, or mapping from paths, with its dotted key."""
    if isinstance(value, list) and value and isinstance(value[0], (str, dict)):
        yield name, value
    elif isinstance(value, dict) and holds_paths(itertools.islice(value, 50)):
        objects = (x if isinstance(x, dict) else {"label": x} for x in value.values())
        yield name, [{**fields, "path": key} for key, fields in zip(value, objects)]
    elif isinstance(value, dict) and name.count(".") < 3:
        for key, item in value.items():
            yield from _arrays(f"{name}.{key}" if name else key, item)


class _Records(Form):
    typed = True

    def __init__(self, manifest: Manifest, name: str, read: Callable[[], Iterable[Numbered]]):
        self._manifest, self._read, self.name = manifest, read, name
        batch = spread(next(self._batches(), []), 50)
        self.sample = self._table(batch)
        self.headings = list(map(str, self.sample.columns))
        self.sample.columns.update(self._table([(at, _leaves(x)) for at, x in batch]).columns)
        has_paths = any(map(holds_paths, self.sample.columns.values()))
        self.rank = -has_paths * (1 + names_paths(manifest, name))

    def _batches(self) -> Iterator[List[Numbered]]:
        numbered = ((at, x if isinstance(x, dict) else {"path": x}) for at, x in self._read())
        return iter(lambda: list(itertools.islice(numbered, 1 << 12)), [])

    def _table(self, batch: List[Numbered]) -> Table:
        names = dict.fromkeys(itertools.chain.from_iterable(record for _, record in batch))
        self._manifest.check_shape(len(batch), len(names))
        columns: Any = {name: [record.get(name) for _, record in batch] for name in names}
        return Table(columns, array("q", [line for line, _ in batch]))

    def tables(self, key: Key) -> Iterator[Table]:
        fields = [x for x in self.sample.columns if x == key or x in self._manifest.options.fields]
        for batch in self._batches():
            for name in map(str, fields):
                if not all(isinstance(record.get(name), str) for _, record in batch):
                    batch = [(at, x) for at, record in batch for x in self._unnested(record, name)]
            yield self._table(batch)

    def _unnested(self, record: Record, wanted: str) -> Iterator[Record]:
        """Bring a dotted name to the top of a record. Each item of a list gets a record."""
        name = max((x for x in record if f"{wanted}.".startswith(x + ".")), key=len, default=wanted)
        value, others = record.get(name), {key: record[key] for key in record if key != name}
        if isinstance(value, list):
            self._manifest.check_shape(len(value) > 1 and len(value) * len(str(others)) // 64, 1)
            for item in value or [None]:
                yield from self._unnested({**record, name: item}, wanted)
        elif isinstance(value, dict) and name != wanted:
            others.update((f"{name}.{key}", cell) for key, cell in value.items())
            yield from self._unnested(others, wanted)
        else:
            yield {**others, wanted: value if name == wanted else None}


def _leaves(value: Any, name: str = "") -> Record:
    """Return the plain values in a record by dotted name. A list's first item stands for it."""
    if isinstance(value, list):
        return _leaves(value[0] if value else None, name)
    if not isinstance(value, dict):
        return {name: value}
    keys = itertools.islice(value, 20 if name else None)
    inner = (_leaves(value[key], f"{name}.{key}" if name else key) for key in keys)
    return {key: leaf for leaves in inner for key, leaf in leaves.items()}


def _parsed(manifest: Manifest, source: Source) -> Iterator[Numbered]:
    """Yield the values of JSON Lines, or the items of an array."""
    decode, pieces = json.JSONDecoder().raw_decode, source.pieces()
    text, last = next(pieces)
    gap: Any = _START.match(text)
    in_array, line, counted = bool(gap.group(1)), 1, 0
    while gap.end() < len(text) or not last:
        at = gap.end()
        line, counted = line + text.count("\n", counted, at), at
        try:
            if in_array and text.startswith("]", at):
                in_array, end = False, at + 1
            else:
                record, end = decode(text, at)
                yield line, record
        except (ValueError, RecursionError) as error:
            if last or getattr(error, "pos", 0) < len(text.rstrip()):
                cause = getattr(error, "msg", "a value is too long or too deep")
                raise manifest.error(f"not valid JSON ({cause})", "mend it", line) from None
            # The value goes on. Tripling the text keeps a long one from costing its square.
            more = list(itertools.islice(pieces, 1 + 2 * (len(text) - at) // PIECE_BYTES))
            text, last = text[at:] + "".join(piece.text for piece in more), more[-1].last
            end = counted = 0
        gap = _BETWEEN.match(text, end)
    if in_array:
        raise manifest.error("the JSON array is not closed", "the file may be cut short", line)
