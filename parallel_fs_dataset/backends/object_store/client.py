"""One process's connection to a bucket. Each cloud supplies its pages, its signing and its errors.

A read is signed by the vendor's library and sent over ``HttpPool``. The cloud's fsspec driver makes
the request instead where a setting needs it, and repeats any request that is redirected or refused,
since it knows how to follow the redirect, renew the credentials, or say what is wrong.
"""

import abc
import asyncio
import concurrent.futures
import errno
import io
import logging
import math
import ssl
import urllib.request
from typing import Any, Awaitable, Callable, Mapping, NamedTuple, Optional, Tuple
from urllib.parse import urlsplit

import aiohttp
from fsspec.callbacks import Callback

from ...errors import Message, option, text
from ..reader import Progress, Version, no_progress
from ..remote.address import Address
from ..remote.base import to_text
from ..remote.connection import close_file_system, is_event_loop_thread
from ..remote.entries import nanoseconds
from ..remote.errors import SLOW_DOWN, diagnose
from ..remote.ranged_file import RANGE_NOT_SATISFIABLE
from .http_pool import HttpPool, NeedsDriver, Reply, Timeouts, cut_short, timed_out, unreachable
from .pages import Page, bad_listing
from .throttle import Throttle

logger = logging.getLogger("parallel_fs_dataset")

CONNECTIONS = 128
THROTTLED = (429, 503)
_CLOSE_SECONDS = 1.0
_CHUNK = 1 << 18


class Call(NamedTuple):
    """A request about one object."""

    method: str
    key: str
    version_id: str = ""
    byte_range: str = ""  # the value of a Range header


Signed = Tuple[str, Mapping[str, str]]  # a quoted path with its query, and the headers


def may_pass(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


def refusal(status: int, said: str = "", advice: str = "") -> OSError:
    """Turn an HTTP status, and what the server said with it, into an error."""
    if status == 404:
        code, usual = errno.ENOENT, "check the URL, or list again if the object has been deleted"
    elif status in (401, 403):
        code, usual = errno.EACCES, text("check the credentials in {}", option("storage_options"))
    elif may_pass(status):
        code, usual = errno.EBUSY, SLOW_DOWN if status in THROTTLED else "try again later"
    else:
        code, usual = errno.EIO, "check the URL and the endpoint"
    said = " ".join(said.split())[:300] or ("no such key" if status == 404 else "")
    cause = f"the server answered {status}: {said}" if said else f"the server answered {status}"
    return OSError(code, Message(cause, advice or usual))


def network_error(error: Optional[BaseException]) -> OSError:
    """Translate a failure of aiohttp, which all three drivers use."""
    if isinstance(error, asyncio.TimeoutError):
        return timed_out()
    if isinstance(error, aiohttp.ClientConnectorError):
        return unreachable(error.host, error)
    return cut_short()


def has_proxy(url: str) -> bool:
    """Tell whether the environment names a proxy for this URL."""
    parts = urlsplit(url)
    named = parts.scheme in urllib.request.getproxies()
    return named and not urllib.request.proxy_bypass(parts.hostname or "")


async def read_reply(
    status: int,
    headers: Mapping[str, str],
    read: Callable[[int], Awaitable[bytes]],
    progress: Progress,
    limit: float,
) -> Reply:
    """Read the body of a reply that a driver has received."""
    headers = {name.lower(): value for name, value in headers.items()}
    if status < 300 and int(headers.get("content-length", 0)) > limit:
        return Reply(status, headers, None)
    body = io.BytesIO()
    try:
        while body.write(await read(_CHUNK)):
            if status < 300:
                progress()
    except (asyncio.TimeoutError, aiohttp.ClientError) as error:
        raise network_error(error) from error
    return Reply(status, headers, body.getvalue())


class Client(abc.ABC):
    decodes = True  # whether an object's Content-Encoding is undone, as the cloud's driver does
    retries_pages = False  # whether ``page`` itself tries again after a transient error
    is_sorted = True  # whether the service promises keys in order
    seek_is_certain = True  # False where many servers ignore the request to start after a key
    version_header: str  # names the version of an object, in a bucket that keeps versions
    etag_header = "etag"

    diagnose = staticmethod(diagnose)

    def __init__(self, file_system: Any, address: Address) -> None:
        self.file_system = file_system
        # The prefix is taken from the URL as it stands, since the drivers would tidy it.
        self.bucket, self.prefix = self._split(address.prefix.partition("://")[2].lstrip("/"))
        self.loop = file_system.loop
        self.throttle = Throttle(CONNECTIONS)
        self.has_answered = False
        self._pool: Optional[HttpPool] = None
        self._driver_only = False
        self._wrongly_refused = 0

    @abc.abstractmethod
    async def start(self) -> None:
        """Get ready on the event loop. Call ``_open_pool`` or ``_use_driver``, here or later."""

    @abc.abstractmethod
    async def page(self, prefix: str, by_folder: bool, after: str, token: str) -> Page:
        """Ask for the page that follows a key or a token. It may include ``after`` itself."""

    @abc.abstractmethod
    async def _sign(self, call: Call) -> Optional[Signed]:
        """Return what to send over the pool, or None if the driver must make this request."""

    @abc.abstractmethod
    async def _send_by_driver(self, call: Call, progress: Progress, limit: float) -> Reply:
        """Make the request over the driver's own connection, leaving the body as it is stored."""

    @classmethod
    def names_a_bucket(cls, address: Address) -> bool:
        """Without one, the driver lists the account's buckets as folders."""
        return bool(address.target.path.strip("/"))

    def _split(self, place: str) -> Tuple[str, str]:
        """Return the bucket and the prefix, from what follows the URL's protocol."""
        bucket, _, prefix = place.partition("/")
        return bucket, prefix

    def key(self, path: bytes) -> str:
        """An empty path stands for the root itself, as a file."""
        return self.prefix + to_text(path) if path else self.prefix[:-1]

    def error(self, reply: Reply) -> OSError:
        return refusal(reply.status)

    def _is_intact(self, reply: Reply) -> bool:
        return True

    def _open_pool(self, url: str, timeouts: Timeouts, tls: Callable[[], ssl.SSLContext]) -> None:
        self._pool = HttpPool(url, timeouts, tls() if url.startswith("https:") else None)

    def _use_driver(self, reason: object) -> None:
        if not self._driver_only:
            self._driver_only = True
            driver = type(self.file_system).__module__.partition(".")[0]
            logger.info("reading %r through %s, which is slower: %s", self.bucket, driver, reason)

    async def send(
        self, call: Call, progress: Progress = no_progress, limit: float = math.inf
    ) -> Reply:
        signed = None if self._driver_only else await self._sign(call)
        refused = False
        if signed and self._pool:
            try:
                reply = await self._pool.request(call.method, *signed, progress, limit)
            except NeedsDriver as reason:
                self._use_driver(reason)
            else:
                self.has_answered, status = True, reply.status
                if status < 300 and self._is_intact(reply):
                    self._wrongly_refused = 0
                    return reply
                if status in (404, RANGE_NOT_SATISFIABLE) or may_pass(status):
                    return reply
                refused = True
        reply = await self._send_by_driver(call, progress, limit)
        self.has_answered = True
        self._wrongly_refused += refused and reply.status < 300
        # A change of region or of keys fails the requests in flight once, and no more than those.
        if self._wrongly_refused > 2 * CONNECTIONS:
            self._use_driver("the server accepts only the driver's requests")
        return reply

    def call_for(self, path: bytes) -> Call:
        """With ``version_aware``, a path may end in a version, as the driver writes it."""
        key = self.key(path)
        if getattr(self.file_system, "version_aware", False):
            _, bare, version_id = self.file_system.split_path(f"{self.bucket}/{key}")
            if version_id:
                return Call("GET", bare, version_id)
        return Call("GET", key)

    def etag(self, reply: Reply) -> str:
        return reply.headers.get(self.etag_header, "").strip('"')

    async def stat(self, key: str, version_id: str) -> Tuple[Version, Mapping[str, str]]:
        """Return the stored object's version, and its headers."""
        reply = await self.send(Call("HEAD", key, version_id))
        if reply.status >= 300:
            raise self.error(reply)
        if "content-length" not in reply.headers:
            raise bad_listing("an object with no size")
        mtime = nanoseconds(reply.headers.get("last-modified")) or 0
        return Version(int(reply.headers["content-length"]), mtime, self.etag(reply)), reply.headers

    def marks_folder(self, headers: Mapping[str, str]) -> bool:
        """Tell whether an object only stands for the folder of its name."""
        return False

    def write(self, key: str, data: bytes) -> None:
        self.file_system.pipe_file(f"{self.bucket}/{key}", data)

    def upload(self, key: str, local_path: str, progress: Progress) -> None:
        """Copy a file to the store, which shows the new object only once it is whole."""
        callback = Callback(hooks={"progress": lambda *_, **__: progress()})
        self.file_system.put_file(local_path, f"{self.bucket}/{key}", callback=callback)

    async def _stop(self) -> None:
        if self._pool:
            self._pool.close()

    def close(self) -> None:
        stopped = asyncio.run_coroutine_threadsafe(self._stop(), self.loop)
        if not is_event_loop_thread():
            concurrent.futures.wait([stopped], _CLOSE_SECONDS)
        close_file_system(self.file_system)
