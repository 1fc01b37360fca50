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
    """List every regular file below a folder or URL, in parallel, into a sorted ``FileIndex``.

    The listing is complete, or this raises the storage's own ``OSError``, ``WorkerDiedError`` or
    ``ListingStalledError``. A misspelt option or a bad value raises before any process starts.
    The arguments after ``root`` are the *listing options*, which every dataset takes too.

    Args:
        root: a path, an fsspec URL or ``daos://POOL/CONT/PATH``. It is never a glob.
        extensions: keep only files with these extensions, in any letter case and with or without
            the dot, such as ``"jpg"`` or ``["png", "tar.gz"]``.
        include: keep only what these gitignore-style patterns match. Give one or several.
        exclude: leave out what these patterns match. An excluded directory is not walked.
        hidden: also list names that start with a dot, and ``__MACOSX``. Default False.
        max_depth: how many levels to list. 1 lists only the files directly in the root.
        follow_symlinks: False leaves all symbolic links out. Default True.
        archives: list each tar and zip as a folder of that name. Default False.
        stat: also record sizes and mtimes, which can cost a request for each file. A storage
            that gives them free of charge always records them. Default False.
        trust_extensions: where the storage gives no entry types (DAOS, and some NFS and FUSE
            mounts), assume that a name that matches ``extensions`` is a file. A directory with
            such a name then fails when it is read. Default False.
        on_list_error: ``"raise"`` (the default), or ``"skip"`` to go on, warn once, and keep each
            error in ``index.errors``. A directory that fails halfway contributes nothing. An error
            on the root, a dead walker and a stall always raise.
        walkers: the number of processes that list. By default there is one for each usable CPU,
            up to 16, and the ranks of a node share that number. Some URLs have a default of their
            own. 0 lists on threads of this process, which a crash or a dead mount can take down.
        concurrency: the most storage requests that this rank has in flight. By default it starts
            at one for each walker, and grows to 64 for each, or 128 in all, if the storage proves
            slow or the disk cold. Lower it to spare a metadata server.
        stall_timeout: the seconds that one storage call may take. A listing that keeps advancing
            is never timed out. None waits for ever. Default 300.
        start_method: ``"fork"``, ``"spawn"`` or ``"forkserver"``. The last two need a
            ``__main__`` guard in your script. The default needs none. It forks, except that from
            Python 3.10 a caller of over 1.5 GiB lists a plain path with new interpreters.
        cache: a file or URL that keeps the index between runs, or True for a file in
            ``$XDG_CACHE_HOME/parallel_fs_dataset`` or ``~/.cache/parallel_fs_dataset``.
        refresh: what to read again if there is a cache. ``"changed"`` (the default) gives what a
            new listing would, and reads as little as is safe. ``"never"`` trusts the cache and
            does not touch the root. ``"all"`` lists anew.
        distributed: share the work between ranks, which all get the same index. Give True for a
            ``torch.distributed`` job, a process group, ``"mpi"`` for ``MPI.COMM_WORLD``, or an
            mpi4py communicator. Default False.
        storage_options: a dict for the fsspec file system, or for DAOS.
        progress: by default a progress line appears after 1 s, on a terminal or in a notebook.
            True shows it at once and anywhere, and False never. A function is called ten times a
            second, and at the end, with ``index.stats`` so far and its ``directories_pending``.
    """
    return wrap(list_with(root, parse_options(options)))
