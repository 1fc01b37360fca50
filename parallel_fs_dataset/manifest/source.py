"""Fetch a manifest from a file, a pipe or a URL, and hand it out as pieces of text.

A first pass over the bytes checks the limits and finds where to cut, so that a file past a limit is
refused before any of it is parsed, and any piece can be read on its own for a sample.
"""

import codecs
import gzip
import io
import os
import re
import zlib
from typing import Any, BinaryIO, Iterator, List, Mapping, NamedTuple, Optional, Tuple

import charset_normalizer

from ..backends import Root, storage_for
from ..backends.remote_file import options_for
from ..index.from_paths import URL, cut_chain
from ..packed import encode_path
from ..system import kernel
from ..system.signatures import COMPRESSED, recognise
from .table import Manifest, spread

PIECE_BYTES = 1 << 18

_TOTAL_BYTES = 4 << 30
# Real lists shrink to a 10th or a 50th of their size; gzip's worst case is a 1000th.
_EXPANSION, _EXPANSION_ALWAYS_ALLOWED = 250, 16 << 20

_GZIP, _PARQUET = b"\x1f\x8b\x08", b"PAR1"
_NEEDS_NO_LINES = re.compile(rb"\x1f\x8b\x08|PAR1|[\s\0\xef\xbb\xbf\xfe\xff]*[\[{]")
_NOT_READ = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("a workbook or a zip archive", "save the list as CSV"),
    rb"\x89PFSIDX\n": ("a saved index", "open it with FileIndex.load"),
    rb"\s*<\?xml[ >]": ("XML", "save the list as CSV, or check whether its download failed"),
    _GZIP: ("compressed twice", "gunzip it"),
    COMPRESSED: ("compressed, but not with gzip", "unpack it"),
}
# Latin-1 takes any bytes and loses none, so a name that is not text can be encoded back.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]


class Piece(NamedTuple):
    text: str  # whole lines
    last: bool


def open_manifest(
    path: str, root: Optional[Root], options: Optional[Mapping[str, Any]]
) -> Tuple[str, BinaryIO, List[str]]:
    """Return the manifest's name without secrets, the file, and where its paths may start."""
    if not URL.match(encode_path(path)):
        local = os.fsdecode(encode_path(os.path.expanduser(path)))
        is_file = os.path.isfile(kernel.path(local))
        is_stream = not is_file or path.startswith(("/dev/std", "/dev/fd/"))
        folders = [os.curdir] if is_stream else [os.path.dirname(path) or os.curdir, os.curdir]
        return path, open(local, "rb", opener=kernel.opener), folders
    outermost, rest = cut_chain(encode_path(path))
    parent, slash, name = outermost.rpartition(b"/")
    folder = os.fsdecode(parent + slash + rest)
    storage = storage_for(folder, options_for(path, options, os.fsdecode(root or "")))
    return storage.path(name), storage.reader.open(name), [folder]


class Source:
    def __init__(self, manifest: Manifest, file: Any) -> None:
        self._manifest, self.file, self.most_unpacked = manifest, file, _TOTAL_BYTES
        # A pipe cannot be read twice, and a URL not cheaply.
        if not (isinstance(getattr(file, "name", 0), str) and os.path.isfile(file.name)):
            self.file = io.BytesIO()
            self.file.writelines(chunk for chunk, _ in self._chunks(file))
        size = self.file.seek(0, io.SEEK_END)
        self._check_size(size)
        self.most_unpacked = max(_EXPANSION_ALWAYS_ALLOWED, _EXPANSION * size)
        if self._read(0, 3) == _GZIP:
            self.file = gzip.GzipFile(fileobj=self.file, mode="rb")
            self.file.fileobj.seek(0)
        try:
            head = self._read(0, PIECE_BYTES)
            found = recognise(head, _NOT_READ) or recognise(head)
            if found:
                raise manifest.error("this is " + found.cause, found.advice)
            self.file.seek(0)
            ends = sorted({end for _, end in self._chunks(self.file) if end})
        except (OSError, EOFError, zlib.error) as error:
            if getattr(error, "errno", None):
                raise
            raise manifest.error(f"the gzip data is damaged ({error})", "copy it again") from None
        size = manifest.size = self.file.tell()
        self.is_parquet = head.startswith(_PARQUET) and (
            manifest.suffix == "parquet" or self._read(size - 4, size) == _PARQUET
        )
        # Where there are NULs, the byte of a line feed may be part of a wider character.
        cuts = [] if 0 in head else ends[:-1]
        self._spans = list(zip([0, *cuts], [*cuts, size]))
        # NULs separate the entries of some lists, but never stand around a line's end there.
        self._has_wide_lines = bool(re.search(rb"\0[\r\n]\0|^\0.*\0\n\Z", head[:4096]))
        self.head = "" if self.is_parquet else next(self.pieces()).text
        manifest.from_windows = 0 < self.head.count("\n") == self.head.count("\r\n")

    def _read(self, start: int, stop: int) -> Any:
        self.file.seek(start)
        return self.file.read(stop - start)

    def _chunks(self, file: BinaryIO) -> Iterator[Tuple[bytes, int]]:
        """Yield the bytes within the limits, each chunk with the end of the last line so far."""
        size, end, line, has_lines = 0, 0, 1, True
        for chunk in iter(lambda: file.read(PIECE_BYTES), b""):
            has_lines = has_lines if size else not _NEEDS_NO_LINES.match(chunk)
            if has_lines and chunk == bytes(PIECE_BYTES):
                raise self._manifest.error("it holds a long run of NULs", "is it damaged?")
            mark = next((mark for mark in b"\n\r\0" if mark in chunk), None)
            first_end = size + (len(chunk) if mark is None else chunk.find(mark))
            if has_lines and first_end - end > 1 << 20:
                raise self._manifest.error("longer than the limit of 1 MiB", "split it", line)
            if mark is not None:
                line, end = line + chunk.count(mark), size + chunk.rfind(mark) + 1
            size += len(chunk)
            self._check_size(size)
            yield chunk, end

    def _check_size(self, size: int) -> None:
        if size > _TOTAL_BYTES:
            raise self._manifest.error("larger than the limit of 4 GiB", "split it")
        if size > self.most_unpacked:
            cause = f"it unpacks to more than the limit of {_EXPANSION} times its size"
            raise self._manifest.error(cause, "if you trust it, gunzip it first")

    def pieces(self, most: Optional[int] = None) -> Iterator[Piece]:
        """Yield the text from start to end, or from ``most`` stretches of it."""
        manifest, stated = self._manifest, self._manifest.options.encoding
        usual, sampled = (_WIDE_ENCODINGS, 512) if self._has_wide_lines else (_ENCODINGS, 0)
        allowed = [codecs.lookup(stated).name.replace("-sig", "")] if stated else usual
        for span in spread(self._spans, most or len(self._spans)):
            # The library's statistics are for prose. They can tell byte orders apart, but misjudge
            # UTF-8 paths. With no bytes sampled it goes by the mark, and then by what decodes.
            match = charset_normalizer.from_bytes(
                self._read(*span), 1, sampled, 9, cp_isolation=allowed, preemptive_behaviour=False
            ).best()
            if match is None:
                cause = f"it cannot be read as {stated}" if stated else "not valid UTF-16 or UTF-32"
                raise manifest.error(cause, "check encoding=")
            manifest.encoding = "utf_8" if match.encoding.startswith("utf") else match.encoding
            manifest.is_not_unicode |= manifest.encoding != "utf_8"
            text, start, stop = str(match).lstrip("\ufeff"), 0, -1
            mark = next((mark for mark in "\0\n\r" if mark in text), "\n")
            while stop < len(text):  # This cuts what could not be cut as bytes.
                stop = text.find(mark, start + 2 * PIECE_BYTES) + 1 or len(text)
                yield Piece(text[start:stop], stop == len(text) and span == self._spans[-1])
                start = stop
