"""The default loader: an RGB image from a path on any storage, read ahead where that helps.

A loader takes one path, so what was read ahead is offered to it just before its item is built.
That works through any subclass's ``__getitem__``, and through edited ``samples``. An offer names
its path, so a wrong guess costs a read and never gives a wrong image.
"""

from __future__ import generator_stop

import io
import os
from typing import Any, Callable, Iterable, Iterator, List, Optional, Sequence, Tuple

from ....backends import Root, is_url
from ....backends.base import Storage
from ....index import IndexView
from ....index.build.writing import build_table
from ....packed import encode_path
from ...failures import naming
from ...reading import Contents, Reader
from .vision import torchvision

_BURST_FILES = 16
_BURST_BYTES = 1 << 18


def default_loader(path: Root) -> Any:
    """Return a local file as an RGB image. A dataset swaps this for a loader of its storage."""
    if _uses_accimage():
        return torchvision.datasets.folder.default_loader(path)
    with open(path, "rb") as file:
        return _decode(file, path)


def is_default(loader: Any) -> bool:
    """Subclasses often repeat torchvision's default in their own signature."""
    theirs = torchvision and torchvision.datasets.folder.default_loader
    return loader is not None and (loader is default_loader or loader is theirs)


def _uses_accimage() -> bool:
    return torchvision is not None and bool(torchvision.get_image_backend() == "accimage")


def _decode(file: Any, path: Root) -> Any:
    try:
        import PIL.Image
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "ImageFolder's default loader needs Pillow, which is not installed;"
            " run pip install 'parallel_fs_dataset[image]', or pass loader=",
            name="PIL",
        ) from None
    try:
        return PIL.Image.open(file).convert("RGB")
    except Exception as error:
        raise naming(error, os.fsdecode(path))  # noqa: B904 (nearly always the same error)


def _in_bursts(files: Iterable[Contents]) -> Iterator[Contents]:
    """Read several small files at a stretch: system calls between decodes slow the decoding."""
    burst, size = [], 0
    for contents in files:
        burst.append(contents)
        size += len(contents) if isinstance(contents, bytes) else 0
        if len(burst) == _BURST_FILES or size >= _BURST_BYTES:
            yield from burst
            burst, size = [], 0
    yield from burst


class _ByPath(IndexView):
    """Lets a Reader take relative paths for positions, as edited samples have no others."""

    def relative(self, position: Any) -> Any:
        return position


class ImageLoader:
    def __init__(self, storage: Storage, lead: str) -> None:
        self._reader = Reader(_ByPath(storage, build_table([])))
        self._lead = lead
        self._suffix = storage.suffix
        self._offered: Optional[Tuple[Any, Contents]] = None
        self._takes_offers = True

    def __call__(self, path: Root) -> Any:
        offered, self._offered = self._offered, None
        if offered is not None and offered[0] == path:
            contents = offered[1]
        else:
            self._offered = offered
            if not is_url(os.fsdecode(path)):
                return default_loader(path)
            relative = self._relative(path)
            if relative is None:
                raise ValueError(
                    f"{path!r} is outside the root {self._reader.index.root!r};"
                    " make a dataset for each root, and join them with ConcatDataset"
                )
            contents = self._reader.one(relative)
        if isinstance(contents, Exception):
            raise contents
        return _decode(io.BytesIO(contents), path)

    def _relative(self, path: Root) -> Any:
        text = os.fsdecode(path)
        if not (text.startswith(self._lead) and text.endswith(self._suffix)):
            return None
        return encode_path(text[len(self._lead) : len(text) - len(self._suffix)])

    def batch(self, keys: Sequence[Any], samples: Any, build: Callable[[Any], Any]) -> List[Any]:
        """Return ``build(key)`` for each key, reading ahead the paths that it will likely load."""
        items = []
        paths, relatives = self._foresee(keys, samples)
        try:
            for key, path, contents in zip(keys, paths, _in_bursts(self._reader.each(relatives))):
                self._offered = path, contents
                items.append(build(key))
                if self._offered is not None:
                    self._takes_offers = False
                    break
        finally:
            self._offered = None
        return items + [build(key) for key in keys[len(items) :]]

    def _foresee(self, keys: Sequence[Any], samples: Any) -> Tuple[List[Any], List[Any]]:
        if not self._takes_offers or _uses_accimage():
            return [], []
        try:
            paths = [samples[key][0] for key in keys]
            relatives = list(map(self._relative, paths))
        except (LookupError, TypeError, ValueError):  # a subclass has its own keys or samples
            return [], []
        return ([], []) if None in relatives else (paths, relatives)
