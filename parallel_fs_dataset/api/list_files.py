"""``list_files``."""

from typing import TYPE_CHECKING

from ..backends import Root
from ..listing.options import parse_options
from ..listing.run import list_with
from .file_index import FileIndex, wrap

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ..listing.options import ListingOptions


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
        archives: list each tar and zip as a folder of that name. Default False.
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
        distributed: True, a process group, "mpi" or a communicator, whose ranks share the work.
        storage_options: passed to fsspec or DAOS.
        progress: False, True, or a function of the stats so far. Default: a bar after 1 s.
    """
    return wrap(list_with(root, parse_options(options)))
