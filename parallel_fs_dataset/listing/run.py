"""The steps of a listing: through the cache if there is one, alone or with other ranks."""

import contextlib
import functools
from typing import Union

from ..backends import Root, storage_for
from ..backends.base import Storage
from ..index import IndexView
from ..system.user_warnings import warn
from .junk import warn_of_junk
from .options import Options
from .progress import Progress
from .totals import warn_of_skips
from .walk import walk_into_index, with_any_cache


def list_with(root: Union[Root, Storage], options: Options) -> IndexView:
    storage = storage_for(root, options.storage_options)
    _warn_of_full_paths(storage, options)
    with contextlib.closing(Progress(options.progress)) as progress:
        index = _list(storage, options, progress)
        progress.finish(index.stats)
    warn_of_skips(index.errors)
    warn_of_junk(index)
    return index


def _warn_of_full_paths(storage: Storage, options: Options) -> None:
    for pattern in options.selection.include + options.selection.exclude:
        if storage.root != "/" and pattern.startswith(storage.prefix):
            relative = "/" + pattern[len(storage.prefix) :]
            warn(
                f"patterns are matched below the root: for {pattern!r}, did you mean {relative!r}?"
            )


def _list(storage: Storage, options: Options, progress: Progress) -> IndexView:
    if options.distributed is not False:
        from .distributed.run import list_with_ranks

        index = list_with_ranks(storage, options, progress)
        if index is not None:
            return index
    return with_any_cache(
        storage, options, functools.partial(walk_into_index, storage, options, progress)
    )
