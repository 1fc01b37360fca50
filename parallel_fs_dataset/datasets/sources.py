"""Turn a dataset's ``source`` into parts: one for each entry of a list, or else just one."""

import difflib
import errno
import hashlib
import os
from typing import Any, Dict, Iterable, List, Mapping, NamedTuple, Optional, Sequence, Union

from ..api import FileGroups, FileIndex
from ..api.gaps import AnyView, alignment_of, unwrap_any, wrap_any
from ..backends import Root
from ..errors import Message, message_of
from ..index import IndexView
from ..index.gaps import WithGaps
from ..index.group import GroupsView, Items
from ..listing.errors import nothing_found
from ..listing.options import CHECKS, Options, parse_options
from ..listing.run import list_with
from ..packed.numbers import Numbers
from ..system.shared_memory import SharedBytes, map_in
from .pairing import warn_unless_lined_up

Entry = Union[Root, FileIndex, FileGroups, Mapping[Any, Union[FileIndex, FileGroups]]]
Source = Union[Entry, Sequence[Entry]]

_LISTED = (FileIndex, FileGroups, Mapping)


class Part(NamedTuple):
    """The samples of one index, of its groups, or of a dict of these."""

    views: List[AnyView]
    names: Optional[List[Any]] = None  # a dict's keys
    shells: Optional[List[Any]] = None  # of the views, if the user gave them

    @property
    def lead(self) -> Items:
        """The first view without gaps. Targets come from it."""
        return next(view for view in self.views if not isinstance(view, WithGaps))

    def subset(self, key: Any) -> "Part":
        return Part([view.subset(key) for view in self.views], self.names)

    def public(self) -> Any:
        alignment = object()  # they were checked when this part was made
        shells = self.shells or [wrap_any(view, alignment) for view in self.views]
        return shells[0] if self.names is None else dict(zip(self.names, shells))

    def map_in(self) -> None:
        """Touch the shared pages here, so that no worker is charged for them."""
        for view in self.views:
            items, index = view.present if isinstance(view, WithGaps) else view, files_of(view)
            held = [
                *vars(view).values(),
                *vars(items).values(),
                index.selection,
                index.table.buffer,
            ]
            frozen = (each.frozen if isinstance(each, Numbers) else each for each in held)
            map_in(*{each for each in frozen if isinstance(each, SharedBytes)})

    def fingerprint(self) -> str:
        return _combined(sorted(view.fingerprint() for view in self.views))


def fingerprint_of(parts: Iterable[Part]) -> str:
    return _combined([part.fingerprint() for part in parts])


def _combined(each: List[str]) -> str:
    return each[0] if len(each) == 1 else hashlib.sha256("".join(each).encode()).hexdigest()


def files_of(view: AnyView) -> IndexView:
    """Return the index in which the view's files have their positions."""
    items = view.present if isinstance(view, WithGaps) else view
    return items.files if isinstance(items, GroupsView) else items


def _entries_of(source: Source) -> List[Any]:
    return list(source) if isinstance(source, (list, tuple)) else [source]


def has_roots(source: Source) -> bool:
    return not all(map(_is_listed, _entries_of(source)))


def _is_listed(entry: Any) -> bool:
    return isinstance(entry, _LISTED)


def _is_aligned(entry: Any) -> bool:
    return not isinstance(entry, Mapping) and _is_listed(entry) and bool(alignment_of(entry))


def refuse_misspelt(given: Iterable[str], own: Iterable[str]) -> None:
    """Catch a near miss of a dataset's own argument, which the listing knows nothing of."""
    for name in given:
        near = difflib.get_close_matches(name, [*CHECKS, *own], 1)
        if near and near[0] not in CHECKS:
            raise TypeError(f"{name!r} is not an argument; did you mean {near[0]!r}?")


def refuse_listing_options(given: Iterable[str]) -> None:
    if given:
        raise TypeError(
            f"{', '.join(given)} cannot apply to an index, which is listed already;"
            " pass listing options where it is made"
        )


def parts_of(source: Source, listing_options: Mapping[str, Any], stat: bool) -> List[Part]:
    """List the roots, with sizes and mtimes if ``stat``. Raise if there is no sample."""
    options = parse_options({"stat": stat, **listing_options})
    entries = _entries_of(source)
    if not entries:
        raise ValueError("source is an empty list; give at least one root or index")
    if isinstance(source, tuple) and all(map(_is_aligned, entries)):
        raise TypeError(
            "the results of align would be joined end to end; to pair them, pass a dict such as"
            ' {"image": images, "mask": masks}, and to join them, a list'
        )
    roots = {_identity(entry): entry for entry in entries if not _is_listed(entry)}
    if not roots:
        refuse_listing_options(listing_options)
    if len(roots) > 1 and isinstance(options.cache, str):
        raise ValueError("a cache file holds one root; pass cache=True, which keeps one for each")
    in_list = entries[0] is not source
    listed: Dict[Any, Part] = {key: _listed(root, options, in_list) for key, root in roots.items()}
    parts = [_given(each) if _is_listed(each) else listed[_identity(each)] for each in entries]
    for part in parts:
        if not len(files_of(part.lead).table):
            raise nothing_found(files_of(part.lead))
    if not any(len(part.lead) for part in parts):
        index = files_of(parts[0].lead)
        cause = f"this sub-index selects none of {len(index.table):,} files"
        raise FileNotFoundError(errno.ENOENT, Message(cause, "widen the selection"), index.root)
    return parts


def _identity(root: Any) -> Any:
    return os.fsdecode(root) if isinstance(root, (str, bytes, os.PathLike)) else id(root)


def _listed(root: Root, options: Options, in_list: bool) -> Part:
    try:
        return Part([list_with(root, options)])
    except NotADirectoryError as error:
        if in_list:
            advice = "a list holds roots, so index a list of files with FileIndex.from_paths"
            error.strerror = Message(message_of(error).cause, advice)
        raise


def _given(entry: Any) -> Part:
    shells = list(entry.values()) if isinstance(entry, Mapping) else [entry]
    if not shells or not all(isinstance(shell, (FileIndex, FileGroups)) for shell in shells):
        raise TypeError("a dict source must hold FileIndexes; list each root, then pair with align")
    part = Part(
        list(map(unwrap_any, shells)), list(entry) if isinstance(entry, Mapping) else None, shells
    )
    complete = [
        (name, view, alignment_of(shell))
        for name, view, shell in zip(part.names or [None], part.views, shells)
        if not isinstance(view, WithGaps)
    ]
    if not complete:
        raise next(view for view in part.views if isinstance(view, WithGaps)).refusal()
    if len(set(map(len, shells))) > 1:
        lengths = {name: len(shell) for name, shell in entry.items()}
        raise ValueError(f"the indexes differ in length ({lengths}); pair them with align")
    name, lead, alignment = complete[0]
    for other_name, other, other_alignment in complete[1:]:
        if alignment is None or alignment is not other_alignment:
            warn_unless_lined_up(name, lead, other_name, other)
    return part
