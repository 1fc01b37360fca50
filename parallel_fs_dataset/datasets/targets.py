"""Give each sample its target, and leave out the samples of classes that are not wanted."""

import abc
import itertools
import math
import numbers
import os
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Dict,
    List,
    Mapping,
    Optional,
    Sequence,
    Tuple,
    Union,
)

import numpy as np

from ..index import IndexView
from ..index.group import first_files
from ..index.keys import call_on_each
from ..index.labels import (
    FOLDER_LABELS,
    IN_ROOT,
    FolderLabels,
    for_each_item,
    is_sequence,
    number_values,
    require_length,
)
from ..packed import encode_path
from ..packed.numbers import Numbers, read_only
from ..system.shared_memory import map_in
from ..system.user_warnings import warn
from .classes import (
    checked_classes,
    examples,
    match_names,
    merged_names,
    no_class_found,
    warn_of_unmatched,
)
from .layout import Joined
from .packed_values import packed
from .sources import Part, files_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

Target = Union[str, Sequence[Any], Callable[[str], Any], Any]  # Any: arrays and tensors
Classes = Union[Sequence[str], Mapping[str, int], None]

_CHOICES = "target must be 'folder', 'parent', 'path', a sequence or a callable"


class Targets(abc.ABC):
    class_to_idx: Optional[Dict[str, int]] = None

    @abc.abstractmethod
    def at(self, position: int) -> Any: ...

    def every(self) -> Any:
        """Return all the targets by position, or None if they are only made when asked for."""
        return None


class _Values(Targets):
    def __init__(self, values: Any) -> None:
        self._values = packed(values)

    def at(self, position: int) -> Any:
        return self._values[position]

    def every(self) -> Any:
        return self._values


class _Numbered(Targets):
    def __init__(self, numbers: "NDArray[np.int64]", class_to_idx: Dict[str, int]) -> None:
        self._numbers = Numbers.of(numbers)
        self.class_to_idx = class_to_idx
        map_in(self._numbers.frozen)

    def at(self, position: int) -> Any:
        return self._numbers.values[position]

    def every(self) -> Any:
        return read_only(self._numbers.array.astype(np.int64))


class _OfFirstFiles(Targets):
    """Targets that follow from the path of each sample's first file."""

    def __init__(self, parts: List[Part]) -> None:
        self.indexes = [first_files(part.lead) for part in parts]
        self.locate = Joined(list(map(len, self.indexes))).locate
        map_in(
            *(index.selection for index in self.indexes if not isinstance(index.selection, range))
        )


class _Paths(_OfFirstFiles):
    def __init__(self, parts: List[Part], function: Callable[[str], Any]) -> None:
        super().__init__(parts)
        self._function = function

    def at(self, position: int) -> Any:
        which, position = self.locate(position)
        return self._function(os.fsdecode(self.indexes[which].relative(position)))


class _Folders(_OfFirstFiles):
    def __init__(
        self, parts: List[Part], labels: List[FolderLabels], class_to_idx: Dict[str, int]
    ) -> None:
        super().__init__(parts)
        self.class_to_idx = class_to_idx
        self._labels = labels
        self._classes = [Numbers.of(_lookup(each.names, class_to_idx)[1]) for each in labels]
        map_in(*(own.frozen for each in labels for own in (each.starts, each.runs)))

    def at(self, position: int) -> Any:
        which, position = self.locate(position)
        return self._classes[which].values[
            self._labels[which].of_row(self.indexes[which].rows[position])
        ]

    def every(self) -> Any:
        each = zip(self._classes, self._labels, self.indexes)
        found = [classes.array[labels.of_each(index)] for classes, labels, index in each]
        return read_only(np.concatenate(found).astype(np.int64))


def _lookup(
    names: Sequence[str], class_to_idx: Dict[str, int]
) -> "Tuple[NDArray[np.bool_], NDArray[np.int64]]":
    """Return for each name whether it has a class, and the number of that class."""
    matches = match_names(names, class_to_idx)
    classes = [class_to_idx[matches[name]] if name in matches else 0 for name in names]
    return np.array([name in matches for name in names], bool), np.array(classes, np.int64)


class Labelling:
    """The arguments ``target`` and ``classes``. They are checked before anything is listed."""

    def __init__(self, target: Target, classes: Classes) -> None:
        if isinstance(target, (str, bytes)):
            if target not in (*FOLDER_LABELS, "path"):
                raise ValueError(
                    f"{_CHOICES}, not {target!r}; for a manifest's column, pass index.columns[name]"
                )
        elif isinstance(target, Mapping):
            raise TypeError(
                "target cannot be a mapping; to look paths up in it, pass its __getitem__"
            )
        elif not (target is None or callable(target) or is_sequence(target)):
            raise TypeError(f"{_CHOICES}, not {type(target).__name__}")
        if classes is not None and target is None:
            raise ValueError(
                "classes needs target='folder', target='parent' or a target of strings"
            )
        self._level = target if isinstance(target, str) and target != "path" else None
        self._target: Any = str if isinstance(target, str) else target
        self._numbers_labels = classes is not None
        self._given = checked_classes(classes, of_folders=self._level is not None)

    def apply(self, parts: List[Part]) -> Tuple[List[Part], Optional[Targets]]:
        """Return the parts without the samples of other classes, and the targets of the rest."""
        target = self._target
        if self._level is not None:
            return self._by_folder(parts, self._level)
        if target is None:
            return parts, None
        if callable(target):
            if not self._numbers_labels:
                return parts, _Paths(parts, target)
            relpaths = (first_files(part.lead).relpaths() for part in parts)
            return self._by_label(
                parts, call_on_each(target, itertools.chain.from_iterable(relpaths))
            )
        if len(parts) == 1:
            target = for_each_item(parts[0].lead, target, "target")
        else:
            require_length(target, sum(len(part.lead) for part in parts), "target", "sample")
        return self._by_label(parts, target) if self._numbers_labels else (parts, _Values(target))

    def _by_folder(self, parts: List[Part], level: str) -> Tuple[List[Part], Targets]:
        tables = [files_of(part.lead).table for part in parts]
        of_table = {table: FolderLabels(table, level) for table in dict.fromkeys(tables)}
        labels = [of_table[table] for table in tables]
        folders = merged_names(each.names for each in of_table.values())
        class_to_idx = self._given or dict(zip(folders, itertools.count()))
        kept = [_in_classes(part, own, class_to_idx) for part, own in zip(parts, labels)]
        if not any(len(part.lead) for part in kept):
            raise no_class_found(class_to_idx, folders, "folder", parts[0].lead.root)
        warn_of_unmatched(folders, class_to_idx, match_names(folders, class_to_idx))
        return kept, _Folders(kept, labels, class_to_idx)

    def _by_label(self, parts: List[Part], values: Any) -> Tuple[List[Part], Targets]:
        distinct, labels = number_values(values, "target")
        # One blank cell turns a column of whole numbers into floats, so NaN is blamed first.
        for number, label in sorted(enumerate(distinct), key=lambda pair: pair[1] is not math.nan):
            if not isinstance(label, (str, numbers.Integral)) or (label == "" and not self._given):
                which, at = Joined([len(part.lead) for part in parts]).locate(
                    int(np.argmax(labels == number))
                )
                raise ValueError(
                    f"{first_files(parts[which].lead).path(at)!r} has the label {label!r}, which"
                    " names no class; select the files that have a label, or give each one a"
                    " text or an int"
                )
        names = list(map(str, distinct))
        ordered = sorted(
            distinct, key=lambda x: (1, encode_path(x)) if isinstance(x, str) else (0, x)
        )
        class_to_idx = self._given or dict(zip(dict.fromkeys(map(str, ordered)), itertools.count()))
        wanted, classes = _lookup(names, class_to_idx)
        if not wanted.any():
            raise no_class_found(class_to_idx, names, "label", parts[0].lead.root)
        if not wanted.all():
            keep, others = wanted[labels], [name for name, own in zip(names, wanted) if not own]
            warn(
                f"{len(keep) - keep.sum():,} sample(s) are left out, as their labels are not in"
                f" classes= ({examples(sorted(others))}); add these, or select the files first"
            )
            masks = np.split(keep, np.cumsum([len(part.lead) for part in parts[:-1]], dtype=int))
            parts, labels = list(map(Part.subset, parts, masks)), labels[keep]
        return parts, _Numbered(classes[labels], class_to_idx)


def _in_classes(part: Part, labels: FolderLabels, class_to_idx: Dict[str, int]) -> Part:
    """Return the samples in a wanted folder. Refuse a file in the root."""
    wanted = _lookup(labels.names, class_to_idx)[0]
    if wanted.all() and IN_ROOT not in labels.runs.values[:1]:
        return part
    index: IndexView = first_files(part.lead)
    folders = labels.of_each(index)
    in_root = np.flatnonzero(folders == IN_ROOT)
    if len(in_root):
        raise ValueError(
            f"{index.path(int(in_root[0]))!r} is in the root, so it has no class folder"
            f" ({len(in_root):,} such file(s)); leave it out with extensions= or exclude=,"
            " or choose another target"
        )
    keep = wanted[folders]
    return part if keep.all() else part.subset(keep)
