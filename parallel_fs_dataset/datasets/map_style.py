"""``Dataset``: samples by position."""

from __future__ import generator_stop

import itertools
from typing import TYPE_CHECKING, Any, Dict, Iterable, Iterator, List, Optional, Sequence, Tuple

from ..index.positions import checked_position, is_position
from ..reading import DEFAULT_TIMEOUT, Folder, InOrder, Size, read_options
from .pytorch import torch
from .samples import ORDER_ARGUMENTS, Classes, Fetched, Samples, Source, Target, Transform
from .wrappers import bypassed_wrapper

if TYPE_CHECKING:
    from typing import Literal

    from typing_extensions import Unpack

    from ..listing.options import ListingOptions


class Dataset(Samples, torch.utils.data.Dataset[Any]):
    """A map-style dataset of the files below a root. The constructor lists them.

    It pickles, and works under fork, spawn and forkserver with no ``worker_init_fn``. If there is
    no file, ``FileNotFoundError`` says what the listing saw and what it left out.

    Args:
        source: a root, a ``FileIndex`` or ``FileGroups``. A dict of aligned indexes makes each
            sample a dict. A list of any of these joins them in order.
        transform: called on each sample. Under spawn it must pickle.
        target: makes each item ``(sample, target)``. ``"folder"`` numbers the top-level folders,
            and ``"parent"`` the folders that directly hold the files. ``"path"`` gives the relative
            path. A sequence has a value for each sample. A callable is given the relative path.
        target_transform: called on each target.
        classes: a list of folder names or labels, or a mapping of them to numbers. Samples of
            other classes are left out. ``"auto"`` numbers this dataset's sorted labels.
        read: what ``transform`` is given: the file's ``"bytes"``, its full ``"path"``, an open,
            seekable ``"file"`` that is yours to close, or an RGB Pillow ``"image"``. In a sample of
            several files, ``"image"`` decodes those with an image's extension or with none.
        on_sample_error: ``"raise"``, or ``"replace"`` to warn and give the next good sample.
        read_timeout: the seconds that a read may go without progress, retries included. Then it
            raises ``TimeoutError`` with the path. None waits for ever.
        local_cache: a folder on this node's disk that keeps a copy of each file that is read.
        local_cache_size: its limit, in bytes or as text such as ``"200G"`` (G is 10^9) or
            ``"1.5TiB"``. By default a tenth of the disk's blocks and inodes stays free.
        **listing_options: those of ``list_files``: extensions, include, exclude, hidden, max_depth,
            follow_symlinks, stat, trust_extensions, archives, on_list_error, walkers, concurrency,
            stall_timeout, start_method, cache, refresh, distributed, storage_options, progress.

    Attributes:
        classes: the classes' names, or None if the targets are not numbered classes.
        class_to_idx: a dict from each of those names to its number, or None.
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
        read: "Literal['bytes', 'file', 'path', 'image']" = "bytes",
        on_sample_error: "Literal['raise', 'replace']" = "raise",
        read_timeout: Optional[float] = DEFAULT_TIMEOUT,
        local_cache: Folder = None,
        local_cache_size: Size = None,
        **listing_options: "Unpack[ListingOptions]",
    ) -> None:
        for name in ORDER_ARGUMENTS:
            if name in listing_options:
                raise TypeError(
                    f"{name} is an argument of IterableDataset;"
                    " a Dataset leaves the order to its DataLoader and sampler"
                )
        labels = target, target_transform, classes
        reading = read, on_sample_error, read_options(read_timeout, local_cache, local_cache_size)
        super().__init__(source, transform, *labels, *reading, listing_options)
        self._in_order: InOrder[Tuple[int, Fetched]] = InOrder(self._length)

    def __len__(self) -> int:
        """Return the number of samples."""
        return self._length

    def __getstate__(self) -> Dict[str, Any]:
        return {**super().__getstate__(), "_prefetched": None}

    def close(self) -> None:
        """End this process's idle reading threads, and the connection if the dataset made it.

        A ``with`` block calls this. It is optional, and a closed dataset can be read again.
        """
        self._in_order.drop()
        super().close()

    def __iter__(self) -> Iterator[Any]:
        # Python's own fallback would take an IndexError from a transform for the end.
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: int) -> Any:
        """Return the sample at a position, or ``(sample, target)`` if there are targets."""
        position, prefetched = _position(key, self._length), self._prefetched
        if prefetched is not None and prefetched[0] == position:
            self._prefetched = None
        elif self._in_order.foresees([position], self._reader.waited):
            (prefetched,) = self._in_order.fetch([position], self._fetch)
        else:
            return self._sample(position)
        return self._sample(*prefetched)

    def __getitems__(self, keys: Sequence[int]) -> List[Any]:
        """Return ``self[key]`` for each key, reading the files concurrently."""
        wrapper = bypassed_wrapper(self)
        if wrapper or type(self).__getitem__ is not _OWN_GETITEM:
            return self._through_override(keys, *(wrapper or (self, keys)))
        return list(itertools.starmap(self._sample, self._fetch_batch(self._positions(keys))))

    def _positions(self, keys: Sequence[int]) -> List[int]:
        positions = list(keys)
        if (
            set(map(type, positions)) == {int}
            and 0 <= min(positions) <= max(positions) < self._length
        ):
            return positions
        return [_position(key, self._length) for key in positions]

    def _fetch_batch(self, positions: List[int]) -> Iterable[Tuple[int, Fetched]]:
        if positions and self._in_order.foresees(positions, self._reader.waited):
            return self._in_order.fetch(positions, self._fetch)
        return self._fetch(positions)

    def _through_override(
        self, keys: Sequence[int], outer: Any, outer_keys: Sequence[Any]
    ) -> List[Any]:
        """Call a user's ``__getitem__``, reading ahead as long as it passes its key on."""
        samples: List[Any] = []
        are_positions = all(type(key) is int and 0 <= key < self._length for key in keys)
        if self._prefetch_helps and are_positions and len(keys) == len(outer_keys):
            try:
                for item in self._fetch_batch(list(keys)):
                    self._prefetched = item
                    samples.append(outer[outer_keys[len(samples)]])
                    if self._prefetched is not None:
                        self._prefetch_helps = False
                        break
            finally:
                self._prefetched = None
        return samples + [outer[key] for key in outer_keys[len(samples) :]]


_OWN_GETITEM = Dataset.__getitem__  # a user may replace the method on the class itself


def _position(key: int, length: int) -> int:
    if type(key) is not int and not hasattr(key, "__index__") and not is_position(key):
        raise TypeError(
            f"a dataset takes one position, not a {type(key).__name__};"
            " for part of one, use Dataset(ds.index[...]) or torch's Subset"
        )
    return checked_position(key, length, "samples")
