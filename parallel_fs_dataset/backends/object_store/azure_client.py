"""Azure Blob Storage, with the credentials and the endpoint of the SDK's client that adlfs holds.

adlfs parses each path as a URL, which loses names, and the SDK spends longer on each blob of a page
than the network does. So the requests are built here, and the SDK signs them.
"""

import inspect
import math
import ssl
from email.utils import formatdate
from typing import Any, Dict, Mapping, Tuple
from urllib.parse import quote, unquote_to_bytes, urlencode, urlsplit
from xml.etree import ElementTree

from azure.core import exceptions
from azure.core.pipeline import PipelineContext, PipelineRequest
from azure.core.pipeline.transport import HttpRequest
from fsspec.asyn import sync

from ...packed import pack_numbers
from ..reader import Progress, no_progress
from ..remote.base import to_bytes
from .client import Call, Client, Signed, has_proxy, network_error, read_reply, refusal
from .http_pool import Reply, Timeouts
from .pages import Page, SeekRefused, bad_listing, pack_times

_FOLDER_FLAGS = ("hdi_isfolder", "is_directory")  # metadata that Hadoop and adlfs write
_ADVICE = {
    "BlobArchived": "rehydrate the blob first",
    "ContainerNotFound": "check the container's name, and the account",
    "AuthorizationPermissionMismatch": "the credentials need the role Storage Blob Data Reader",
}


def _name(element: Any) -> bytes:
    """A name that XML cannot hold comes percent-encoded."""
    name = element.find("Name")
    return unquote_to_bytes(name.text) if name.get("Encoded") == "true" else to_bytes(name.text)


def _is_folder(blob: Any, properties: Any) -> bool:
    metadata = blob.find("Metadata")
    return properties.findtext("ResourceType") == "directory" or (
        metadata is not None
        and any(item.tag.lower() in _FOLDER_FLAGS and item.text == "true" for item in metadata)
    )


def _parse_page(body: bytes) -> Page:
    listing = ElementTree.fromstring(body)
    if listing.tag != "EnumerationResults":
        raise ValueError(listing.tag)
    blobs = listing.findall("Blobs/Blob")
    keys = list(map(_name, blobs))
    properties: Any = [blob.find("Properties") for blob in blobs]
    return Page(
        keys,
        pack_numbers([int(item.findtext("Content-Length")) for item in properties]),
        pack_times([item.findtext("Last-Modified") for item in properties]),
        list(map(_name, listing.findall("Blobs/BlobPrefix"))),
        listing.findtext("NextMarker") or None,
        {key: key for key, *parts in zip(keys, blobs, properties) if _is_folder(*parts)},
        # Only an account with a hierarchical namespace gives the type.
        sorts_by_folder=listing.find("Blobs/*/Properties/ResourceType") is not None,
    )


class AzureClient(Client):
    seek_is_certain = False  # startFrom came with API version 2026-02-06
    version_header = "x-ms-version-id"

    def _split(self, place: str) -> Tuple[str, str]:
        """The account may stand as the host, with the container before it or after it."""
        host, rest = super()._split(place)
        container = self.file_system._strip_protocol(f"abfs://{host}")
        return (container, rest) if container else super()._split(rest)

    async def start(self) -> None:
        self._service = service = self.file_system.service_client
        endpoint = urlsplit(service.url)
        self._origin = f"{endpoint.scheme}://{endpoint.netloc}"
        self._path = f"{endpoint.path.rstrip('/')}/{quote(self.bucket, '')}"
        self._signature = endpoint.query  # a shared access signature, if there is one
        self._headers = {"x-ms-version": service.api_version, "Accept-Encoding": "identity"}
        self._timeouts: Dict[str, Any] = dict(getattr(self.file_system, "_timeout_kwargs", {}))
        self._server_timeout = self._timeouts.pop("timeout", "")
        if has_proxy(self._origin):
            self._use_driver("a proxy is set")
        elif not hasattr(service, "_credential_policy"):
            self._use_driver("the SDK signs in an unknown way")
        else:
            given = {"connection_timeout": 20, "read_timeout": 60, **self._timeouts}  # the SDK's
            timeouts = Timeouts(given["connection_timeout"], given["read_timeout"])
            self._open_pool(self._origin, timeouts, ssl.create_default_context)

    def _request(self, method: str, path: str, query: Mapping[str, str], span: str = "") -> Any:
        given = {name: v for name, v in {**query, "timeout": self._server_timeout}.items() if v}
        whole = "&".join(filter(None, [urlencode(given, quote_via=quote), self._signature]))
        url = f"{self._origin}{self._path}{path}{'?' * bool(whole)}{whole}"
        return HttpRequest(method, url, {**self._headers, **({"x-ms-range": span} if span else {})})

    def _blob_request(self, call: Call) -> Any:
        # An HTTP library would resolve "a/../b" to another blob, unless its slashes are quoted.
        has_dots = not {".", ".."}.isdisjoint(call.key.split("/"))
        path = "/" + quote(call.key, "~" if has_dots else "/~")
        return self._request(call.method, path, {"versionid": call.version_id}, call.byte_range)

    async def _sign(self, call: Call) -> Signed:
        request, policy = self._blob_request(call), self._service._credential_policy
        request.headers["x-ms-date"] = formatdate(usegmt=True)
        if policy is not None:
            signing = policy.on_request(PipelineRequest(request, PipelineContext(None)))
            if inspect.isawaitable(signing):
                await signing
        return request.url[len(self._origin) :], request.headers

    async def _send_by_driver(self, call: Call, progress: Progress, limit: float) -> Reply:
        return await self._run(self._blob_request(call), progress, limit)

    async def _run(
        self, request: Any, progress: Progress = no_progress, limit: float = math.inf
    ) -> Reply:
        try:
            # The SDK's own first retry comes after 15 s.
            result = await self._service._pipeline.run(
                request, stream=True, retry_total=0, **self._timeouts
            )
        except (exceptions.ServiceRequestError, exceptions.ServiceResponseError) as error:
            raise network_error(error.inner_exception) from error
        self.has_answered, reply = True, result.http_response.internal_response
        try:
            limit = math.inf if request.method == "HEAD" else limit
            return await read_reply(
                reply.status, reply.headers, reply.content.read, progress, limit
            )
        finally:
            reply.release()

    async def page(self, prefix: str, by_folder: bool, after: str, token: str) -> Page:
        query = {"restype": "container", "comp": "list", "include": "metadata", "prefix": prefix}
        query.update(delimiter="/" * by_folder, startFrom=after, marker=token)
        reply = await self._run(self._request("GET", "", query))
        if after and reply.status in (400, 501):
            raise SeekRefused
        if reply.status >= 300:
            raise self.error(reply)
        try:
            return _parse_page(reply.body or b"")
        except (ElementTree.ParseError, AttributeError, TypeError, ValueError):
            raise bad_listing("something other than a listing") from None

    def error(self, reply: Reply) -> OSError:
        code = reply.headers.get("x-ms-error-code", "")
        return refusal(reply.status, code, _ADVICE.get(code, ""))

    def marks_folder(self, headers: Mapping[str, str]) -> bool:
        return any(headers.get(f"x-ms-meta-{flag}") == "true" for flag in _FOLDER_FLAGS)

    def write(self, key: str, data: bytes) -> None:
        self._put(key, data)

    def upload(self, key: str, local_path: str, progress: Progress) -> None:
        with open(local_path, "rb") as file:
            self._put(key, file, raw_response_hook=lambda _: progress())

    def _put(self, key: str, data: Any, **options: Any) -> None:
        blob = self._service.get_blob_client(self.bucket, key)
        sync(self.loop, blob.upload_blob, data, overwrite=True, **self._timeouts, **options)
