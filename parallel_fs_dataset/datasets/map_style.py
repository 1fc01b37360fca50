"""``Dataset``: samples by position."""

import operator
from typing import TYPE_CHECKING, Any, Iterator, List, Optional, Sequence, Tuple

from .pytorch import torch
from .samples import ORDER_ARGUMENTS, Classes, Fetched, Samples, Source, Target, Transform

if TYPE_CHECKING:
    from typing import Literal

    from typing_extensions import Unpack

    from ..listing.options import ListingOptions


class Dataset(Samples, torch.utils.data.Dataset[Any]):
    """A map-style dataset of the files below a root. The constructor lists them.

    Args:
        source: a root, a FileIndex, or a dict of aligned indexes, whose samples are dicts.
        transform: called on each sample.
        target: makes each item ``(sample, target)``. ``"folder"`` numbers the top-level folders;
            ``"path"`` is the relative path; a sequence has a value for each file; a callable is
            given the relative path.
        target_transform: called on each target.
        classes: with ``"folder"``, a list or mapping that fixes the numbers. Other folders are
            left out.
        read: a sample is the file's ``"bytes"``, an open ``"file"``, or its full ``"path"``.
        on_sample_error: ``"raise"``, or ``"replace"`` to warn and give the next good sample.
        **listing_options: those of ``list_files``: extensions, include, exclude, hidden,
            max_depth, follow_symlinks, stat, trust_extensions, on_list_error, walkers, concurrency,
            stall_timeout, start_method, cache, refresh, distributed, storage_options, progress.
    """

    __module__ = "parallel_fs_dataset"

    _prefetched: Optional[Tuple[int, Fetched]] = None  # read ahead for a subclass's __getitem__
    _prefetch_helps = True

    def __init__(
        self,
        source: Source,
        transform: Transform = None,
        *,
        target: Target = None,
        target_transform: Transform = None,
        classes: Classes = None,
        read: "Literal['bytes', 'file', 'path']" = "bytes",
        on_sample_error: "Literal['raise', 'replace']" = "raise",
        **listing_options: "Unpack[ListingOptions]",
    ) -> None:
        for name in ORDER_ARGUMENTS:
            if name in listing_options:
                raise TypeError(
                    f"{name} is an argument of IterableDataset;"
                    " a Dataset leaves the order to its DataLoader and sampler"
                )
        labels = target, target_transform, classes
        super().__init__(source, transform, *labels, read, on_sample_error, listing_options)

    def __len__(self) -> int:
        return len(self._first)

    def __iter__(self) -> Iterator[Any]:
        # Python's own fallback would take an IndexError from a transform for the end.
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: int) -> Any:
        position, prefetched = _position(key, len(self._first)), self._prefetched
        if prefetched is None or prefetched[0] != position:
            return self._sample(position)
        self._prefetched = None
        return self._sample(*prefetched)

    def __getitems__(self, keys: Sequence[int]) -> List[Any]:
        """Return a batch, reading its files concurrently if the storage is slow."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            return self._through_override(keys)
        length = len(self._first)
        positions = [_position(key, length) for key in keys]
        return [self._sample(position, fetched) for position, fetched in self._fetch(positions)]

    def _through_override(self, keys: Sequence[int]) -> List[Any]:
        """Call a subclass's ``__getitem__``, reading ahead as long as it passes its key on."""
        samples = []
        length = len(self._first)
        if self._prefetch_helps and all(type(key) is int and 0 <= key < length for key in keys):
            try:
                for item in self._fetch(keys):
                    self._prefetched = item
                    samples.append(self[item[0]])
                    if self._prefetched is not None:
                        self._prefetch_helps = False
                        break
            finally:
                self._prefetched = None
        return samples + [self[key] for key in keys[len(samples) :]]


def _position(key: int, length: int) -> int:
    try:
        position = operator.index(key)
    except TypeError:
        raise TypeError(
            f"a dataset takes one position, not a {type(key).__name__};"
            " for part of one, use Dataset(ds.index[...]) or torch's Subset"
        ) from None
    if not -length <= position < length:
        raise IndexError(f"position {position} is outside {length} samples")
    return position % length
