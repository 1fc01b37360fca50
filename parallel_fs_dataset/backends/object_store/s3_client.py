"""S3, on s3fs's client, so that credentials, endpoints and retries are as the user set them.

Keys are sent as they are. s3fs's own methods would tidy some, and ask for a size before each read.

botocore spends over a millisecond on each request, nearly all of it on work that is the same for
every object of a bucket. So it makes only the first read. Later reads copy that request's URL and
headers, with their own key, and go through botocore's signer alone.
"""

import asyncio
import contextlib
import errno
import functools
import ssl
from typing import Any, Dict, List, NamedTuple, Optional, Tuple
from urllib.parse import quote, unquote, urlsplit

from botocore import UNSIGNED, exceptions, httpsession
from botocore.auth import S3SigV4Auth
from botocore.utils import get_environ_proxies

from ...errors import Message
from ..reader import Progress
from ..remote.address import Address
from ..remote.ranged_file import RANGE_NOT_SATISFIABLE
from .client import CONNECTIONS, Call, Client, Signed, may_pass, read_reply
from .http_pool import Reply, Timeouts, cut_short
from .pages import Page, SeekRefused
from .s3_errors import diagnose_s3, status_of
from .s3_pages import page_of, parse_early
from .throttle import Throttle

_DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")  # the second is an access point to one
_OPERATIONS = {"GET": "get_object", "HEAD": "head_object"}
_OF_ONE_REQUEST = ("range", "amz-sdk-invocation-id", "amz-sdk-request")  # headers not to copy
_UNSIGNED_HEADERS = ("user-agent", "x-amzn-trace-id", "accept-encoding")
_FIRST_REPLY_SECONDS = 1.0


class _Template(NamedTuple):
    """A request that botocore made, less its key."""

    origin: str
    path: str  # what stands before the key
    query: str
    signed_headers: Dict[str, str]
    other_headers: Dict[str, str]
    signer: Any  # botocore's RequestSigner, which renews the credentials; None if anonymous
    service: str
    region: str


class _Request:
    """What ``S3SigV4Auth`` reads of a request. ``AWSRequest`` would double the cost of signing."""

    params = body = None

    def __init__(self, method: str, url: str, headers: Dict[str, str]) -> None:
        self.method, self.url, self.headers = method, url, headers
        self.context: Dict[str, Any] = {}


class _Headers(Dict[str, str]):
    def get_all(self, name: str) -> List[str]:
        return [self[name]]


class _Auth(S3SigV4Auth):  # type: ignore[misc]
    host = ""

    def headers_to_sign(self, request: _Request) -> _Headers:
        """Return a dict, where botocore would build a slow ``email.message.Message``."""
        lowered = {name.lower(): value for name, value in request.headers.items()}
        return _Headers(lowered, host=self.host)


def _tls_context(verify: Any) -> ssl.SSLContext:
    """Trust what botocore does. ``verify`` is a flag, or the path of a CA bundle."""
    context: ssl.SSLContext = httpsession.create_urllib3_context()
    context.check_hostname = bool(verify)
    if verify:
        context.load_verify_locations(httpsession.get_cert_path(verify))
    else:
        context.verify_mode = ssl.CERT_NONE
    return context


class S3Client(Client):
    decodes = False
    retries_pages = True
    version_header = "x-amz-version-id"

    diagnose = staticmethod(diagnose_s3)

    def __init__(self, file_system: Any, address: Address) -> None:
        super().__init__(file_system, address)
        login = address.target.parts
        if login.password and not file_system.key:
            file_system.key, file_system.secret = unquote(login.user), unquote(login.password)
        self.is_sorted = not self.bucket.endswith(_DIRECTORY_BUCKETS)
        # botocore's 10 connections would be a queue.
        config = {"max_pool_connections": CONNECTIONS, **file_system.config_kwargs}
        file_system.config_kwargs, self.throttle = config, Throttle(config["max_pool_connections"])
        self._templates: Dict[str, _Template] = {}
        self._first_replies: Dict[str, asyncio.Event] = {}
        self._origin = ""
        if file_system.session is not None:
            self._use_driver("the session in storage_options may have handlers of its own")

    @classmethod
    def names_a_bucket(cls, address: Address) -> bool:
        if not super().names_a_bucket(address):
            raise ValueError(f"{address.root} names no bucket; write s3://BUCKET/FOLDER")
        return True

    def _split(self, place: str) -> Tuple[str, str]:
        bucket = self.file_system.split_path(place + "x")[0]  # an ARN has slashes in it
        return bucket, place[len(bucket) + 1 :]

    async def start(self) -> None:
        await self.file_system.set_session()

    async def page(self, prefix: str, by_folder: bool, after: str, token: str) -> Page:
        parse_early(await self.file_system.get_s3(self.bucket))
        optional = {"Delimiter": by_folder and "/", "StartAfter": after, "ContinuationToken": token}
        try:
            return page_of(await self._call("list_objects_v2", optional, Prefix=prefix))
        except OSError as error:
            if after and status_of(error) in (400, 501):
                raise SeekRefused from error
            raise

    async def _call(self, operation: str, optional: Dict[str, Any], **arguments: str) -> Any:
        arguments.update((name, value) for name, value in optional.items() if value)
        return await self.file_system._call_s3(
            operation, Bucket=self.bucket, **arguments, **self.file_system.req_kw
        )

    async def _sign(self, call: Call) -> Optional[Signed]:
        first_reply = self._first_replies.get(call.method)
        if first_reply is None:
            self._first_replies[call.method] = asyncio.Event()
            return None
        if not first_reply.is_set():  # it may redirect us to another region
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(first_reply.wait(), _FIRST_REPLY_SECONDS)
        template = self._templates.get(call.method)
        if template is None or template.origin != self._origin or self._driver_only:
            return None
        target = template.path + quote(call.key, "/~")
        query = [template.query, call.version_id and f"versionId={quote(call.version_id, '~')}"]
        if any(query):
            target += "?" + "&".join(filter(None, query))
        request = _Request(call.method, template.origin + target, dict(template.signed_headers))
        if call.byte_range:
            request.headers["Range"] = call.byte_range
        if template.signer and self._pool:
            scope, host = (template.service, template.region), self._pool.host
            current = await template.signer.get_auth_instance(*scope, "s3v4")
            auth = _Auth(current.credentials, *scope)
            auth.host = host
            auth.add_auth(request)
        return target, {**request.headers, **template.other_headers}

    async def _send_by_driver(self, call: Call, progress: Progress, limit: float) -> Reply:
        try:
            client = await self.file_system.get_s3(self.bucket)
            if not self._driver_only:
                self._watch(client)
            optional = {"Range": call.byte_range, "VersionId": call.version_id}
            result = await self._call(_OPERATIONS[call.method], optional, Key=call.key)
        except OSError as error:
            status = status_of(error)
            if status == RANGE_NOT_SATISFIABLE or may_pass(status):
                return Reply(status, {}, b"")
            raise
        finally:
            if call.method in self._first_replies:
                self._first_replies[call.method].set()
        status, headers = (result["ResponseMetadata"][n] for n in ("HTTPStatusCode", "HTTPHeaders"))
        if "Body" not in result:
            return Reply(status, headers, b"")
        try:
            return await read_reply(status, headers, result["Body"].read, progress, limit)
        except exceptions.BotoCoreError as error:
            if type(error).__name__ != "FlexibleChecksumError":  # old versions lack the class
                raise cut_short() from error
            cause = "the contents do not match the object's checksum"
            raise OSError(errno.EBADMSG, Message(cause, "upload it again")) from error
        finally:
            result["Body"].close()

    def _watch(self, client: Any) -> None:
        """Have botocore show us each read that it is about to sign."""

        def note_key(params: Dict[str, Any], context: Dict[str, Any], **_: Any) -> None:
            context["parallel_fs_dataset"] = params

        for operation in ("GetObject", "HeadObject"):
            for event, handler in [
                (f"before-parameter-build.s3.{operation}", note_key),
                (f"before-sign.s3.{operation}", functools.partial(self._copy_request, client)),
            ]:
                client.meta.events.register_last(event, handler, unique_id=__name__ + event)

    def _copy_request(self, client: Any, request: Any, **event: Any) -> None:
        params = request.context["parallel_fs_dataset"]
        url, key = urlsplit(request.url), quote(params["Key"], "/~")
        config, verify = client.meta.config, getattr(client._endpoint.http_session, "_verify", None)
        obstacles = {
            "the request needs another kind of signature": event["signature_version"]
            not in (UNSIGNED, "s3v4", "v4"),
            "a proxy is set": url.scheme in (config.proxies or get_environ_proxies(request.url)),
            "a client certificate is set": config.client_cert,
            "connector_args are set": set(config.connector_args) - {"keepalive_timeout"},
            "a VersionId is set": "VersionId" in self.file_system.s3_additional_kwargs,
            "botocore builds its requests in an unknown way": not url.path.endswith(key)
            or verify is None,
        }
        reason = next(filter(obstacles.get, obstacles), None)
        if reason:
            return self._use_driver(reason)
        origin = f"{url.scheme}://{url.netloc}"
        if origin != self._origin:
            timeouts = Timeouts(config.connect_timeout, config.read_timeout)
            self._open_pool(origin, timeouts, lambda: _tls_context(verify))
            self._origin = origin
        headers = {name.lower(): value for name, value in request.headers.items()}
        headers["accept-encoding"] = "identity"
        unsigned = {name: headers.pop(name) for name in _UNSIGNED_HEADERS if name in headers}
        signing = request.context.get("signing", {})
        self._templates[request.method] = _Template(
            origin,
            url.path[: -len(key)],
            "&".join(part for part in url.query.split("&") if not part.startswith("versionId=")),
            {name: value for name, value in headers.items() if name not in _OF_ONE_REQUEST},
            unsigned,
            None if event["signature_version"] is UNSIGNED else event["request_signer"],
            signing.get("signing_name") or event["signing_name"],
            signing.get("region") or event["region_name"],
        )
        return None

    def _is_intact(self, reply: Reply) -> bool:
        """Check a whole object against the checksum that S3 keeps, as botocore would."""
        for name, checksum in _checksums().items():
            expected = reply.headers.get(name)
            # One with a dash is a checksum of the parts' checksums.
            if expected and "-" not in expected and reply.status == 200 and reply.body:
                return bool(checksum().handle(reply.body) == expected)
        return True


@functools.lru_cache(maxsize=None)
def _checksums() -> Dict[str, Any]:
    try:
        from botocore.httpchecksum import _CHECKSUM_CLS
    except ImportError:  # old versions ask for no checksum
        return {}
    return {f"x-amz-checksum-{name}": checksum for name, checksum in _CHECKSUM_CLS.items()}
