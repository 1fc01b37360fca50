"""What each of S3's refusals means, and what to do about it."""

import errno
from typing import Any, Mapping, Optional

from botocore import exceptions
from botocore.parsers import ResponseParserError

from ...errors import Message, option, text
from ..remote.errors import SLOW_DOWN, Diagnosis, chain_of, diagnose, one_line
from .pages import CHECK_PROTOCOL

_OPTIONS = option("storage_options")
_CREDENTIALS = text("check the credentials in {}, the environment or ~/.aws", _OPTIONS)
_PERMISSIONS = text(
    "the credentials need s3:ListBucket to list and s3:GetObject to read,"
    " and some buckets need requester_pays=True or anon=True in {}",
    _OPTIONS,
)
_DENIED = errno.EACCES, "access denied", _PERMISSIONS
_EXPIRED = errno.EACCES, "the credentials have expired", "renew them"
_THROTTLED = errno.EBUSY, "still throttled after backing off", SLOW_DOWN
_MISSING = errno.ENOENT, "no such key", "if it has been deleted, list again"
_ELSEWHERE = errno.EIO, "the bucket is in another region", "set region_name in client_kwargs"
_BY_CODE = {
    "AccessDenied": _DENIED,
    "InvalidAccessKeyId": (errno.EACCES, "the server does not know the access key", _CREDENTIALS),
    "SignatureDoesNotMatch": (errno.EACCES, "the secret key is wrong", _CREDENTIALS),
    "InvalidToken": (errno.EACCES, "the session token is not valid", _CREDENTIALS),
    "ExpiredToken": _EXPIRED,
    "TokenRefreshRequired": _EXPIRED,
    "RequestTimeTooSkewed": (errno.EACCES, "this machine's clock is wrong", "set it"),
    "NoSuchBucket": (errno.ENOENT, "no such bucket", "check its name, and the endpoint"),
    "NoSuchKey": _MISSING,
    "InvalidObjectState": (errno.EIO, "the object is archived", "restore it first"),
    "PermanentRedirect": _ELSEWHERE,
    "AuthorizationHeaderMalformed": _ELSEWHERE,
    "SlowDown": _THROTTLED,
}
_BY_STATUS = {403: _DENIED, 429: _THROTTLED, 503: _THROTTLED}
_GIVE_CREDENTIALS = text(
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give key and secret"
    " in {}, or anon=True for a public bucket",
    _OPTIONS,
)


def _response(error: BaseException) -> Optional[Mapping[str, Any]]:
    """Return S3's reply. s3fs raises a plain OSError, whose cause is botocore's error."""
    cause = error if isinstance(error, exceptions.ClientError) else error.__cause__
    return cause.response if isinstance(cause, exceptions.ClientError) else None


def _status(response: Mapping[str, Any]) -> int:
    return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def status_of(error: BaseException) -> int:
    """Return the HTTP status of S3's reply, or 0 if there was none."""
    return _status(_response(error) or {})


def diagnose_s3(error: BaseException) -> Optional[Diagnosis]:
    response = _response(error)
    if response is not None:
        code, status = response.get("Error", {}).get("Code"), _status(response)
        message = one_line(Exception(response.get("Error", {}).get("Message") or "no reason"))
        unknown = errno.EIO, f"the server answered {status}: {message}", "check the endpoint"
        number, cause, advice = _BY_CODE.get(code) or _BY_STATUS.get(status, unknown)
        return number, Message(f"{cause} ({code or status})", advice)
    said = one_line(error)
    if isinstance(error, exceptions.NoCredentialsError):
        return errno.EACCES, Message("no credentials found", _GIVE_CREDENTIALS)
    if isinstance(error, (exceptions.PartialCredentialsError, exceptions.ProfileNotFound)):
        return errno.EACCES, Message(said, _CREDENTIALS)
    if isinstance(error, exceptions.ParamValidationError):
        return errno.EINVAL, Message(f"{said.partition(': Bucket name must')[0]}", "check the URL")
    if isinstance(error, ResponseParserError):
        return errno.EPROTO, Message("the server sent broken XML", CHECK_PROTOCOL)
    if isinstance(error, (exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError)):
        return errno.ETIMEDOUT, Message(said, "check the endpoint and the network")
    if isinstance(error, exceptions.ConnectionClosedError):
        return errno.ECONNRESET, Message(said, "check the endpoint and the network")
    if isinstance(error, exceptions.ConnectionError):
        first = list(chain_of(error))[-1]
        endpoint = str(error.kwargs.get("endpoint_url")).partition("?")[0]
        advice = "check endpoint_url and the network"
        return errno.EHOSTUNREACH, Message(f"cannot reach {endpoint} ({one_line(first)})", advice)
    return diagnose(error)
