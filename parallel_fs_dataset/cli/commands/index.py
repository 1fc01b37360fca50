"""``pfsd index``: a listing with ``cache=``, except that failing to keep it is an error."""

import argparse
import warnings

from ...listing.cache import CacheNotWrittenWarning
from ...listing.errors import nothing_found
from ...listing.run import list_with
from .. import exits, flags, ranks
from ..output import messages
from ..output.destination import check_destination
from ..output.reports import counted
from ..parser import file_name

HELP = """\
List ROOT into a saved index, which FileIndex.load and the other commands open
at once. Run it again with the same flags to refresh the file: where the storage
allows, only directories that have changed are read. Under mpiexec, srun or
torchrun the ranks share the work, and rank 0 writes.

examples:
  pfsd index /data/train -e jpg -o train.idx
  pfsd index /data/train --stat -o sized.idx          with sizes and mtimes
  pfsd index /data/train -o train.idx --refresh all   trust nothing in it
  mpiexec -n 4 pfsd index /data -o data.idx
  torchrun --nproc_per_node 4 -m parallel_fs_dataset index /data -o data.idx
"""

_NO_STREAM = "an index cannot be streamed; give -o a file, or use `pfsd list`"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pfsd index ROOT -o FILE [options]"
    parser.add_argument("root", metavar="ROOT", help="a folder, an fsspec URL or daos://...")
    parser.add_argument(
        "-o",
        "--output",
        type=file_name,
        required=True,
        metavar="FILE",
        help="the index's file or URL; a file that is not an index is never overwritten",
    )
    flags.add_selection_flags(parser)
    flags.add_walking_flags(parser, without=("cache",))


def run(arguments: argparse.Namespace) -> int:
    path = arguments.output
    if path == "-":
        raise exits.UsageError(_NO_STREAM)
    options = flags.options_from(arguments, cache=path, distributed=ranks.launchers_choice())
    storage = flags.storage_from(arguments.root, options)
    output = flags.output_from(path, storage, options)

    def check_output() -> None:
        if check_destination(output, options.stall_timeout):
            raise exits.UsageError(_NO_STREAM)

    with ranks.joined(options) as rank:
        rank.first_does(check_output)  # other nodes may lack its folder
        warnings.simplefilter("error", CacheNotWrittenWarning)
        index = list_with(storage, options._replace(cache_noun="the index"))
    if rank.number:
        return exits.COMPLETE
    if not index:
        messages.say(messages.describe(nothing_found(index)))
    stats = index.stats
    together = f" by {rank.of:,} ranks" if rank.of > 1 else ""
    spared = stats.directories - stats.directories_read
    reused = f", {spared:,} reused" if spared > 0 else ""
    messages.say(
        f"{output}: {counted(len(index), 'file')} in"
        f" {counted(stats.directories, 'directory', 'directories')}"
        f" ({stats.directories_read:,} read{together}{reused}), {stats.seconds:.1f} s"
    )
    return messages.report_skips(index.errors, arguments.verbose)
