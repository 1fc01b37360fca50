"""``DatasetFolder`` and ``ImageFolder``: torchvision's, with a parallel listing and packed samples.

Classes, samples, their order, errors and the methods that subclasses override are the original's.
The exceptions are that an unreadable directory raises, and that a link loop is cut.
"""

from __future__ import generator_stop

import os
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Dict,
    Iterable,
    List,
    Optional,
    Sequence,
    Tuple,
    Union,
)

from ....api import FileGroups, FileIndex, unwrap, wrap
from ....backends import Root, is_url, storage_for
from ....listing.options import one_of, parse_options
from ....reading import DEFAULT_TIMEOUT, Folder, Size, read_options
from ....system.user_warnings import warn
from ...classes import checked_classes, match_names, no_class_found, warn_of_unmatched
from ...failures import naming
from ...replacing import next_good
from ...samples import Transform
from ...sources import refuse_listing_options
from ...targets import Classes
from ...wrappers import bypassed_wrapper
from . import find_samples
from .given_index import GivenIndex
from .listings import Listings
from .loading import ImageLoader, default_loader, is_default
from .packed_lists import pairs_in
from .vision import TheirImageFolder, VisionDataset, transformed

if TYPE_CHECKING:
    from typing import Literal

    from typing_extensions import Unpack

    from ....listing.options import ListingOptions, OptionsBesideExtensions

IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class _ListOnFirstUse:
    """Each sample's class number, in a list that is made on first use."""

    # Only a real list loads from a checkpoint, and most programs never ask for it.

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        if "_packed_targets" not in vars(instance):
            raise AttributeError(f"{type(instance).__name__!r} object has no attribute 'targets'")
        return vars(instance).setdefault("targets", list(instance._packed_targets))


class DatasetFolder(VisionDataset):
    """Samples in a folder for each class, as in ``torchvision.datasets.DatasetFolder``.

    Args:
        root: a path, a URL, or a FileIndex, whose order and class numbers are kept.
        loader: given a sample's path, or its full URL, returns the sample.
        extensions: suffixes, in lower case. Give these or ``is_valid_file``.
        transform: called on each sample.
        target_transform: called on each target.
        is_valid_file: given each file's path, says whether it is a sample.
        allow_empty: keep a class that has no sample, instead of raising.
        classes: a list or mapping that fixes the numbers. Other folders are left out.
        on_sample_error: ``"raise"``, or ``"replace"`` to warn and give the next good sample.
        read_timeout, local_cache, local_cache_size: as in ``Dataset``, for the default loader.
        **listing_options: those of ``list_files``: include, exclude, hidden (True by default),
            max_depth, follow_symlinks, stat, trust_extensions, archives, on_list_error, walkers,
            concurrency, stall_timeout, start_method, cache, refresh, distributed, storage_options,
            progress.

    Attributes:
        classes: the classes' names.
        class_to_idx: a dict from each name to its number.
        samples: each sample's ``(path, target)``. It is packed, and behaves as a list.
        targets: each sample's class number, in a list that is made on first use.
        index: the ``FileIndex`` of the samples as they were found, with its ``errors`` and
            ``stats``. It is None if a subclass made its own list.
    """

    __module__ = "parallel_fs_dataset"

    targets: Any = _ListOnFirstUse()
    _replaces_bad_samples = False

    def __init__(
        self,
        root: Union[Root, FileIndex],
        loader: Callable[[Any], Any],
        extensions: Optional[Iterable[str]] = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: Optional[Callable[[Any], Any]] = None,
        allow_empty: bool = False,
        *,
        classes: Classes = None,
        on_sample_error: "Literal['raise', 'replace']" = "raise",
        read_timeout: Optional[float] = DEFAULT_TIMEOUT,
        local_cache: Folder = None,
        local_cache_size: Size = None,
        **listing_options: "Unpack[OptionsBesideExtensions]",
    ) -> None:
        reading = read_options(read_timeout, local_cache, local_cache_size)
        if reading.cache and not is_default(loader):
            raise ValueError(
                "local_cache needs the default loader, as any other opens the files itself;"
                " decode in a transform of Dataset(root, target='folder') instead"
            )
        wanted = checked_classes(classes)
        on_error = one_of("raise", "replace")("on_sample_error", on_sample_error)
        self._replaces_bad_samples = on_error == "replace"
        if isinstance(root, FileGroups):
            raise TypeError("a sample here is one file, so root cannot be groups; use pfs.Dataset")
        given = None
        if isinstance(root, FileIndex):
            refuse_listing_options(listing_options)
            given, root = GivenIndex(unwrap(root), allow_empty), root.root
        listings = Listings({"stat": reading.cache is not None, **listing_options}, given)
        super().__init__(root, transform=transform, target_transform=target_transform)
        with listings.as_current():
            finds_classes = getattr(self.find_classes, "__func__", None)
            if (finds_classes, self.make_dataset) == _OWN_STEPS and not given:
                find_samples.list_ahead(self.root, extensions, is_valid_file)
            names, class_to_idx = self.find_classes(self.root)
            if wanted:
                class_to_idx = _numbered(class_to_idx, wanted, self.root)
            elif "hidden" not in listing_options and not given:
                _warn_of_hidden(class_to_idx or ())
            samples = self.make_dataset(
                self.root,
                class_to_idx=class_to_idx,
                extensions=extensions,
                is_valid_file=is_valid_file,
                allow_empty=allow_empty,
            )
        if given and not given.was_used:
            raise TypeError(
                f"{type(self).__name__}.make_dataset finds its own files, so it would ignore the"
                " index; give it a folder, or let it call the inherited make_dataset"
            )
        pairs = pairs_in(samples)
        self.loader = loader
        self.extensions = extensions
        self.classes = list(wanted) if wanted else names
        self.class_to_idx = wanted or class_to_idx
        self.samples = samples
        if pairs is not None and isinstance(type(self).targets, _ListOnFirstUse):
            vars(self).pop("targets", None)
            self._packed_targets = pairs.targets
        else:  # the samples, or the attribute, are a subclass's own
            self.targets = [sample[1] for sample in samples]
        if not hasattr(self, "index"):  # a subclass written for torchvision may use the name
            self.index = None if pairs is None else wrap(pairs.index)

        options = listings.options
        # A subclass that replaces both steps may have any root, or none.
        if is_default(loader) and self.root and isinstance(self.root, (str, bytes, os.PathLike)):
            storage = (
                given.index.storage if given else storage_for(self.root, options.storage_options)
            )
            self.loader = ImageLoader(
                storage, find_samples.lead_of(self.root, storage), reading, pairs
            )
        if pairs is not None and isinstance(self.root, str) and is_url(self.root):
            self.root = pairs.index.root  # has no password

    def find_classes(self, directory: Root) -> Tuple[List[str], Dict[str, int]]:
        """Return the names of the directory's folders, sorted, and a number for each."""
        return find_samples.find_classes(directory)

    @staticmethod
    def make_dataset(
        directory: Root,
        class_to_idx: Dict[str, int],
        extensions: Optional[Iterable[str]] = None,
        is_valid_file: Optional[Callable[[Any], Any]] = None,
        allow_empty: bool = False,
    ) -> Any:
        """Return the ``(path, target)`` of each sample in the folders of these classes."""
        return find_samples.make_dataset(
            directory, class_to_idx, extensions, is_valid_file, allow_empty
        )

    def __getstate__(self) -> Dict[str, Any]:
        """Spare a spawned worker the list of targets, unless it was edited."""
        state = dict(vars(self))
        targets, packed = state.get("targets"), state.get("_packed_targets")
        if packed is not None and type(targets) is list and targets == list(packed):
            del state["targets"]
        return state

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Tuple[Any, Any]:
        path, target = self.samples[index]
        try:
            return transformed(self, self.loader(path), target)
        except Exception as error:
            if not self._replaces_bad_samples:
                raise
            failure = naming(error, str(path))
        item: Tuple[Any, Any] = next_good(self._replacement, index, len(self.samples), failure)
        return item

    def _replacement(self, index: int, _: bool) -> Tuple[Any, Any]:
        path, target = self.samples[index]
        try:
            return transformed(self, self.loader(path), target)
        except Exception as error:
            raise naming(error, str(path))  # noqa: B904 (nearly always the same error)

    def __getitems__(self, keys: Sequence[int]) -> List[Any]:
        """Return ``self[key]`` for each key. The default loader reads slow storage concurrently."""
        loader = getattr(self, "loader", None)
        outer, outer_keys = bypassed_wrapper(self) or (self, keys)
        items = (outer[key] for key in outer_keys)
        if isinstance(loader, ImageLoader) and len(keys) == len(outer_keys):
            return loader.batch(list(keys), getattr(self, "samples", ()), items)
        return list(items)


_OWN_STEPS = DatasetFolder.find_classes, DatasetFolder.make_dataset


class ImageFolder(DatasetFolder, TheirImageFolder):
    """Images in a folder for each class, as in ``torchvision.datasets.ImageFolder``.

    It has the attributes and methods of ``DatasetFolder``, and ``imgs``, which is ``samples``.

    Args:
        root: a path, a URL, or a FileIndex, whose order and class numbers are kept.
        transform: called on each image.
        target_transform: called on each target.
        loader: given an image's path, or its full URL, returns it. The default gives a PIL image
            in RGB, from any storage.
        is_valid_file: given each file's path, says whether it is a sample, whatever its extension.
        allow_empty: keep a class that has no image, instead of raising.
        classes: a list or mapping that fixes the numbers. Other folders are left out.
        on_sample_error: ``"raise"``, or ``"replace"`` to warn and give the next good sample.
        read_timeout, local_cache, local_cache_size: as in ``Dataset``, for the default loader.
        **listing_options: those of ``list_files``: extensions (in place of the usual ones),
            include, exclude, hidden (True by default), max_depth, follow_symlinks, stat,
            trust_extensions, archives, on_list_error, walkers, concurrency, stall_timeout,
            start_method, cache, refresh, distributed, storage_options, progress.
    """

    __module__ = "parallel_fs_dataset"

    def __init__(
        self,
        root: Union[Root, FileIndex],
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[Any], Any] = default_loader,
        is_valid_file: Optional[Callable[[Any], Any]] = None,
        allow_empty: bool = False,
        *,
        classes: Classes = None,
        on_sample_error: "Literal['raise', 'replace']" = "raise",
        read_timeout: Optional[float] = DEFAULT_TIMEOUT,
        local_cache: Folder = None,
        local_cache_size: Size = None,
        **listing_options: "Unpack[ListingOptions]",
    ) -> None:
        options: Dict[str, Any] = dict(listing_options)
        chosen = parse_options({"extensions": options.pop("extensions", None)}).selection.extensions
        super().__init__(
            root,
            loader,
            chosen or (IMAGE_EXTENSIONS if is_valid_file is None else None),
            transform=transform,
            target_transform=target_transform,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
            read_timeout=read_timeout,
            local_cache=local_cache,
            local_cache_size=local_cache_size,
            classes=classes,
            on_sample_error=on_sample_error,
            **options,
        )
        self.imgs = self.samples


def _numbered(folders: Iterable[Any], wanted: Dict[str, int], root: Any) -> Dict[Any, int]:
    """Return the number of each folder that ``classes=`` names."""
    by_name = {os.fsdecode(folder): folder for folder in folders}
    matches = match_names(by_name, wanted)
    if not matches:
        raise no_class_found(wanted, list(by_name), "folder", storage_for(root).root)
    warn_of_unmatched(list(by_name), wanted, matches)
    return {by_name[name]: wanted[match] for name, match in matches.items()}


def _warn_of_hidden(classes: Iterable[Any]) -> None:
    names = (name for name in classes if isinstance(name, str) and name != ".")
    hidden = [name for name in names if name == "__MACOSX" or (name[:1] == "." and "/" not in name)]
    if hidden:
        warn(
            f"{len(hidden):,} hidden folder(s), first {hidden[0]!r}, became a class, which shifts"
            " the numbers of the others; pass hidden=False to leave them out, or True to keep them"
        )
