"""The datasets of ``pydaos.torch``, on this package's listing and reading.

Upstream keeps a list of paths and sizes, ``objects``, which callers sort, cut and replace. Here
the files stay packed until that list is asked for. From then on the list says what is read.
"""

from __future__ import generator_stop

import errno
import itertools
import os
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Iterable,
    Iterator,
    List,
    Mapping,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
    Union,
)

from ...backends.daos.address import address_of
from ...backends.daos.driver import Settings
from ...backends.daos.storage import DaosStorage, drivers_for
from ...listing.options import count_from, parse_options
from ...listing.run import list_with
from ...packed import encode_path
from ...reading import (
    DEFAULT_TIMEOUT,
    Contents,
    FileReader,
    Folder,
    InOrder,
    PathReader,
    ReadOptions,
    Size,
    read_options,
)
from ...system.cpus import usable_cpus
from ..failures import naming
from ..pytorch import torch
from ..wrappers import bypassed_wrapper

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ...listing.options import ListingOptions

Objects = List[Tuple[str, int]]  # absolute path in the container, and size
Transform = Callable[[bytearray], Any]
Self = TypeVar("Self", bound="_Files")


def _unchanged(data: bytearray) -> Any:
    return data


def _positive(name: str, value: Any) -> int:
    count = count_from(1)(name, value)
    if count is None:
        raise TypeError(f"{name} must be a whole number, not None")
    return count


class _Files:
    def __init__(
        self,
        pool: Optional[str],
        cont: Optional[str],
        path: Optional[str],
        transform_fn: Transform,
        readdir_batch_size: int,
        dir_cache_size: int,
        readdir_workers: int,
        reading: ReadOptions,
        listing_options: Mapping[str, Any],
    ) -> None:
        if pool is None or cont is None:
            raise ValueError("pool and cont are required; give a label or UUID for each")
        self._path = "/" if path is None else os.fsdecode(path)
        if not self._path.startswith("/"):
            raise ValueError(f"path {self._path!r} is relative; start it with '/'")
        if not callable(transform_fn):
            raise TypeError(f"transform_fn must be callable, not {type(transform_fn).__name__}")
        settings = Settings(
            _positive("readdir_batch_size", readdir_batch_size),
            _positive("dir_cache_size", dir_cache_size),
            links_as_files="follow_symlinks" not in listing_options,
        )
        walkers = _positive("readdir_workers", readdir_workers)
        given = {"hidden": True, "walkers": walkers, **listing_options, "stat": True}
        options = parse_options(given)
        drivers = drivers_for(options.storage_options or {})
        self._storage = DaosStorage(address_of(str(pool), str(cont), self._path), drivers, settings)
        if self._storage.threads_help and "walkers" not in listing_options:
            # A walker with many requests in flight keeps a core busy, so more would not help.
            options = parse_options({**given, "walkers": min(walkers, usable_cpus())})
        try:
            self._index = list_with(self._storage, options)
        except NotADirectoryError as error:  # upstream's errno
            raise OSError(errno.EINVAL, error.strerror, error.filename) from error
        self._reader = FileReader([self._index], reading)
        self._reader.connect_for_workers()
        self._path_reader = PathReader(self._storage, reading)  # for edited lists
        self._in_order: InOrder[Contents] = InOrder(len(self._index))
        self._transform_fn = transform_fn
        self._objects: Optional[Objects] = None
        self._closed = False

    @property
    def objects(self) -> Optional[Objects]:
        """A list of each file's absolute path in the container and its size, or None once closed.

        It is made on first use. From then on, changes to the list decide what is read.
        """
        if self._objects is None and not self._closed:
            index = self._index
            prefix, sizes = os.path.join(self._path, ""), index.numbers("sizes")
            assert sizes is not None
            paths = (
                prefix + path
                for chunk in index.packed_paths()
                for path in chunk[:-1].decode("utf-8", "surrogateescape").split("\0")
            )
            self._objects = list(zip(paths, sizes.tolist()))
        return self._objects

    @objects.setter
    def objects(self, objects: Objects) -> None:
        self._objects = objects

    def worker_init(self, worker_id: Optional[int]) -> None:
        """Do nothing. It exists for ``worker_init_fn=``, but each process connects by itself."""

    def close(self) -> None:
        """Let go of the connection. The dataset cannot be used afterwards."""
        self._closed, self._objects = True, None
        self._in_order.drop()
        self._path_reader.close()
        self._reader.close(disconnect=True)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _positions(self) -> range:
        if self._closed:
            raise TypeError("this dataset has been closed; make a new one")
        return range(len(self._index if self._objects is None else self._objects))

    def _samples_at(self, positions: Sequence[int], is_batch: bool = False) -> Iterator[Any]:
        if self._objects is not None:
            objects = self._objects
            return self._samples_of(objects[at] for at in positions)
        read: Iterable[Contents]
        if is_batch and positions and self._in_order.foresees(list(positions), self._reader.waited):
            read = self._in_order.fetch(list(positions), self._reader.read_each)
        else:
            read = self._reader.read_each(positions)
        return (self._sample(one, self._reader, at) for one, at in zip(read, positions))

    def _samples_of(self, objects: Iterable[Tuple[str, int]]) -> Iterator[Any]:
        ours, theirs = itertools.tee(b"/" + encode_path(item[0]) for item in objects)
        read = self._path_reader.read_each(theirs)
        return (self._sample(one, self._path_reader, path) for one, path in zip(read, ours))

    def _sample(self, contents: Contents, reader: Union[FileReader, PathReader], key: Any) -> Any:
        if isinstance(contents, Exception):
            raise contents
        try:
            return self._transform_fn(bytearray(contents))
        except Exception as error:
            named = naming(error, reader.path(key))
        raise named


class Dataset(_Files, torch.utils.data.Dataset[Any]):
    """A drop-in for ``pydaos.torch.Dataset``: the files of a DAOS container, each as a bytearray.

    Args:
        pool: the pool's label or UUID.
        cont: the container's label or UUID.
        path: the absolute path of a directory in the container. By default all of it is listed.
        transform_fn: called on each sample.
        readdir_batch_size: the number of names to ask for in each request.
        dir_cache_size: the number of directories to keep open.
        readdir_workers: the number of processes that list.
        read_timeout, local_cache, local_cache_size: as in ``parallel_fs_dataset.Dataset``.
        **listing_options: those of ``list_files``, except that sizes are always recorded.
    """

    __module__ = "parallel_fs_dataset.daos"

    def __init__(
        self,
        pool: Optional[str] = None,
        cont: Optional[str] = None,
        path: Optional[str] = None,
        transform_fn: Transform = _unchanged,
        readdir_batch_size: int = 128,
        dir_cache_size: int = 65536,
        readdir_workers: int = 16,
        *,
        read_timeout: Optional[float] = DEFAULT_TIMEOUT,
        local_cache: Folder = None,
        local_cache_size: Size = None,
        **listing_options: "Unpack[ListingOptions]",
    ) -> None:
        reading = read_options(read_timeout, local_cache, local_cache_size)
        sizes = readdir_batch_size, dir_cache_size, readdir_workers
        super().__init__(pool, cont, path, transform_fn, *sizes, reading, listing_options)

    def __len__(self) -> int:
        return len(self._positions())

    def __getitem__(self, idx: int) -> Any:
        (sample,) = self._samples_at([self._positions()[idx]], is_batch=True)
        return sample

    def __getitems__(self, indices: Sequence[int]) -> List[Any]:
        """Return a batch of any size."""
        kind, wrapper = type(self), bypassed_wrapper(self)
        if wrapper or (kind.__getitem__ is not _OWN_GETITEM and kind.__getitems__ is _OWN_GETITEMS):
            outer, keys = wrapper or (self, indices)
            return [outer[key] for key in keys]
        positions = self._positions()
        return list(self._samples_at([positions[idx] for idx in indices], is_batch=True))


_OWN_GETITEM, _OWN_GETITEMS = Dataset.__getitem__, Dataset.__getitems__


class IterableDataset(_Files, torch.utils.data.IterableDataset[Any]):
    """A drop-in for ``pydaos.torch.IterableDataset``: the files of a DAOS container, in order.

    Each DataLoader worker gets one slice of the files. Ranks are not considered. The arguments
    are those of ``parallel_fs_dataset.daos.Dataset``, and ``batch_size``, which is checked and has
    no effect, since the stream always reads ahead.
    """

    __module__ = "parallel_fs_dataset.daos"

    def __init__(
        self,
        pool: Optional[str] = None,
        cont: Optional[str] = None,
        path: Optional[str] = None,
        transform_fn: Transform = _unchanged,
        readdir_batch_size: int = 128,
        batch_size: int = 32,
        dir_cache_size: int = 65536,
        readdir_workers: int = 16,
        *,
        read_timeout: Optional[float] = DEFAULT_TIMEOUT,
        local_cache: Folder = None,
        local_cache_size: Size = None,
        **listing_options: "Unpack[ListingOptions]",
    ) -> None:
        _positive("batch_size", batch_size)
        self._workset: Optional[Objects] = None
        self._workset_is_shared = True  # between the workers
        reading = read_options(read_timeout, local_cache, local_cache_size)
        sizes = readdir_batch_size, dir_cache_size, readdir_workers
        super().__init__(pool, cont, path, transform_fn, *sizes, reading, listing_options)

    @property
    def workset(self) -> Optional[Objects]:
        """Those of ``objects`` that this process iterates over. It can be replaced."""
        objects = self.objects if self._workset is None or self._closed else self._workset
        if objects is None or not self._workset_is_shared:
            return objects
        share = _share(range(len(objects)))
        return objects if len(share) == len(objects) else objects[share.start : share.stop]

    @workset.setter
    def workset(self, objects: Objects) -> None:
        self._workset = objects
        self._workset_is_shared = torch.utils.data.get_worker_info() is None

    def __iter__(self) -> Iterator[Any]:
        positions = _share(self._positions())
        if self._workset is None:
            yield from self._samples_at(positions)
        else:
            yield from self._samples_of(self.workset or [])


def _share(positions: range) -> range:
    """Return this DataLoader worker's slice."""
    worker = torch.utils.data.get_worker_info()
    if worker is None:
        return positions
    each = -(-len(positions) // worker.num_workers)
    return positions[worker.id * each : (worker.id + 1) * each]
