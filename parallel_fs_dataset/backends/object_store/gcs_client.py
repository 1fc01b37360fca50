"""Google Cloud Storage's JSON API, with gcsfs's credentials, endpoint and session.

gcsfs's own ``ls`` stops at ten million entries in silence, and its reads take a ``#`` or a ``?`` in
a name for a version, so the requests are built here.
"""

import asyncio
import gzip
import json
import math
import ssl
from typing import Any, Dict, Mapping, Optional, Tuple
from urllib.parse import quote, urlencode, urlsplit

import aiohttp
from yarl import URL

from ...packed import pack_numbers
from ..reader import Progress, Version, no_progress
from ..remote.base import to_bytes
from ..remote.entries import nanoseconds
from .client import Call, Client, Signed, has_proxy, network_error, read_reply, refusal
from .http_pool import Reply, Timeouts
from .pages import Page, bad_listing, pack_times

_FIELDS = "kind,items(name,size,updated),prefixes,nextPageToken"
_TIMEOUTS = Timeouts(30, 60)  # gcsfs's own, in the versions that have any


def _json(reply: Reply) -> Dict[str, Any]:
    body = reply.body or b""
    try:
        is_zipped = reply.headers.get("content-encoding") == "gzip"
        document = json.loads(gzip.decompress(body) if is_zipped else body)
    except (ValueError, EOFError, OSError):
        return {}
    return document if isinstance(document, dict) else {}


class GcsClient(Client):
    version_header = etag_header = "x-goog-generation"

    async def start(self) -> None:
        file_system = self.file_system
        settings = dict(getattr(file_system, "session_kwargs", {}))
        # aiohttp would try to decompress a range of a gzipped object.
        headers = {"Accept-Encoding": "identity", **settings.get("headers", {})}
        file_system.session_kwargs = {**settings, "auto_decompress": False, "headers": headers}
        self._session = await file_system._set_session()
        endpoint = urlsplit(file_system.base.rpartition("/storage/v1")[0])
        self._origin, self._path = f"{endpoint.scheme}://{endpoint.netloc}", endpoint.path
        timeout = file_system.requests_timeout
        if not isinstance(timeout, aiohttp.ClientTimeout):
            default = aiohttp.ClientTimeout(
                sock_connect=_TIMEOUTS.connect, sock_read=_TIMEOUTS.read
            )
            timeout = default if timeout is None else aiohttp.ClientTimeout(total=timeout)
        self._timeout = timeout
        if set(settings) - {"timeout", "trust_env"}:
            self._use_driver("session_kwargs are set")
        elif settings.get("trust_env") and has_proxy(self._origin):
            self._use_driver("a proxy is set")
        elif getattr(file_system, "_use_client_cert", False):
            self._use_driver("a client certificate is set")
        else:
            gaps = (gap or timeout.total for gap in (timeout.sock_connect, timeout.sock_read))
            self._open_pool(self._origin, Timeouts(*gaps), ssl.create_default_context)

    async def _stop(self) -> None:
        await super()._stop()
        await self._session.close()  # gcsfs only schedules this, and the process may end first

    def _signed(self, path: str, query: Mapping[str, str], byte_range: str = "") -> Signed:
        query = self.file_system._get_params({name: v for name, v in query.items() if v})
        # Unless we accept gzip, the service decompresses an object and ignores the range.
        headers = {"Accept-Encoding": "gzip", **({"Range": byte_range} if byte_range else {})}
        target = f"{self._path.rstrip('/')}{path}?{urlencode(query, quote_via=quote)}"
        return target, self.file_system._get_headers(headers)

    def _objects(self, key: str = "") -> str:
        return f"/storage/v1/b/{quote(self.bucket, '')}/o{'/' * bool(key)}{quote(key, '')}"

    async def _sign(self, call: Call) -> Signed:
        query = {"alt": "media", "generation": call.version_id}
        return self._signed("/download" + self._objects(call.key), query, call.byte_range)

    async def _send_by_driver(self, call: Call, progress: Progress, limit: float) -> Reply:
        return await self._get(await self._sign(call), progress, limit)

    async def _get(
        self, signed: Signed, progress: Progress = no_progress, limit: float = math.inf
    ) -> Reply:
        url = URL(self._origin + signed[0], encoded=True)
        try:
            async with self._session.get(url, headers=signed[1], timeout=self._timeout) as reply:
                self.has_answered = True
                read = reply.content.read
                return await read_reply(reply.status, reply.headers, read, progress, limit)
        except (asyncio.TimeoutError, aiohttp.ClientConnectionError) as error:
            raise network_error(error) from error

    async def _metadata(self, key: str, query: Mapping[str, str]) -> Dict[str, Any]:
        reply = await self._get(self._signed(self._objects(key), query))
        if reply.status >= 300:
            raise self.error(reply)
        return _json(reply)

    async def page(self, prefix: str, by_folder: bool, after: str, token: str) -> Page:
        query = {"prefix": prefix, "delimiter": "/" * by_folder, "startOffset": after}
        listing = await self._metadata("", {**query, "pageToken": token, "fields": _FIELDS})
        if listing.get("kind") != "storage#objects":
            raise bad_listing("something other than a listing")
        items = listing.get("items", [])
        try:
            keys = [to_bytes(item["name"]) for item in items]
            sizes = pack_numbers([int(item["size"]) for item in items])
        except (KeyError, TypeError, ValueError):
            raise bad_listing("an object with no name or no size") from None
        mtimes = pack_times([item.get("updated") for item in items])
        folders = list(map(to_bytes, listing.get("prefixes", [])))
        return Page(keys, sizes, mtimes, folders, listing.get("nextPageToken") or None)

    async def stat(self, key: str, version_id: str) -> Tuple[Version, Mapping[str, str]]:
        item = await self._metadata(key, {"generation": version_id})
        if "size" not in item:
            raise bad_listing("an object with no size")
        mtime, generation = nanoseconds(item.get("updated")) or 0, item.get("generation", "")
        headers = {"content-encoding": item.get("contentEncoding", "")}
        return Version(int(item["size"]), mtime, str(generation)), headers

    def error(self, reply: Reply) -> OSError:
        details: Optional[Any] = _json(reply).get("error")
        said = str(details.get("message", "") if isinstance(details, dict) else details or "")
        must_pay = reply.status == 400 and not self.file_system.requester_pays
        advice = "if the requester pays, set requester_pays in storage_options" * must_pay
        return refusal(reply.status, said, advice)
