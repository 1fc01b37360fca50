"""List a root that is a copy on each node's own disk, and check that the copies agree.

If ranks shared such a walk, each directory would come from whichever copy its reader has, and no
difference would show. So one rank lists each copy whole. No server is asked, so that costs little.
"""

import contextlib
import hashlib
import itertools
import os
from typing import Dict, Hashable, List, Optional

from ...backends.base import Storage
from ...errors import Message
from ...index import IndexView
from ...index.stats import Stats
from ...packed import numbers_in
from ...pool.calls import call_with_deadline
from ...system import kernel
from ...system.mounts import O_PATH, mount_of
from ..options import Options
from ..progress import Progress
from ..walk import walk_into_index
from .rank_group import RankGroup
from .table_broadcast import copy_table

Copies = List[List[int]]  # the ranks that see each copy, with rank 0's first


def find_copies(ranks: RankGroup, storage: Storage, options: Options) -> Copies:
    root, identity = storage.root, None
    if root.startswith("/"):
        identity = call_with_deadline(lambda _: _identify(root), root, options.stall_timeout)
    copies: Copies = ranks.all_reduce(identity, _group_equal)
    return copies


def _identify(root: str) -> Hashable:
    """Return None unless the root is on this node's own disk. Errors are left to the walk."""
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        descriptor = kernel.opener(root, O_PATH)
        try:
            if mount_of(descriptor).is_local:
                status = os.fstat(descriptor)
                return boot.read(), status.st_dev, status.st_ino
        finally:
            os.close(descriptor)
    return None


def _group_equal(identities: List[Hashable]) -> Copies:
    groups: Dict[Hashable, List[int]] = {}
    for rank, identity in enumerate(identities):
        groups.setdefault(identity, []).append(rank)
    return sorted(groups.values())


class _Watchful(Progress):
    """Ends a rank's own walk as soon as another rank has failed."""

    def __init__(self, progress: Progress, ranks: RankGroup) -> None:
        super().__init__(False)
        self._progress, self._ranks = progress, ranks

    def update(self, stats: Stats) -> None:
        self._ranks.receive(0)
        self._progress.update(stats)


def list_each_copy(
    ranks: RankGroup,
    copies: Copies,
    storage: Storage,
    options: Options,
    progress: Progress,
    previous: Optional[IndexView],
) -> Optional[IndexView]:
    """Return the index on rank 0, and None elsewhere. Raise ValueError if the copies differ."""
    index = None
    if any(ranks.rank == copy[0] for copy in copies):
        index = walk_into_index(storage, options, _Watchful(progress, ranks), previous)
        options.count_own_files(len(index))
    odd: Copies = ranks.all_reduce(
        None if index is None else _digest(index),
        lambda digests: [copy for copy in copies if digests[copy[0]] != digests[0]],
    )
    if not odd:
        return index if ranks.is_coordinator else None
    first = copy_table(ranks, index.table if index is not None and ranks.is_coordinator else None)
    example = ""
    if ranks.rank == odd[0][0]:
        assert first is not None and index is not None
        example = _difference(ranks, IndexView(storage, first), index)

    def refuse(examples: List[str]) -> None:
        cause = (
            f"the root is on each node's own disk, and the copy of"
            f" {ranks.name(*sorted(itertools.chain(*odd)))} differs from that of"
            f" {ranks.name(*copies[0])}: {examples[odd[0][0]]}"
        )
        raise ValueError(Message(cause, "copy the files again, or let each rank list alone"))

    ranks.all_reduce(example, refuse)
    raise AssertionError("rank 0 has raised, and so have the others")


def _digest(index: IndexView) -> Hashable:
    """Leave the times out, since a copy seldom keeps them."""
    sizes = index.table.column("sizes") or b""
    return index.fingerprint(), hashlib.sha256(sizes).digest()


def _difference(ranks: RankGroup, first: IndexView, own: IndexView) -> str:
    """Describe the first file in which this rank's copy differs from rank 0's."""
    me, them = ranks.name(ranks.rank), ranks.name(0)
    for theirs, ours in itertools.zip_longest(first.relpaths(), own.relpaths()):
        if theirs != ours:
            if theirs is None or theirs in own.relpaths():
                return f"{them} lacks {ours!r}, which {me} has"
            return f"{me} lacks {theirs!r}"
    sizes = (numbers_in(view.table.sections["sizes"]) for view in (first, own))
    return next(
        f"{path!r} has {there:,} bytes on {them} and {here:,} on {me}"
        for path, there, here in zip(own.relpaths(), *sizes)
        if there != here
    )
