"""GET and HEAD over kept-alive connections to one origin, at a quarter of aiohttp's CPU time.

A small object costs little but the client's own work, so that work decides the speed of an epoch.
This client handles only the common case: a direct connection, and a reply that states its length.
For anything else it raises ``NeedsDriver``, and the cloud's own driver makes the request.
"""

import asyncio
import errno
import io
import ssl
from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Set, Tuple
from urllib.parse import urlsplit

from ...errors import Message
from ..reader import Progress

_CHECK = "check the endpoint and the network"
_LONGEST_HEAD = 1 << 16
_IDLE_SECONDS = 12.0  # S3 closes a connection that has been idle for about 20 s
# A request that is far slower to start than its neighbours is usually stuck, and a second attempt
# is answered at once. The wait doubles with each attempt, up to the driver's own timeout.
_STRAGGLER_SECONDS = 4.0
_STRAGGLER_FACTOR = 8


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # with names in lower case
    body: Optional[bytes]  # None if it was over the limit, and so was not read


class Timeouts(NamedTuple):
    connect: Optional[float]
    read: Optional[float]  # the longest gap between bytes


class NeedsDriver(Exception):
    """This client cannot talk to the server. The message says why."""


def cut_short() -> OSError:
    cause = "the connection closed before the whole reply had come"
    return OSError(errno.ECONNRESET, Message(cause, _CHECK))


def timed_out() -> OSError:
    return OSError(errno.ETIMEDOUT, Message("the server did not answer in time", _CHECK))


def unreachable(host: str, error: Exception) -> OSError:
    return OSError(errno.EHOSTUNREACH, Message(f"cannot reach {host} ({error})", _CHECK))


def _parse_head(head: bytes) -> Tuple[int, Dict[str, str], bool]:
    """Return the status, the headers, and whether the connection may be used again."""
    first, *lines = head.decode("latin-1").split("\r\n")
    if not (first.startswith("HTTP/1.") and first[9:12].isdecimal() and first[9] != "1"):
        raise NeedsDriver("the server's reply is not plain HTTP/1")
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    reusable = first[7] == "1" and headers.get("connection", "").lower() != "close"
    return int(first[9:12]), headers, reusable


class _Connection(asyncio.Protocol):
    """One request at a time."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._reply: Optional[asyncio.Future[Reply]] = None
        self.is_open = True
        self.last_active = self.first_byte_at = 0.0

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Optional[Exception]) -> None:
        self._fail(cut_short())

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.abort()

    async def exchange(
        self, request: bytes, progress: Progress, limit: float, waits: Tuple[float, float]
    ) -> Reply:
        """``waits`` are the seconds allowed before the first byte, and between later ones."""
        self._progress, self._limit, (self._wait, self._gap) = progress, limit, waits
        self._has_body = not request.startswith(b"HEAD")
        self._head, self._missing, self._body = b"", -1, io.BytesIO()
        self._reply = self._loop.create_future()
        self.last_active = self._loop.time()
        self._timer = self._loop.call_later(self._wait, self._check_timeout)
        self._transport.write(request)
        try:
            return await self._reply
        except BaseException:
            self.close()
            raise
        finally:
            self._timer.cancel()
            self._reply = None
            self._body.close()

    def _check_timeout(self) -> None:
        left = self.last_active + self._wait - self._loop.time()
        if left > 0:
            self._timer = self._loop.call_later(left, self._check_timeout)
        else:
            self._fail(timed_out())

    def _fail(self, error: Exception) -> None:
        self.close()
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error)

    def data_received(self, data: bytes) -> None:
        if self._reply is None or self._reply.done():
            return self.close()  # bytes that nothing asked for would be taken for the next reply
        self.last_active, self._wait = self._loop.time(), self._gap
        if self._missing < 0:
            head, ended, rest = (self._head + data).partition(b"\r\n\r\n")
            if not ended:
                self._head = head
                if len(head) > _LONGEST_HEAD:
                    self._fail(NeedsDriver("the server's reply has no end to its headers"))
                return None
            try:
                if not self._start_body(head):
                    self.close()
                    return self._reply.set_result(Reply(self._status, self._headers, None))
            except NeedsDriver as error:
                return self._fail(error)
            data = rest
        self._missing -= self._body.write(data)
        if self._missing < 0:
            return self._fail(NeedsDriver("the server sent more bytes than it announced"))
        if not self._missing:
            if not self._reusable:
                self.close()
            return self._reply.set_result(Reply(self._status, self._headers, self._body.getvalue()))
        return self._progress() if data and self._status < 300 else None

    def _start_body(self, head: bytes) -> bool:
        """Take in the headers, and say whether to read the body."""
        self.first_byte_at = self.last_active
        self._status, self._headers, self._reusable = _parse_head(head)
        length = self._headers.get("content-length", "")
        if not self._has_body:
            self._missing = 0
            return True
        if length.isdecimal() and "transfer-encoding" not in self._headers:
            self._missing = int(length)
            return self._missing <= self._limit
        if self._status < 300:
            raise NeedsDriver("the server does not state the length of its replies")
        return False


class HttpPool:
    """Use it on one event loop. It opens as many connections as there are requests in flight."""

    def __init__(self, url: str, timeouts: Timeouts, tls: Optional[ssl.SSLContext]) -> None:
        origin = urlsplit(url)
        default_port = 443 if tls else 80
        self._address = origin.hostname or "", origin.port or default_port
        self.host = (
            origin.netloc.rpartition(":")[0] if origin.port == default_port else origin.netloc
        )
        self._timeouts, self._tls = timeouts, tls
        self._loop = asyncio.get_event_loop()
        self._idle: List[_Connection] = []
        self._busy: Set[_Connection] = set()
        self._sweeper: Optional[asyncio.Handle] = None
        self._slowest = 0.0  # the longest recent wait for a first byte
        self._timed_out: Dict[str, int] = {}

    async def request(
        self, method: str, target: str, headers: Mapping[str, str], progress: Progress, limit: float
    ) -> Reply:
        """``target`` is the path and query, already quoted. It is sent exactly as it is."""
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if lines.count("\n") != len(headers):
            raise NeedsDriver("a header holds a line break")
        request = f"{method} {target} HTTP/1.1\r\nHost: {self.host}\r\n{lines}\r\n".encode()
        connection = self._take_idle() or await self._connect()
        gap, attempts = self._timeouts.read or 1e9, self._timed_out.pop(target, 0)
        straggling = max(_STRAGGLER_SECONDS, _STRAGGLER_FACTOR * self._slowest) * 2**attempts
        waits = min(gap, straggling) if self._slowest else gap, gap
        started = self._loop.time()
        self._busy.add(connection)
        try:
            reply = await connection.exchange(request, progress, limit, waits)
        except TimeoutError:
            self._timed_out[target] = min(attempts + 1, 16)
            raise
        finally:
            self._busy.discard(connection)
        self._slowest = max(0.99 * self._slowest, connection.first_byte_at - started)
        self._idle.append(connection)
        self._sweeper = self._sweeper or self._loop.call_later(_IDLE_SECONDS, self._sweep)
        return reply

    def _take_idle(self) -> Optional[_Connection]:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_open and self._loop.time() - connection.last_active < _IDLE_SECONDS:
                return connection
            connection.close()
        return None

    def _sweep(self) -> None:
        """Close the connections that have been idle for long, to give back their descriptors."""
        self._idle = list(iter(self._take_idle, None))[::-1]
        self._sweeper = self._loop.call_later(_IDLE_SECONDS, self._sweep) if self._idle else None

    async def _connect(self) -> _Connection:
        connecting = self._loop.create_connection(
            lambda: _Connection(self._loop), *self._address, ssl=self._tls
        )
        try:
            _, connection = await asyncio.wait_for(connecting, self._timeouts.connect)
        except asyncio.TimeoutError:
            raise timed_out() from None
        except (ssl.SSLEOFError, ConnectionResetError):
            raise cut_short() from None
        except (ssl.SSLError, ssl.CertificateError) as error:
            raise NeedsDriver(f"the TLS handshake failed ({error})") from None
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise
            raise unreachable(self.host, error) from None
        return connection

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        for connection in (*self._idle, *self._busy):
            connection.close()
