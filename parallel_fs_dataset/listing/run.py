"""``list_files``."""

import contextlib
from typing import TYPE_CHECKING, Union

from ..backends import Root, storage_for
from ..backends.base import Storage
from ..index import FileIndex
from ..system.user_warnings import warn
from .options import Options, parse_options
from .progress import Progress
from .totals import warn_of_skips
from .walk import walk_into_index

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import ListingOptions


def list_files(root: Root, **options: "Unpack[ListingOptions]") -> FileIndex:
    """List every regular file below a folder or URL, in parallel, into a sorted FileIndex.

    The listing is complete, or this raises: a walker's own OSError, WorkerDiedError or
    ListingStalledError.

    Args:
        root: a path, an fsspec URL or ``daos://POOL/CONT/PATH``. It is never a glob.
        extensions: keep these, in any letter case: ``"jpg"`` or ``["png", "tar.gz"]``.
        include: keep what these gitignore-style globs match.
        exclude: leave out what these match. An excluded directory is not walked.
        hidden: also list names that start with a dot, and ``__MACOSX``. Default False.
        max_depth: 1 lists only the files directly in the root.
        follow_symlinks: default True. False leaves links out.
        stat: also record sizes and mtimes. Default False.
        trust_extensions: where the storage gives no entry types, take a name that matches
            ``extensions`` for a file without asking. Default False.
        on_list_error: ``"raise"``, or ``"skip"`` to go on and fill ``index.errors``.
        walkers: processes; 0 lists in this one. Default: one for each usable CPU, up to 16.
        concurrency: the most storage requests in flight. Default: up to 128 on slow storage.
        stall_timeout: seconds that one storage call may take. Default 300; None is for ever.
        start_method: ``"fork"`` (the default on Linux), ``"spawn"`` or ``"forkserver"``.
        cache: a file to keep the index in, or True for the user's cache folder.
        refresh: with ``cache``: ``"changed"`` (the default), ``"never"`` or ``"all"``.
        distributed: True, or a process group, to share the work between ranks.
        storage_options: passed to fsspec or DAOS.
        progress: False, True, or a function of the stats so far. Default: a bar after 1 s.
    """
    return list_with(root, parse_options(options))


def list_with(root: Union[Root, Storage], options: Options) -> FileIndex:
    storage = storage_for(root, options.storage_options)
    _warn_of_full_paths(storage, options)
    with contextlib.closing(Progress(options.progress)) as progress:
        index = _list(storage, options, progress)
        progress.finish(index.stats)
    warn_of_skips(index.errors)
    return index


def _warn_of_full_paths(storage: Storage, options: Options) -> None:
    for pattern in options.selection.include + options.selection.exclude:
        if storage.root != "/" and pattern.startswith(storage.prefix):
            relative = "/" + pattern[len(storage.prefix) :]
            warn(
                f"patterns are matched below the root: for {pattern!r}, did you mean {relative!r}?"
            )


def _list(storage: Storage, options: Options, progress: Progress) -> FileIndex:
    if options.distributed is not False:
        from .distributed import list_with_ranks

        index = list_with_ranks(storage, options, progress)
        if index is not None:
            return index
    if options.cache:
        from .cache import list_cached

        return list_cached(storage, options, progress)
    return walk_into_index(storage, options, progress)
