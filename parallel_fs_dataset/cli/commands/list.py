"""``pfsd list``."""

import argparse
import contextlib
import errno
import os

from ...backends import is_url
from ...backends.base import Storage
from ...errors import Message
from ...index import IndexView
from ...index.build.block import Block
from ...listing.errors import nothing_found
from ...listing.options import Options
from ...listing.run import list_with
from ...packed import Files
from .. import exits, flags, ranks
from ..output import destination, formats, messages
from ..output.rows import PathAffixes, rows_of_block, rows_of_index, stream
from ..parser import file_name
from ..sources import read_source

HELP = """\
Print every file of a SOURCE, sorted: a folder, an fsspec URL,
daos://POOL/CONT/PATH, or an index that `pfsd index` saved.

examples:
  pfsd list /data/train -e jpg,png             every image
  pfsd list /data -g 'train/**' -E '*_mask.*'  by glob; quote each one
  pfsd list /data -0 | xargs -0 md5sum         safe for any name
  pfsd list /data -l --relative -o files.csv   a manifest, with sizes
  pfsd list s3://bucket/train --count          how many, in constant memory
"""

_FORMATS = ("lines", "csv", "jsonl", "parquet")
# With these extensions, -o would write a file that is not what its name says.
_COMPRESSED = ("gz", "bz2", "xz", "zst", "zip")
_OTHER_FORMATS = {
    "idx": "use `pfsd index`, or add --format lines",
    "json": "add --format jsonl",
    "ndjson": "add --format jsonl",
    "xlsx": "name it .csv",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "pfsd list SOURCE [options]"
    parser.add_argument("source", metavar="SOURCE", help="a root, or a saved index")
    flags.add_selection_flags(parser)
    add = parser.add_argument_group("what to print").add_argument
    add("-0", "--null", action="store_true", help="end each path with a NUL, not a newline")
    add("-l", "--long", action="store_true", help="add each file's size and mtime")
    add("--relative", action="store_true", help="print paths relative to the root")
    add("--count", action="store_true", help="print only the number of files")
    add("--unsorted", action="store_true", help="print files as they are found")
    add(
        "--format",
        choices=_FORMATS,
        metavar="FORMAT",
        help="lines, csv, jsonl or parquet (default: by -o's extension, or lines)",
    )
    output = "write to a file or a URL, atomically and uncompressed"
    add("-o", "--output", type=file_name, metavar="FILE", help=output)
    flags.add_walking_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    options = flags.options_from(arguments, stat=arguments.long)
    if arguments.long and not options.selection.stat:
        raise exits.UsageError("-l prints what --no-stat leaves out; drop one of them")
    storage = flags.storage_from(arguments.source, options)
    format_name = _format_name(arguments)
    output = arguments.output and flags.output_from(arguments.output, storage, options)
    _protect_inputs(str(output or ""), storage, options)
    with ranks.joined(options) as rank, contextlib.ExitStack() as stack:
        if rank.number:
            read_source(storage, options)
            return exits.COMPLETE
        out = stack.enter_context(destination.opened(output, options.stall_timeout))
        writer = stack.enter_context(contextlib.closing(_writer(format_name, out, arguments)))
        if arguments.unsorted and out.is_terminal and not arguments.count:
            options = options._replace(progress=False)  # the paths show progress enough
        printer = _Printer(writer, arguments)
        streams = (arguments.count or arguments.unsorted) and not (options.cache or rank.of > 1)
        index = read_source(storage, options, printer.stream if streams else list_with)
        printer.print_index(index, storage.root)
        if arguments.count:
            out.write(b"%d\n" % printer.files)
        writer.finish()
    if not printer.files:
        messages.say(messages.describe(nothing_found(index)))
    return messages.report_skips(index.errors, arguments.verbose)


def _format_name(arguments: argparse.Namespace) -> str:
    name: str = arguments.format or "lines"
    if arguments.count and (name != "lines" or arguments.long):
        raise exits.UsageError("--count prints one number, so it takes neither -l nor --format")
    if arguments.null and name != "lines":
        raise exits.UsageError(f"-0 is for lines; {name} is safe for any name without it")
    extension = os.path.splitext(arguments.output or "")[1][1:].lower()
    if extension in _COMPRESSED:
        raise exits.UsageError("-o does not compress; leave it out, and pipe into a compressor")
    if arguments.format or arguments.null or arguments.count:
        return name
    if extension in _OTHER_FORMATS:
        step = _OTHER_FORMATS[extension]
        raise exits.UsageError(f"-o would write plain lines into a .{extension} file; {step}")
    return extension if extension in _FORMATS else name


def _protect_inputs(destination: str, storage: Storage, options: Options) -> None:
    def absolute(path: str) -> str:
        return path if is_url(path) else os.path.abspath(path)

    cache = isinstance(options.cache, str) and absolute(options.cache)
    if destination and absolute(destination) in (storage.root, cache):
        raise exits.UsageError(f"{destination}: -o would replace what is listed; name another file")


def _writer(name: str, out: destination.Output, arguments: argparse.Namespace) -> formats.Format:
    if name == "parquet":
        from ..output.parquet import Parquet

        return Parquet(out, arguments.long)
    if name == "lines":
        return formats.Lines(out, arguments.long, b"\0" if arguments.null else b"\n")
    return (formats.Csv if name == "csv" else formats.JsonLines)(out, arguments.long)


class _Printer:
    """Counts files and, without --count, prints them."""

    def __init__(self, writer: formats.Format, arguments: argparse.Namespace) -> None:
        self._writer = writer
        self._arguments = arguments
        self.files = 0

    def _affixes(self, storage: Storage) -> PathAffixes:
        if self._arguments.relative:
            return PathAffixes()
        return PathAffixes(os.fsencode(storage.prefix), os.fsencode(storage.suffix))

    def stream(self, storage: Storage, options: Options) -> IndexView:
        affixes = self._affixes(storage)

        def receive(block: Block) -> None:
            self.files += block.file_count
            if not self._arguments.count:
                self._writer.write(rows_of_block(block, affixes, self._arguments.long))

        def reduce(block: Block) -> Block:
            return block._replace(files=Files(b"")) if self._arguments.count else block

        return stream(storage, options, receive, reduce)

    def print_index(self, index: IndexView, source: str) -> None:
        self.files += len(index)
        if self._arguments.count:
            return
        long = self._arguments.long
        if long and index and index.table.column("sizes") is None:
            cause = Message("this index has no sizes for -l", "build it with `pfsd index --stat`")
            raise OSError(errno.ENODATA, cause, source)
        for rows in rows_of_index(index, self._affixes(index.storage), long):
            self._writer.write(rows)
