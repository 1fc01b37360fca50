"""SFTP and FTP, where fsspec's ``ls`` alone would give a wrong list."""

import errno
import ftplib
import io
import stat
from typing import Any, BinaryIO, Hashable, Iterable, Optional, Set

from ...errors import Message, system_error
from ...packed import DIRECTORY, FILE, LINK, OTHER
from ..lister import DirectoryStatus, ScanRequest
from ..reader import Progress, no_progress, read_in_pieces
from ..remote.base import to_bytes
from ..remote.entries import Entry, nanoseconds
from ..remote.errors import Verdict, diagnose, one_line
from .generic import FsspecStorage

_KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: LINK}


def _entry(name: str, status: Any) -> Entry:
    kind = _KINDS.get(stat.S_IFMT(status.st_mode or stat.S_IFREG), OTHER)
    return Entry(to_bytes(name), kind, status.st_size, nanoseconds(status.st_mtime))


class SftpStorage(FsspecStorage):
    """Asks paramiko: fsspec takes a FIFO for a file, and cannot tell where a link leads."""

    @staticmethod
    def _disconnect(file_system: Any) -> None:
        file_system.client.close()

    def _name(self, path: bytes) -> str:
        name = super()._name(path)
        return name if name.startswith("/") else "/" + name

    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        with self._locked():
            # The protocol has no code for "not a directory".
            if not directory and self._describe(b"").kind != DIRECTORY:
                raise system_error(errno.ENOTDIR)
            statuses = self._fs.ftp.listdir_attr(self._name(directory))
        return [_entry(status.filename, status) for status in statuses]

    def _describe(self, path: bytes) -> Entry:
        with self._locked():
            return _entry("", self._fs.ftp.stat(self._name(path)))

    def probe(self, directory: bytes) -> DirectoryStatus:
        with self._call(directory):
            return DirectoryStatus(self._fs.ftp.normalize(self._name(directory)), None)

    def identities_above_root(self) -> Set[Hashable]:
        components = str(self.probe(b"").identity).split("/")
        return {"/".join(components[:depth]) or "/" for depth in range(1, len(components))}

    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        with self._fs.ftp.open(self._name(path), "rb") as file:
            file.prefetch()  # or else each 32 kB waits for a round trip
            return read_in_pieces(file.read, progress)


class FtpStorage(FsspecStorage):
    @staticmethod
    def _disconnect(file_system: Any) -> None:
        file_system.ftp.close()

    def _diagnose(self, error: BaseException) -> Optional[Verdict]:
        if isinstance(error, ftplib.Error) and str(error).startswith("550"):
            return errno.EACCES, Message(f"the server refused ({one_line(error)})")
        return diagnose(error)

    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        if not directory:  # LIST answers for a file as for a folder that holds it
            with self._locked():
                self._enter_root()
        entries = list(super()._entries(directory, request))
        if not entries:  # fsspec also gives an empty list when the server refuses
            with self._locked():
                self._fs.ftp.dir(self._name(directory), lambda line: None)
        return entries

    def _enter_root(self) -> None:
        try:
            self._fs.ftp.cwd(self._name(b""))
        except ftplib.error_perm:
            if self._fs.info(self._name(b""))["type"] == "file":
                raise system_error(errno.ENOTDIR) from None
            raise

    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        contents = io.BytesIO()

        def receive(piece: bytes) -> None:
            contents.write(piece)
            progress()

        try:
            self._fs.ftp.retrbinary(f"RETR {self._name(path)}", receive, self._fs.blocksize)
        except ftplib.error_perm:
            self._fs.info(self._name(path))  # 550 also stands for a missing file
            raise
        return contents.getvalue()

    def open(self, path: bytes) -> BinaryIO:
        # fsspec seeks by aborting a transfer, which many servers answer by hanging up.
        return io.BytesIO(self.read(path) or b"")
