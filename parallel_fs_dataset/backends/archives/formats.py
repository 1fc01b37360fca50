"""The members of a zip or a tar, under the names that unpacking would give them."""

from __future__ import generator_stop

import functools
import io
import stat
import tarfile
import time
import zipfile
from typing import Any, BinaryIO, Iterator, NamedTuple, Optional, Tuple, cast

from fsspec.compression import compr
from fsspec.utils import infer_compression

from ...packed import DIRECTORY, FILE, LINK, OTHER
from ...system.clock import SECOND
from ..remote.base import to_bytes

_NAME_IS_UTF8 = 0x800
_MADE_ON_DOS, _MADE_ON_UNIX = 0, 3
_KNOWN_BY_CONTENT = (None, "gzip", "bz2", "xz", "lzma")  # to tarfile


class Member(NamedTuple):
    kind: int
    size: int
    mtime: int
    handle: Any
    same_as: Optional[bytes] = None  # the path that a hard link repeats


@functools.lru_cache(maxsize=1024)
def _local_time(clock: Tuple[int, ...]) -> int:
    return int(time.mktime(cast(Any, (*clock, 0, 0, -1)))) * SECOND


def _zip_name(info: zipfile.ZipInfo) -> bytes:
    name = info.filename
    if info.create_system == _MADE_ON_DOS:
        name = name.replace("\\", "/")
    if not info.flag_bits & _NAME_IS_UTF8:
        # macOS and Info-ZIP write UTF-8 without saying so.
        try:
            name = name.encode("cp437").decode("utf-8")
        except UnicodeError:
            return to_bytes(name)
    return to_bytes(name)


class ZipReader:
    block_size = 1 << 17  # members are read at random: fetch little beyond each

    def __init__(self, file: BinaryIO, name: str, compression: Any) -> None:
        self._zip = zipfile.ZipFile(file)

    def members(self) -> Iterator[Tuple[bytes, Member]]:
        for info in self._zip.infolist():
            name = _zip_name(info)
            kind = DIRECTORY if name.endswith(b"/") else FILE
            if info.create_system == _MADE_ON_UNIX and stat.S_ISLNK(info.external_attr >> 16):
                kind = LINK
            yield name, Member(kind, info.file_size, _local_time(info.date_time), info)

    def link_target(self, member: Member) -> bytes:
        return self.read(member)

    def read(self, member: Member) -> bytes:
        return self._zip.read(member.handle)

    def open(self, member: Member) -> Any:
        file = self._zip.open(member.handle)
        if file.seekable():  # from Python 3.7
            return file
        with file:
            return io.BytesIO(file.read())


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a cut or damaged header, after the first, for the end of the archive."""

    __slots__ = ()

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"{error} at byte {archive.offset:,}") from None


class TarReader:
    block_size = 1 << 20

    def __init__(self, file: BinaryIO, name: str, compression: Any) -> None:
        compression = compression or infer_compression(name)
        if compression not in _KNOWN_BY_CONTENT:
            file = compr[compression](file, mode="rb")
        self._tar = tarfile.open(fileobj=file, encoding="utf-8", tarinfo=_WholeHeader)  # noqa: SIM115

    def members(self) -> Iterator[Tuple[bytes, Member]]:
        for info in self._tar:
            if info.isreg() or info.islnk():
                kind = FILE
            else:
                kind = DIRECTORY if info.isdir() else LINK if info.issym() else OTHER
            same_as = to_bytes(info.linkname) if info.islnk() else None
            mtime = round(info.mtime * 10**6) * 1000
            yield to_bytes(info.name), Member(kind, info.size, mtime, info, same_as)

    def link_target(self, member: Member) -> bytes:
        return to_bytes(member.handle.linkname)

    def read(self, member: Member) -> bytes:
        return bytes(self.open(member).read())

    def open(self, member: Member) -> Any:
        return self._tar.extractfile(member.handle)
