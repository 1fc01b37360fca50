"""The default loader: an RGB image from a path on any storage, read ahead where that helps.

A loader takes one path, so what was read ahead is offered to it just before its item is built.
That works through any subclass's ``__getitem__``, and through edited ``samples``. An offer names
its path, so a wrong guess costs a read and never gives a wrong image.
"""

from __future__ import generator_stop

import io
import operator
import os
from typing import Any, Iterable, Iterator, List, Optional, Sequence, Tuple

from ....backends import Root, is_url, storage_for
from ....backends.base import Storage
from ....index.find import find
from ....packed import encode_path
from ....reading import Contents, FileReader, InOrder, PathReader, ReadOptions
from ....system import kernel
from ...images import decode
from .packed_lists import Pairs, pairs_in
from .vision import torchvision


def default_loader(path: Root) -> Any:
    """Return a local file as an RGB image. A dataset swaps this for a loader of its storage."""
    if _uses_accimage():
        return torchvision.datasets.folder.default_loader(path)
    with open(path, "rb", opener=kernel.opener) as file:
        return decode(file, path)


def is_default(loader: Any) -> bool:
    """Subclasses often repeat torchvision's default in their own signature."""
    theirs = torchvision and torchvision.datasets.folder.default_loader
    return loader is not None and (loader is default_loader or loader is theirs)


def _uses_accimage() -> bool:
    return torchvision is not None and bool(torchvision.get_image_backend() == "accimage")


class ImageLoader:
    """Reads a listed file by its row in the listing's table, and any other by its path."""

    def __init__(
        self, storage: Storage, lead: str, options: ReadOptions, pairs: Optional[Pairs]
    ) -> None:
        self._storage, self._lead = storage, lead
        self._by_path = PathReader(storage, options)
        self._by_path.connect_for_workers()
        self._elsewhere = PathReader(storage_for("/"), options)
        self._by_row: Optional[FileReader] = None
        self._in_order: InOrder[Contents] = InOrder(0)
        if pairs is not None and pairs.index.root == storage.root:
            rows = range(len(pairs.index.table))
            whole = pairs.index.replace(selection=rows, columns={}, known_fingerprint=None)
            self._by_row, self._in_order = FileReader([whole], options), InOrder(len(rows))
        self._offered: Optional[Tuple[Any, Contents]] = None
        self._takes_offers = True

    def __call__(self, path: Root) -> Any:
        offered = self._offered
        if offered is not None and offered[0] == path:
            self._offered, contents = None, offered[1]
        elif is_url(os.fsdecode(path)) or not _uses_accimage():
            contents = self._read(path)
        else:
            return default_loader(path)
        if isinstance(contents, Exception):
            raise contents
        return decode(io.BytesIO(contents), path)

    def _read(self, path: Root) -> Contents:
        relative = self._relative(path)
        if relative is not None:
            (contents,) = self._read_each([relative])
            return contents
        if is_url(os.fsdecode(path)):
            raise ValueError(
                f"{path!r} is outside the root {self._storage.root!r};"
                " make a dataset for each root, and join them with ConcatDataset"
            )
        name = os.fsencode(path)
        full = name if name.startswith(b"/") else os.path.join(os.getcwdb(), name)
        return self._elsewhere.read([full[1:]])[0]

    def _relative(self, path: Root) -> Optional[bytes]:
        text, suffix = os.fsdecode(path), self._storage.suffix
        if not (text.startswith(self._lead) and text.endswith(suffix)):
            return None
        return encode_path(text[len(self._lead) : len(text) - len(suffix)])

    def _read_each(self, relatives: List[bytes]) -> Iterable[Contents]:
        rows = find(self._by_row.views[0], relatives).tolist() if self._by_row else [-1]
        return self._by_path.read_each(relatives) if -1 in rows else self._read_rows(rows)

    def _read_rows(self, rows: List[int]) -> Iterable[Contents]:
        assert self._by_row is not None
        if self._in_order.foresees(rows, self._by_row.waited):
            return self._in_order.fetch(rows, self._by_row.read_each)
        return self._by_row.read_each(rows)

    def batch(self, keys: Sequence[Any], samples: Any, items: Iterator[Any]) -> List[Any]:
        """Return the items, reading ahead the path that each key will likely load."""
        built = []
        paths, files = self._foresee(keys, samples)
        try:
            for contents, path in zip(files, paths):
                self._offered = path, contents
                built.append(next(items))
                if self._offered is not None:
                    self._takes_offers = False
                    break
        finally:
            self._offered = None
        return built + list(items)

    def _foresee(self, keys: Sequence[Any], samples: Any) -> Tuple[List[Any], Iterable[Contents]]:
        if not (keys and self._takes_offers) or _uses_accimage():
            return [], []
        pairs = pairs_in(samples)
        try:
            paths = [samples[key][0] for key in keys]
            if pairs and self._by_row and pairs.index.table is self._by_row.views[0].table:
                rows = pairs.index.rows
                return paths, self._read_rows([rows[operator.index(key)] for key in keys])
            relatives = [relative for relative in map(self._relative, paths) if relative]
        except (LookupError, TypeError, ValueError):  # a subclass has its own keys or samples
            return [], []
        return (paths, self._read_each(relatives)) if len(relatives) == len(paths) else ([], [])
