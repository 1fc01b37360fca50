"""A folder of a bucket, on any of the clouds."""

import errno
from typing import Any, Iterator, Type, Union

from ...errors import Message, system_error
from ..base import Writer
from ..lister import Entries, Part, ScanRequest
from ..reader import Progress
from ..remote.address import Address
from ..remote.base import UrlStorage, to_bytes, to_text
from .client import Client
from .connection import Connection
from .key_ranges import Scan
from .pages import Page, relative_to
from .reader import ObjectReader


class ObjectStorage(UrlStorage, Writer):
    def __init__(self, address: Address, cloud: Type[Client]) -> None:
        super().__init__(address)
        self._cloud = cloud
        self._connection = Connection(address, cloud)
        self._reader = ObjectReader(self._connection)

    @property
    def reader(self) -> ObjectReader:
        return self._reader

    def writer(self) -> Writer:
        return self

    def close(self) -> None:
        self._connection.close()

    def _page(self, directory: bytes, by_folder: bool, after: bytes, token: str) -> Page:
        async def ask(client: Client) -> Page:
            prefix = client.prefix + to_text(directory)
            start = prefix + to_text(after) if after else ""
            return relative_to(to_bytes(prefix), await client.page(prefix, by_folder, start, token))

        return self._connection.run(directory, ask, retry=not self._cloud.retries_pages)

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        with self._connection.guard(directory):
            scan = Scan(lambda *query: self._page(directory, *query), directory, request)
            if part is not None:
                return scan.resume(part)
            client = self._connection.client()
            found = scan.begin(client.is_sorted, client.seek_is_certain)
            if found is None and client.prefix and not directory:
                self._require_folder_marker(client)
            return found or iter(())

    def _require_folder_marker(self, client: Client) -> None:
        """Say what a root is that has no key below it, unless a marker shows an empty folder."""
        try:
            _, headers = self._connection.run(b"", lambda client: client.stat(client.key(b""), ""))
        except OSError:
            if set("*?[") & set(self.root):  # the walker explains that a root is no glob
                raise system_error(errno.ENOENT) from None
            cause = Message("no key starts with this folder", "check the URL")
            raise OSError(errno.ENOENT, cause) from None
        if not client.marks_folder(headers):
            raise system_error(errno.ENOTDIR)

    def is_empty(self) -> bool:
        try:
            page = self._page(b"", True, b"", "")
        except FileNotFoundError:
            return True
        return not (any(page.keys) or page.folders or page.token)

    def make_directory(self, relative: str) -> None:
        """Keys need no folders, and a missing bucket is not ours to make."""

    def write(self, relative: str, data: bytes) -> None:
        with self._connection.guard(to_bytes(relative)):
            client = self._connection.client()
            client.write(client.key(to_bytes(relative)), data)

    def replace_root(self, local_path: str, progress: Progress) -> None:
        with self._connection.guard(b""):
            client = self._connection.client()
            if not client.prefix:
                raise OSError(errno.EISDIR, Message("this is a bucket", "name a file in it"))
            client.upload(client.key(b""), local_path, progress)
