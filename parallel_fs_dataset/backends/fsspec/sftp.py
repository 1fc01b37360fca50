"""SFTP, through paramiko. fsspec takes a FIFO for a file, and cannot tell where a link leads."""

import errno
import io
import stat
from typing import Any, BinaryIO, Iterable

from ...errors import system_error
from ...packed import DIRECTORY, FILE, LINK, OTHER
from ..lister import ScanRequest
from ..reader import Progress, Range, file_changed, no_progress, read_in_pieces
from ..remote.base import to_bytes
from ..remote.entries import Entry, nanoseconds
from ..remote.ranged_file import ranged_file
from .reconnecting import ServerStorage, reconnecting

_KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: LINK}
_PIECE = 1 << 20  # of a large range, so that its read shows progress


def _entry(name: str, status: Any) -> Entry:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode or stat.S_IFREG), OTHER)
    return Entry(to_bytes(name), kind, status.st_size, nanoseconds(status.st_mtime))


class SftpStorage(ServerStorage):
    @staticmethod
    def _disconnect(file_system: Any) -> None:
        file_system.client.close()

    def _is_disconnection(self, error: BaseException) -> bool:
        channel = self._fs.ftp.get_channel()
        is_closed = (
            channel.closed or channel.eof_received or not channel.get_transport().is_active()
        )
        return is_closed or super()._is_disconnection(error)

    def _name(self, path: bytes) -> str:
        name = super()._name(path)
        return name if name.startswith("/") else "/" + name

    @reconnecting
    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        # The protocol has no code for "not a directory".
        if not directory and self._describe(b"").kind != DIRECTORY:
            raise system_error(errno.ENOTDIR)
        statuses = self._fs.ftp.listdir_attr(self._name(directory))
        return [_entry(status.filename, status) for status in statuses]

    @reconnecting
    def _describe(self, path: bytes) -> Entry:
        return _entry("", self._fs.ftp.stat(self._name(path)))

    @reconnecting
    def _real_path(self, name: str) -> str:
        return str(self._fs.ftp.normalize(name))

    @reconnecting
    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        with self._fs.ftp.open(self._name(path), "rb") as file:
            size = file.stat().st_size
            file.prefetch(size)  # or else each 32 kB waits for a round trip
            contents = read_in_pieces(file.read, progress)
        if len(contents) < (size or 0):  # paramiko takes a lost connection for the file's end
            raise EOFError("the file was cut short")
        return contents

    @reconnecting
    def _read_range(self, wanted: Range, progress: Progress) -> bytes:
        contents, end = io.BytesIO(), wanted.offset + wanted.length
        spans = [(at, min(_PIECE, end - at)) for at in range(wanted.offset, end, _PIECE)]
        with self._fs.ftp.open(self._name(wanted.path), "rb") as file:
            version = _entry("", file.stat()).version
            if end > version.size or wanted.version not in (None, version):
                raise file_changed(self.path(wanted.path))
            for piece in file.readv(spans):
                contents.write(piece)
                progress()
        if contents.tell() < wanted.length:
            raise EOFError("the file was cut short")
        return contents.getvalue()

    def open(self, path: bytes) -> BinaryIO:
        """The file holds no handle on the server, so it outlives the connection."""
        size = self._stat(path).size
        if size is None:
            return io.BytesIO(self.read(path) or b"")
        return ranged_file(self.path(path), size, lambda *span: self.read(Range(path, *span)))
