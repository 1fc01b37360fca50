"""A SOURCE is a root or a saved index, and the filters apply to both.

It is always listed as a root first. Checking its type in this process would hang on a dead mount,
whereas a walker is timed out.
"""

import errno
import itertools
import os
from array import array
from typing import Callable

from ..backends import is_url
from ..backends.archives.naming import has_archive_name
from ..backends.base import Storage
from ..backends.lister import Entries
from ..backends.remote_file import RemoteFile
from ..errors import Message
from ..index import IndexView
from ..index.stats import FilteredCounts
from ..listing.filters import Filters, table_for
from ..listing.options import Options, Selection
from ..listing.run import list_with
from ..packed import DIRECTORY, FILE, pack
from ..system.user_warnings import warn
from .output.rows import directory_runs


def read_source(
    storage: Storage, options: Options, lister: Callable[[Storage, Options], IndexView] = list_with
) -> IndexView:
    try:
        return lister(storage, options)
    except NotADirectoryError as error:
        # In "zip://a.idx::b.zip", the suffix names the archive that holds the file.
        name = storage.root[: len(storage.root) - len(storage.suffix)]
        if error.filename != storage.root or has_archive_name(os.fsencode(name)):
            raise
    from ..index.file_format.frame import watching
    from ..index.file_format.loading import is_index_file, load
    from ..index.file_format.other_files import what_else

    file = RemoteFile(storage) if is_url(storage.root) else storage.root
    if not watching(file, options.stall_timeout, lambda _: is_index_file(file)):
        found = watching(file, options.stall_timeout, lambda _: what_else(file))
        neither = "neither a folder nor a saved index"
        if found:
            cause = Message(f"{neither}, but {found.cause}", found.advice)
        else:
            cause = Message(neither, "give the folder that holds the files")
        raise NotADirectoryError(errno.ENOTDIR, cause, storage.root)
    index = load(file, None, options.storage_options, options.stall_timeout)
    if options.selection.hidden and index.stats.hidden:
        warn(
            Message(
                f"{storage.root!r} was saved without its {index.stats.hidden:,} hidden name(s),"
                " so -H cannot list them",
                "give the folder, or build the index with -H",
            )
        )
    return _filtered(index, options.selection)


def _filtered(index: IndexView, selection: Selection) -> IndexView:
    # An index has hidden names only if they were asked for, so keep them.
    filters = Filters(selection._replace(hidden=True, archives=False))
    if not (filters.prunes or selection.extensions):
        return index
    kept = array("q")
    for directory, names, start in directory_runs(index):
        if not directory or filters.judge_directory(directory) == DIRECTORY:
            kinds = filters.screen(Entries(directory, pack(names), bytes([FILE]) * len(names)))
            wanted = kinds.translate(table_for(FILE))
            kept.extend(itertools.compress(itertools.count(start), wanted))
    left_out = index.left_out.plus(FilteredCounts(files=len(index) - len(kept)))
    return index.subset(kept).replace(left_out=left_out)
