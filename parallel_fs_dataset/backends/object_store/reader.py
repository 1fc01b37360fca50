"""Read whole objects and byte ranges from any of the clouds, with one request each.

What comes back is whole or an error: a body is checked against the length that the server stated,
and a range against the version that the caller expects.
"""

from __future__ import generator_stop

import asyncio
import collections
import contextlib
import errno
import functools
import gzip
import io
import math
import zlib
from typing import (
    Any,
    BinaryIO,
    Callable,
    Deque,
    Dict,
    Iterator,
    Mapping,
    Optional,
    Tuple,
    cast,
)

from ...errors import Message
from ..reader import (
    AsyncReader,
    Progress,
    Range,
    Request,
    Version,
    file_changed,
    no_progress,
    path_of,
)
from ..remote.files import guarded_file
from ..remote.ranged_file import FIRST_BLOCK, RANGE_NOT_SATISFIABLE, ranged_file
from .client import CONNECTIONS, THROTTLED, Call, Client
from .connection import Connection
from .http_pool import Reply, cut_short

_DECODERS: Dict[str, Callable[[bytes], Any]] = {
    "gzip": lambda stored: gzip.GzipFile(fileobj=io.BytesIO(stored)),
    "deflate": lambda stored: io.BytesIO(zlib.decompress(stored)),
}


def _decoder(client: Client, headers: Mapping[str, str]) -> Optional[Callable[[bytes], Any]]:
    return _DECODERS.get(headers.get("content-encoding", "").lower()) if client.decodes else None


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = f"the contents do not match the object's Content-Encoding ({error})"
        raise OSError(errno.EBADMSG, Message(cause, "correct or remove that metadata")) from None


def _contents(client: Client, reply: Reply) -> bytes:
    decoder, stored = _decoder(client, reply.headers), reply.body or b""
    if decoder is None:
        return stored
    with _decoding():
        return bytes(decoder(stored).read())


def _stored_size(reply: Reply) -> Optional[int]:
    """Return the whole object's size, or None if a partial reply does not state it."""
    if reply.status != 206:
        return len(reply.body or b"")
    total = reply.headers.get("content-range", "").rpartition("/")[2]
    return int(total) if total.isdecimal() else None


class ObjectReader(AsyncReader):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # The latest objects that ``version`` found to have a Content-Encoding.
        self._encoded: Deque[bytes] = collections.deque(maxlen=CONNECTIONS)

    def event_loop(self) -> asyncio.AbstractEventLoop:
        return cast(asyncio.AbstractEventLoop, self._client().loop)

    def _client(self) -> Client:
        client = self._connection.client_if_connected()
        if client is None:
            with self._connection.guard(b""):
                client = self._connection.client()
        return client

    def is_transient(self, error: Exception) -> bool:
        return self._connection.is_transient(error)

    async def fetch(self, request: Request, progress: Progress, limit: float) -> Optional[bytes]:
        try:
            client = self._connection.client_if_connected()
            if client is None:  # it was closed after this read was queued
                client = await asyncio.get_event_loop().run_in_executor(None, self._client)
            call = client.call_for(path_of(request))
            if isinstance(request, Range):
                return await self._range(client, call, request, progress)
            reply = await self._get(client, call, progress, limit)
            return None if reply.body is None else _contents(client, reply)
        except asyncio.CancelledError:  # before Python 3.8 it is an Exception
            raise
        except Exception:
            with self._connection.guard(path_of(request)):
                raise

    async def _get(
        self, client: Client, call: Call, progress: Progress, limit: float = math.inf
    ) -> Reply:
        """Return a successful reply, or the refusal of a range that starts past the end."""
        ticket, status = await client.throttle.enter(progress), 0
        try:
            reply = await client.send(call, progress, limit)
            status = reply.status
        finally:
            client.throttle.leave(ticket, 0 < status < 300, status in THROTTLED)
        if call.byte_range and status == RANGE_NOT_SATISFIABLE:
            return reply
        if status not in (200, 206):
            raise client.error(reply)
        if reply.body is None:
            return reply
        if status == 206:
            start = call.byte_range[len("bytes=") :].partition("-")[0] or "0"
            end = int(start) + len(reply.body)
            asked = f"bytes {start}-{end - 1}/"
            is_asked = reply.headers.get("content-range", asked).startswith(asked)
            if not is_asked or not (call.byte_range or end == _stored_size(reply)):
                raise cut_short()
        elif "content-length" not in reply.headers and "transfer-encoding" not in reply.headers:
            # The body ended when the connection did, which may have been too soon.
            version, _ = await client.stat(call.key, call.version_id)
            if version.size != len(reply.body):
                raise cut_short()
        return reply

    async def _range(self, client: Client, call: Call, wanted: Range, progress: Progress) -> bytes:
        if not wanted.length:
            return b""
        end = wanted.offset + wanted.length
        ranged = call._replace(byte_range=f"bytes={wanted.offset}-{end - 1}")
        reply = await self._get(client, ranged, progress)
        headers = reply.headers
        if reply.status == RANGE_NOT_SATISFIABLE and client.decodes:
            _, headers = await client.stat(call.key, call.version_id)
        if reply.status != 200 and _decoder(client, headers):  # offsets count decoded bytes
            reply = await self._get(client, call, progress)
        data, sizes = b"", set()
        if reply.status == 206:
            data, sizes = reply.body or b"", {_stored_size(reply)}
        elif reply.status == 200:
            whole = _contents(client, reply)
            data, sizes = whole[wanted.offset : end], {_stored_size(reply), len(whole)}
        expected, etag = wanted.version, client.etag(reply)
        is_same = expected is None or (
            expected.etag == etag if expected.etag and etag else bool({expected.size, None} & sizes)
        )
        if len(data) != wanted.length or not is_same:
            raise file_changed(self._connection.url(wanted.path))
        return data

    def read(
        self, request: Request, progress: Progress = no_progress, limit: float = math.inf
    ) -> Optional[bytes]:
        return self._connection.run(
            path_of(request), lambda _: self.fetch(request, progress, limit)
        )

    def version(self, path: bytes) -> Version:
        async def stat(client: Client) -> Version:
            call = client.call_for(path)
            version, headers = await client.stat(call.key, call.version_id)
            if _decoder(client, headers):  # only its contents tell their size
                self._encoded.append(path)
                reply = await self._get(client, call, no_progress)
                return Version(len(_contents(client, reply)), version.mtime, client.etag(reply))
            return version

        return self._connection.run(path, stat)

    def serves_ranges(self, path: bytes) -> bool:
        return path not in self._encoded

    async def _first_block(self, client: Client, path: bytes) -> Tuple[Call, Reply]:
        call = client.call_for(path)
        ranged = call._replace(byte_range=f"bytes=0-{FIRST_BLOCK - 1}")
        reply = await self._get(client, ranged, no_progress)
        if reply.status == RANGE_NOT_SATISFIABLE or (  # the object is empty
            _decoder(client, reply.headers) and _stored_size(reply) != len(reply.body or b"")
        ):
            reply = await self._get(client, call, no_progress)
        if getattr(client.file_system, "version_aware", False):  # keep reading this version
            call = call._replace(version_id=reply.headers.get(client.version_header, ""))
        return call, reply

    def open(self, path: bytes) -> BinaryIO:
        connection, name = self._connection, self._connection.url(path)
        call, reply = connection.run(path, functools.partial(self._first_block, path=path))
        decoder, start = _decoder(connection.client(), reply.headers), reply.body or b""

        @contextlib.contextmanager
        def guard() -> Iterator[None]:
            with connection.guard(path), _decoding():
                yield

        if decoder:
            with guard():
                return guarded_file(decoder(start), name, guard)
        size = _stored_size(reply)
        if size is None:
            size = len(start) if len(start) < FIRST_BLOCK else self.version(path).size
        version = Version(size, 0, connection.client().etag(reply))

        def fetch(offset: int, length: int) -> bytes:
            wanted = Range(path, offset, length, version)
            return connection.run(
                path, lambda client: self._range(client, call, wanted, no_progress)
            )

        return ranged_file(name, size, fetch, start)
