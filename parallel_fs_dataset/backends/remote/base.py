"""What the back ends for URLs share: naming paths, guarding calls, asking about entries."""

from __future__ import generator_stop

import errno
from abc import abstractmethod
from typing import Any, Dict, Iterable, Iterator, Optional, Tuple, Union

from ...packed import BROKEN_LINK, DIRECTORY, FAILED, GONE, LINK, LINKED_DIRECTORY, unpack
from ..base import Storage
from ..lister import Entries, Lister, Part, ScanRequest
from ..reader import Reader, Version
from .address import Address
from .entries import Entry, pack_entries
from .errors import Guard, Verdict, diagnose


def to_text(path: bytes) -> str:
    """Remote names are UTF-8, whatever this process's locale is."""
    return path.decode("utf-8", "surrogateescape")


def to_bytes(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


class UrlStorage(Storage, Lister, Reader):
    """Listing and reading share one connection, so one object does both."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self.root = address.root
        self.suffix = address.suffix

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.root!r}>"

    @property
    def prefix(self) -> str:
        return self._address.prefix

    @property
    def location(self) -> str:
        return self._address.location()

    @property
    def lister(self) -> Lister:
        return self

    @property
    def reader(self) -> Reader:
        return self

    @abstractmethod
    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]: ...

    @abstractmethod
    def _describe(self, path: bytes) -> Entry:
        """Ask about one path, following links."""

    def version(self, path: bytes) -> Optional[Version]:
        with self._guard(path):
            entry = self._describe(path)
        return None if entry.size is None else Version(entry.size, entry.mtime or 0)

    def _diagnose(self, error: BaseException) -> Optional[Verdict]:
        return diagnose(error)

    def _guard(self, path: bytes) -> Guard:
        return Guard(self.path(path), self._address.secrets, self._diagnose)

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        with self._guard(directory):
            yield pack_entries(directory, self._entries(directory, request))

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        entries, errors = [], {}
        for at, (name, kind) in enumerate(zip(unpack(run.names), run.kinds)):
            try:
                with self._guard(run.directory + name):
                    entry = self._describe(run.directory + name)._replace(name=name)
                if kind == LINK and entry.kind == DIRECTORY:
                    entry = entry._replace(kind=LINKED_DIRECTORY)
            except OSError as error:
                if kind == LINK and error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    entry, errors[at] = Entry(name, BROKEN_LINK), error
                elif error.errno == errno.ENOENT:
                    entry = Entry(name, GONE)
                else:
                    entry, errors[at] = Entry(name, FAILED), error
            entries.append(entry)
            request.heartbeat.beat()
        return pack_entries(run.directory, entries), errors
