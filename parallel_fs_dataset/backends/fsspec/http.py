"""Folders on a web server, from its index pages.

fsspec's own ``ls`` leaves names quoted, takes links that sort the page for files, and loses any
name that starts with "http". So the pages are read here, over fsspec's session.
"""

import base64
import errno
import io
import re
from html.parser import HTMLParser
from typing import Any, BinaryIO, Iterable, List, Optional, Tuple
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urljoin, urlsplit

import aiohttp
from fsspec.asyn import sync

from ...errors import Message, system_error
from ...packed import DIRECTORY, FILE
from ..base import Storage
from ..lister import ScanRequest
from ..reader import Progress, Range, Request, file_changed, path_of
from ..remote.base import to_bytes, to_text
from ..remote.connection import detach_from_parent
from ..remote.entries import Entry
from ..remote.errors import Diagnosis, diagnose
from ..remote.ranged_file import RANGE_NOT_SATISFIABLE
from .generic import FsspecStorage

_CONNECT_SECONDS = 30


class _Links(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.is_html = False
        self.targets: List[str] = []
        self.feed(page)
        self.close()

    def handle_starttag(self, tag: str, attrs: List[Tuple[str, Optional[str]]]) -> None:
        self.is_html = True
        if tag == "a":
            self.targets += [value for name, value in attrs if name == "href" and value]


class HttpStorage(FsspecStorage):
    writer = Storage.writer  # a web server is only read

    def _connect(self) -> Any:
        # Secrets go beside the URL, which fsspec logs.
        segment = self._address.target
        options = {**segment.options, "skip_instance_cache": True}
        if segment.parts.user or segment.parts.password:
            login = unquote_to_bytes(f"{segment.parts.user}:{segment.parts.password}")
            basic = "Basic " + base64.b64encode(login).decode()
            options["headers"] = {"Authorization": basic, **options.get("headers", {})}
        if segment.parts.query:
            options.setdefault("params", parse_qsl(segment.parts.query, keep_blank_values=True))
        detach_from_parent()
        return segment.driver(**options)

    def _name(self, path: bytes) -> str:
        return f"{self._base.rstrip('/')}/{quote(path)}" if path else self._base

    def _diagnose(self, error: BaseException) -> Optional[Diagnosis]:
        # ``info`` reports every failure as a missing file.
        hidden = error.__cause__ if isinstance(error, FileNotFoundError) else None
        return diagnose(hidden or error)

    def _entries(self, directory: bytes, request: ScanRequest) -> Iterable[Entry]:
        url = self._name(directory).rstrip("/") + "/"
        try:
            page = _Links(to_text(self._fs.cat_file(url)))
        except FileNotFoundError:  # a server also says so of a file that is asked for as a folder
            if not directory and self._fs.exists(self._base):
                raise system_error(errno.ENOTDIR) from None
            raise
        if not page.is_html:
            advice = "have the server list its folders"
            raise OSError(errno.ENOTDIR, Message("not an index page", advice))
        here = urlsplit(url)
        folder = unquote_to_bytes(to_bytes(here.path))
        entries = set()
        for target in (urlsplit(urljoin(url, target)) for target in page.targets):
            path = unquote_to_bytes(to_bytes(target.path))
            if target.hostname == here.hostname and path.startswith(folder) and 0 not in path:
                name, slash, _ = path[len(folder) :].partition(b"/")
                if name not in (b"", b".", b".."):
                    entries.add(Entry(name, DIRECTORY if slash else FILE))
        return entries

    async def _get(self, file_system: Any, path: bytes, span: Optional[Range] = None) -> Any:
        """Return a reply that has no error. Use it in an ``async with`` block."""
        url, options = self._name(path), dict(file_system.kwargs)
        if span:
            options["headers"] = {
                **options.get("headers", {}),
                "Range": f"bytes={span.offset}-{span.offset + span.length - 1}",
                "Accept-Encoding": "identity",  # as fsspec asks for the size
            }
        if "timeout" not in file_system.client_kwargs:  # aiohttp would allow five minutes in all
            options.setdefault("timeout", aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS))
        session = await file_system.set_session()
        reply = await session.get(getattr(file_system, "encode_url", str)(url), **options)
        if reply.status >= 400 and reply.status != RANGE_NOT_SATISFIABLE:
            async with reply:
                file_system._raise_not_found_for_status(reply, url)
        return reply

    async def _fetch(self, file_system: Any, request: Request, progress: Progress) -> bytes:
        span, contents = None if isinstance(request, bytes) else request, io.BytesIO()
        try:
            async with await self._get(file_system, path_of(request), span) as reply:
                # Where the server has ignored the range, the bytes before it are passed over.
                unwanted = self._bytes_before(span, reply) if span else 0
                async for piece in reply.content.iter_any():
                    contents.write(piece[unwanted:])
                    unwanted = max(0, unwanted - len(piece))
                    progress()
                    if span and contents.tell() >= span.length:
                        contents.truncate(span.length)
                        break
        except (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError) as error:
            raise ConnectionResetError(errno.ECONNRESET, "the reply was cut short") from error
        return contents.getvalue()

    def _bytes_before(self, span: Range, reply: Any) -> int:
        """Check that a reply is of the file that was indexed, and find the range in it."""
        sent = re.match(r"bytes (\d+)-\d+/(\d+)?", reply.headers.get("Content-Range", ""))
        start, size = sent.groups() if sent else ("0", reply.headers.get("Content-Length"))
        is_other = span.version and size and int(size) != span.version.size
        if is_other or reply.status == RANGE_NOT_SATISFIABLE or int(start) > span.offset:
            raise file_changed(self.path(span.path))
        return span.offset - int(start)

    async def _serves_ranges(self, file_system: Any, path: bytes) -> bool:
        """Ranges of a file with a Content-Encoding would count, and give, its encoded bytes."""
        async with await self._get(file_system, path, Range(path, 0, 2)) as reply:
            return reply.status == 206 and "Content-Encoding" not in reply.headers

    def serves_ranges(self, path: bytes) -> bool:
        with self._call(path):
            return bool(sync(self._fs.loop, self._serves_ranges, self._fs, path))

    def open(self, path: bytes) -> BinaryIO:
        if self.serves_ranges(path):
            return super().open(path)
        return io.BytesIO(self.read(path) or b"")
