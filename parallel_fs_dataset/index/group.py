"""GroupsView: the files of an index, gathered into groups that each make one sample.

Groups are two arrays over the index: the files' positions, group by group, and where each group
starts among them. The key of a stem or a folder is cut from its first file's path when it is
asked for. A function's keys must be kept, as the function may not pickle. They are only ever
read in bulk, so they are kept compressed.
"""

import copy
import hashlib
import itertools
import os
import pickle
import zlib
from typing import TYPE_CHECKING, Any, Iterator, List, NamedTuple, Optional, Sequence, Union

import numpy as np

from ..packed.keys import CUT_FIRST_DOT, CUT_LAST_SLASH, cut_paths, joined, natural_keys, rank_keys
from ..packed.numbers import Numbers, first_positions, int64_array, joined_ranges
from ..system.shared_memory import Frozen, freeze, view_of
from .keys import KeyFunction, call_on_each, encode_keys, pack_keys
from .selecting import positions_for, row_array, rows_at
from .view import HashRanges, IndexView

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CUTS = {"stem": CUT_FIRST_DOT, "folder": CUT_LAST_SLASH}
_KEYS_A_BLOCK = 1 << 12


class _StoredKeys(NamedTuple):
    """Lists of keys, each pickled and compressed, end to end."""

    blocks: Frozen
    offsets: List[int]

    def at(self, groups: "NDArray[np.int64]") -> List[Any]:
        keys: List[Any] = [None] * len(groups)
        order = np.argsort(groups, kind="stable")
        places = zip(order.tolist(), groups[order].tolist())
        for block, own in itertools.groupby(places, lambda place: place[1] // _KEYS_A_BLOCK):
            stored = view_of(self.blocks)[self.offsets[block] : self.offsets[block + 1]]
            values = pickle.loads(zlib.decompress(stored))
            for position, group in own:
                keys[position] = values[group % _KEYS_A_BLOCK]
        return keys


class GroupsView:
    """A view never changes: ``subset`` returns a new one that shares its arrays."""

    def __init__(
        self, files: IndexView, members: Numbers, starts: Numbers, by: Union[str, _StoredKeys]
    ) -> None:
        self.files = files
        self.members = members  # positions in ``files``
        self.starts = starts  # of each group in ``members``, and then their end
        self.by = by
        self.selection: Union[range, Numbers] = range(len(starts) - 1)
        self.hash_ranges: HashRanges = ()

    def replace(self, **changes: Any) -> "GroupsView":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def root(self) -> str:
        return self.files.root

    @property
    def groups(self) -> Sequence[int]:
        """The number of the group at each position."""
        return self.selection if isinstance(self.selection, range) else self.selection.values

    def __len__(self) -> int:
        return len(self.selection)

    def subset(self, key: Any) -> "GroupsView":
        """Return the groups that a slice, a boolean mask or positions choose."""
        if not isinstance(key, slice):
            chosen = rows_at(self.groups, positions_for(key, len(self), "groups"))
        elif isinstance(self.selection, range):
            return self.replace(selection=self.selection[key])
        else:
            chosen = self.selection.array[key]
        return self.replace(selection=Numbers.of(chosen))

    def members_at(self, position: int) -> Sequence[int]:
        """Return the positions in ``files`` of one group's files."""
        group, starts = self.groups[position], self.starts.values
        return self.members.values[starts[group] : starts[group + 1]]

    def group_numbers(self) -> "NDArray[np.int64]":
        return row_array(self.groups)

    def file_counts(self) -> "NDArray[np.int64]":
        groups, starts = self.group_numbers(), self.starts.array
        counts: NDArray[np.int64] = (starts[groups + 1] - starts[groups]).astype(np.int64)
        return counts

    def first_members(self) -> "NDArray[Any]":
        firsts: NDArray[Any] = self.members.array[self.starts.array[self.group_numbers()]]
        return firsts

    def first_files(self) -> IndexView:
        """Return each group's first file, without columns."""
        return self.files.replace(columns={}).subset(self.first_members())

    def packed_keys(self) -> Optional[Iterator[bytes]]:
        """Return the keys in packed chunks, or None if they are a function's."""
        if not isinstance(self.by, str):
            return None
        return map(cut_paths, self.first_files().packed_paths(), itertools.repeat(_CUTS[self.by]))

    def key_chunks(self) -> Iterator[List[Any]]:
        if isinstance(self.by, str):
            return (os.fsdecode(chunk).split("\0")[:-1] for chunk in self.packed_keys() or ())
        groups = self.group_numbers()
        # Out of order, each chunk would decompress every block again.
        size = _KEYS_A_BLOCK if (np.diff(groups) >= 0).all() else len(groups)
        return map(self.by.at, (groups[at : at + size] for at in range(0, len(groups), size)))

    def fingerprint(self) -> str:
        """Hash the files in order, and how many each group has."""
        counts = self.file_counts()
        members = self.members.array[joined_ranges(self.starts.array[self.group_numbers()], counts)]
        files = self.files.replace(columns={}).subset(members).fingerprint()
        return hashlib.sha256(files.encode() + counts.astype("<i8").tobytes()).hexdigest()


def group(files: IndexView, by: Union[str, KeyFunction]) -> GroupsView:
    """Return the groups in the order in which the index first shows them."""
    if not callable(by) and not (isinstance(by, str) and by in _CUTS):
        raise ValueError(f"by must be 'stem', 'folder' or a function of the path, not {by!r}")
    ranks = int64_array(rank_keys(joined(_key_chunks(files, by))))
    earliest = first_positions(ranks, len(files))[ranks]  # of each file's group
    if by == "stem":
        members = np.argsort(earliest, kind="stable")
    else:
        natural = int64_array(rank_keys(joined(map(natural_keys, files.packed_paths()))))
        members = np.argsort(earliest * len(files) + natural, kind="stable")
    starts = np.flatnonzero(np.diff(earliest[members], prepend=-1, append=-2)) if files else [0]
    groups = GroupsView(files, Numbers.of(members), Numbers.of(np.asarray(starts)), "")
    return groups.replace(by=by if isinstance(by, str) else _stored(groups.first_files(), by))


def _key_chunks(files: IndexView, by: Union[str, KeyFunction]) -> Iterator[bytes]:
    if isinstance(by, str):
        return (cut_paths(chunk, _CUTS[by]) for chunk in files.packed_paths())
    return (
        pack_keys(encode_keys(call_on_each(by, paths), paths)) for paths in files.relpath_chunks()
    )


def _stored(first_files: IndexView, by: KeyFunction) -> _StoredKeys:
    keys, blocks = call_on_each(by, first_files.relpaths()), []
    for _ in range(0, len(first_files), _KEYS_A_BLOCK):
        blocks.append(zlib.compress(pickle.dumps(list(itertools.islice(keys, _KEYS_A_BLOCK))), 1))
    return _StoredKeys(freeze(b"".join(blocks)), [0, *itertools.accumulate(map(len, blocks))])


# What can be split and aligned: the files of an index, or groups of them.
Items = Union[IndexView, GroupsView]


def key_arguments(items: Items) -> Iterator[List[Any]]:
    """Yield in chunks what a key function is given: relative paths, or the keys of groups."""
    return items.key_chunks() if isinstance(items, GroupsView) else items.relpath_chunks()


def encoded_keys(items: Items, key: Optional[KeyFunction]) -> Iterator[List[bytes]]:
    for chunk in key_arguments(items):
        yield encode_keys(chunk if key is None else call_on_each(key, chunk), chunk)


def first_files(items: Items) -> IndexView:
    """Return the file that stands for each item where a label or a path is wanted."""
    return items.first_files() if isinstance(items, GroupsView) else items


def noun_for(items: Items) -> str:
    return "group" if isinstance(items, GroupsView) else "file"
