"""What the two datasets share: from a source and a position to a finished sample."""

from __future__ import generator_stop

import io
import itertools
from typing import (
    Any,
    Callable,
    Dict,
    Generator,
    Iterable,
    List,
    Mapping,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
)

from ..listing.options import one_of
from ..reading import READ_ARGUMENTS, Contents, FileReader, ReadOptions
from . import images
from .failures import naming
from .layout import Joined, OneFile, layout_of
from .replacing import next_good
from .sources import Source as Source
from .sources import fingerprint_of, has_roots, parts_of, refuse_misspelt
from .targets import Classes as Classes
from .targets import Labelling
from .targets import Target as Target

Transform = Optional[Callable[[Any], Any]]
Fetched = Optional[Sequence[Contents]]  # a sample's files, if they have been read ahead
Self = TypeVar("Self", bound="Samples")

_ARGUMENTS = ("transform", "target", "target_transform", "classes", "read", "on_sample_error")
ORDER_ARGUMENTS = ("shuffle", "seed", "batch_size", "rank", "world_size", "uneven")


class Samples:
    def __init__(
        self,
        source: Source,
        transform: Transform,
        target: Target,
        target_transform: Transform,
        classes: Classes,
        read: str,
        on_sample_error: str,
        read_options: ReadOptions,
        listing_options: Mapping[str, Any],
    ) -> None:
        for name, function in [("transform", transform), ("target_transform", target_transform)]:
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be callable, not {type(function).__name__}")
        labelling = Labelling(target, classes)
        if target_transform is not None and target is None:
            raise ValueError("target_transform has nothing to transform; pass target= as well")
        self.transform = transform
        self.target_transform = target_transform
        self._read = one_of("bytes", "file", "path", "image")("read", read)
        self._on_error = one_of("raise", "replace")("on_sample_error", on_sample_error)
        is_cached = read_options.cache is not None
        if read == "path" and is_cached:
            raise ValueError("local_cache has nothing to keep, as read='path' reads no file")
        if read == "image":
            images.pillow("read='image'", "decode the bytes in transform=")
        refuse_misspelt(listing_options, [*_ARGUMENTS, *READ_ARGUMENTS, *ORDER_ARGUMENTS])

        self._parts, self._targets = labelling.apply(parts_of(source, listing_options, is_cached))
        for part in self._parts:
            part.map_in()
        self._is_list = isinstance(source, (list, tuple))
        self._listed_here = has_roots(source)
        self._reads_whole_files = read in ("bytes", "image") or is_cached
        self._length = sum(len(part.lead) for part in self._parts)
        self._layout, indexes = layout_of(self._parts)
        self._reader = FileReader(indexes, read_options)
        if read != "path":
            self._reader.connect_for_workers()
        self._file_numbers = Joined(list(map(len, indexes)))
        self._every_target: Any = None
        numbering = self._targets and self._targets.class_to_idx
        self.class_to_idx = dict(numbering) if numbering else None
        self.classes = list(numbering) if numbering else None

    @property
    def index(self) -> Any:
        """The FileIndex or FileGroups of the samples, in a dict or a list if the source is one."""
        each = [part.public() for part in self._parts]
        return each if self._is_list else each[0]

    @property
    def targets(self) -> Any:
        """Each sample's class as a numpy array, or the sequence given as ``target``, or None."""
        if self._every_target is None and self._targets:
            self._every_target = self._targets.every()
        return self._every_target

    def close(self) -> None:
        """End this process's idle reading threads, and the connection if the dataset made it.

        Nothing breaks: whatever reads later, this dataset too, connects again.
        """
        self._reader.close(disconnect=self._listed_here)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> Dict[str, Any]:
        return {**vars(self), "_every_target": None}

    def __repr__(self) -> str:
        roots = ", ".join(repr(index.root) for index in self._reader.views)
        classes = f" in {len(self.classes):,} classes" if self.classes else ""
        return f"<{type(self).__name__} of {self._length:,} samples{classes} from {roots}>"

    def _digest(self) -> str:
        return fingerprint_of(self._parts)

    def _fetch(self, positions: Iterable[int]) -> Generator[Tuple[int, Fetched], None, None]:
        """Pair each position with its files' contents, reading ahead where that helps."""
        if not self._reads_whole_files:
            yield from zip(positions, itertools.repeat(None))
            return
        ours, theirs = itertools.tee(positions)
        if isinstance(self._layout, OneFile):
            yield from zip(ours, zip(self._reader.read_each(theirs)))
        else:
            yield from zip(ours, self._reader.read_groups(map(self._layout.files, theirs)))

    def _sample(self, position: int, fetched: Fetched = None) -> Any:
        """Return a position's sample or, if allowed, the next good one."""
        try:
            return self._build(position, fetched, None)
        except Exception as raised:
            error = self._named(raised, position)
        if self._on_error == "raise":
            raise error
        return next_good(self._replacement, position, self._length, error)

    def _replacement(self, position: int, after_timeout: bool) -> Any:
        timeout = self._reader.options.timeout / 4 if after_timeout else None
        try:
            return self._build(position, None, timeout)
        except Exception as raised:
            error = self._named(raised, position)
        raise error

    def _named(self, error: Exception, position: int) -> Exception:
        return naming(error, *map(self._reader.path, self._layout.files(position)))

    def _build(self, position: int, fetched: Fetched, timeout: Optional[float]) -> Any:
        if fetched is None:
            files = self._layout.files(position)
            if self._read == "path":
                return self._finish(position, map(self._reader.path, files))
            if not self._reads_whole_files:
                return self._build_from_files(position, files, timeout)
            fetched = self._reader.read(files, timeout)
        for contents in fetched:
            if isinstance(contents, Exception):
                raise contents
        whole: Sequence[Any] = fetched
        if self._read == "bytes":
            return self._finish(position, whole)
        if self._read == "image":
            return self._finish(position, self._decoded(position, whole))
        return self._finish(position, map(io.BytesIO, whole))

    def _decoded(self, position: int, fetched: Sequence[bytes]) -> List[Any]:
        """Decode a lone file, or those of a dict or a list that are named as images."""
        is_alone, decoded = self._layout.is_one_file(position), []
        for number, contents in zip(self._layout.files(position), fetched):
            which, at = self._file_numbers.locate(number)
            index = self._reader.views[which]
            relpath = index.relative(at)
            if is_alone or images.may_be_image(relpath):
                decoded.append(images.decode(io.BytesIO(contents), index.storage.path(relpath)))
            else:
                decoded.append(contents)
        return decoded

    def _build_from_files(self, position: int, numbers: List[int], timeout: Optional[float]) -> Any:
        # The files stay open on success: a transform such as PIL's open may read them later.
        files = []
        try:
            for number in numbers:
                files.append(self._reader.open(number, timeout))
            return self._finish(position, files)
        except BaseException:
            for file in files:
                file.close()
            raise

    def _finish(self, position: int, contents: Iterable[Any]) -> Any:
        sample = self._layout.assemble(position, iter(contents))
        if self.transform is not None:
            sample = self.transform(sample)
        if self._targets is None:
            return sample
        target = self._targets.at(position)
        return sample, target if self.target_transform is None else self.target_transform(target)
