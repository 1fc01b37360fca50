"""FTP, through ftplib. fsspec's ``ls`` takes a refusal for an empty folder, and skips odd lines."""

import contextlib
import errno
import ftplib
import io
import re
from typing import Any, BinaryIO, Iterable, List, Optional

from ...errors import Message, system_error
from ...packed import DIRECTORY, FILE
from ..lister import ScanRequest
from ..reader import Progress, no_progress
from ..remote.entries import Entry, nanoseconds
from ..remote.errors import Diagnosis, one_line
from .ftp_listings import parse_list, parse_mlsd
from .reconnecting import ServerStorage, reconnecting

_CLOSING = "421"
_UNKNOWN_COMMAND = ("500", "502", "504")
# vsftpd ends the listing of a folder that it cannot read with "226 Transfer done (but failed to
# open directory)."
_FAILED = re.compile(r"\b(fail(ed)?|denied|unable|could not|cannot)\b", re.I)
_MISSING = re.compile(r"no such|not found|not exist|cannot find", re.I)


class FtpStorage(ServerStorage):
    _has_mlsd = True

    @staticmethod
    def _disconnect(file_system: Any) -> None:
        file_system.ftp.close()

    def _is_disconnection(self, error: BaseException) -> bool:
        is_out_of_step = isinstance(error, (ftplib.error_reply, ftplib.error_proto))
        is_closing = isinstance(error, ftplib.error_temp) and str(error).startswith(_CLOSING)
        return is_out_of_step or is_closing or super()._is_disconnection(error)

    def _diagnose(self, error: BaseException) -> Optional[Diagnosis]:
        refused = Message(f"the server refused ({one_line(error)})")
        if isinstance(error, ftplib.error_temp):
            return errno.EAGAIN, Message(refused.cause, "try again later")
        if isinstance(error, ftplib.error_perm) and str(error).startswith("550"):
            return errno.ENOENT if _MISSING.search(str(error)) else errno.EACCES, refused
        return super()._diagnose(error)

    def _lines(self, command: str) -> List[str]:
        ftp, received = self._fs.ftp, io.BytesIO()
        reply = ftp.retrbinary(command, received.write)
        if _FAILED.search(reply) and not received.tell():
            raise ftplib.error_perm(f"550 {reply[4:]}")
        try:
            return list(filter(None, re.split("\r?\n", received.getvalue().decode(ftp.encoding))))
        except UnicodeDecodeError:
            cause = f"a name in it is not in {ftp.encoding}"
            raise OSError(errno.EILSEQ, Message(cause, "set encoding in storage_options")) from None

    @reconnecting
    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        name = self._name(directory)
        if not directory and self._describe(b"").kind != DIRECTORY:
            raise system_error(errno.ENOTDIR)
        if self._has_mlsd:
            try:
                return list(filter(None, map(parse_mlsd, self._lines(f"MLSD {name}"))))
            except ftplib.error_perm as error:
                self._has_mlsd = not str(error).startswith(_UNKNOWN_COMMAND)
        # LIST would take the name for a glob, and answers for a missing folder as for an empty one.
        self._fs.ftp.cwd(name)
        lines: List[str] = []
        if request.rules.keep_hidden:  # a server that lacks the option takes it for a name
            with contextlib.suppress(ftplib.error_perm, ftplib.error_temp):
                lines = self._lines("LIST -a")
        return list(filter(None, map(parse_list, lines or self._lines("LIST"))))

    @reconnecting
    def _describe(self, path: bytes) -> Entry:
        ftp, name = self._fs.ftp, self._name(path)
        try:
            ftp.cwd(name)
        except ftplib.error_perm as refusal:
            ftp.voidcmd("TYPE I")  # or else SIZE counts line ends, or is refused
            try:
                size = ftp.size(name)
            except ftplib.error_perm:
                if "denied" in str(refusal).lower() or "privilege" in str(refusal):
                    raise refusal from None
                raise system_error(errno.ENOENT) from refusal
            with contextlib.suppress(ftplib.error_perm):
                return Entry(b"", FILE, size, nanoseconds(ftp.voidcmd(f"MDTM {name}")[4:].strip()))
            return Entry(b"", FILE, size)
        return Entry(b"", DIRECTORY)

    @reconnecting
    def _real_path(self, name: str) -> str:
        self._fs.ftp.cwd(name)
        return str(self._fs.ftp.pwd())

    @reconnecting
    def _identity(self, name: str) -> str:
        """Prefer RFC 3659's ``unique`` fact, since not every server's PWD resolves links."""
        unique = None
        with contextlib.suppress(ftplib.error_perm):
            unique = re.search(r"\bunique=([^;]+);", self._fs.ftp.sendcmd(f"MLST {name}"), re.I)
        return unique[1] if unique else self._real_path(name)

    @reconnecting
    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        contents = io.BytesIO()

        def receive(piece: bytes) -> None:
            contents.write(piece)
            progress()

        try:
            self._fs.ftp.retrbinary(f"RETR {self._name(path)}", receive, self._fs.blocksize)
        except ftplib.error_perm:
            self._describe(path)  # 550 also stands for a missing file
            raise
        return contents.getvalue()

    def serves_ranges(self, path: bytes) -> bool:
        return False

    def open(self, path: bytes) -> BinaryIO:
        # fsspec seeks by aborting a transfer, which many servers answer by hanging up.
        return io.BytesIO(self.read(path) or b"")
