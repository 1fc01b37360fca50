"""Turn what a driver raises into an OSError with the path, and without a secret.

An OSError that holds no secret is passed on as it is, and so is a programming error. Any other is
replaced, and its traceback is kept only as masked text.
"""

from __future__ import generator_stop

import errno
import re
import socket
import traceback
from typing import Any, Callable, Iterator, Optional, Tuple

from ...errors import Message, explain, message_of, option, text
from .secrets import Secrets

Diagnosis = Tuple[int, Message]  # an errno, and what to say
Diagnose = Callable[[BaseException], Optional[Diagnosis]]

# Libraries whose own exceptions report the storage's trouble, not a bug.
_STORAGE_LIBRARY = re.compile(
    r"(adlfs|aiobotocore|aiohttp|azure|botocore|ftplib|gcsfs|google|http|httpx2?|huggingface_hub"
    r"|paramiko|requests|s3fs|smbprotocol|urllib3)\b"
)
_SIGN_IN = text("check the credentials in {}", option("storage_options"))
SLOW_DOWN = text("lower {}, or try again later", option("concurrency"))
_NO_ANSWER = Message("the server did not answer in time", "check it, and the network")
_BY_STATUS = {
    401: (errno.EACCES, _SIGN_IN),
    403: (errno.EACCES, _SIGN_IN),
    404: (errno.ENOENT, "check the URL"),
    429: (errno.EBUSY, SLOW_DOWN),
    503: (errno.EBUSY, SLOW_DOWN),
}


class DriverTraceback(Exception):
    """The traceback of a driver's own error, with secrets masked."""


def chain_of(error: Optional[BaseException]) -> Iterator[BaseException]:
    """Yield the error and those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def diagnose(error: BaseException) -> Optional[Diagnosis]:
    """Return an errno and a message for a storage failure that is not yet a plain OSError."""
    kind = type(error)
    if isinstance(error, socket.timeout) or kind.__name__ == "FSTimeoutError":
        return errno.ETIMEDOUT, _NO_ANSWER
    if isinstance(error, socket.gaierror):
        return errno.EHOSTUNREACH, Message(f"unknown host ({one_line(error)})", "check the URL")
    if not _STORAGE_LIBRARY.match(kind.__module__):
        return None
    if isinstance(error, OSError) and kind.__name__ == "SMBOSError" and error.errno:
        return error.errno, Message(str(error.strerror))
    holders = error, getattr(error, "response", None)
    statuses = (
        getattr(h, name, None) for h in holders for name in ("status", "status_code", "code")
    )
    status = next((value for value in statuses if isinstance(value, int)), None)
    if status in _BY_STATUS:
        code, advice = _BY_STATUS[status]
        return code, Message(f"the server answered {status}", advice)
    if "Authentication" in kind.__name__ or str(error).startswith("530 "):  # FTP's refusal
        return errno.EACCES, Message(f"cannot sign in ({one_line(error)})", _SIGN_IN)
    if isinstance(error, OSError):
        code = error.errno if error.errno and error.errno in errno.errorcode else errno.EHOSTUNREACH
        return code, Message(f"no connection ({one_line(error)})", "check the URL and the network")
    return errno.EIO, Message(f"{kind.__name__}: {one_line(error)}")


class Guard:
    """A ``with`` block around calls to a driver about one path."""

    def __init__(self, path: str, secrets: Secrets, diagnose: Diagnose = diagnose) -> None:
        self.path = path
        self._secrets = secrets
        self._diagnose = diagnose

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Optional[BaseException], trace: Any) -> None:
        if not isinstance(error, Exception):
            return
        mask = self._secrets.mask
        trace = "".join(traceback.format_exception(kind, error, trace))
        exposed = trace + "".join(map(repr, chain_of(error)))
        diagnosis = self._diagnose(error)
        if diagnosis is None and isinstance(error, OSError):
            message = message_of(explain(error, self.path))
            if mask(exposed) == exposed:
                return
            diagnosis = error.errno or errno.EIO, message
        replacement: Exception
        if diagnosis is not None:
            code, message = diagnosis
            replacement = OSError(code, Message(mask(message.cause), message.advice), self.path)
        elif mask(exposed) == exposed:
            return
        else:
            plain = next((base for base in (ValueError, TypeError) if issubclass(kind, base)), None)
            said = f"{self.path}: {kind.__name__}: {mask(one_line(error))}"
            replacement = (plain or RuntimeError)(said)
        try:
            raise replacement from DriverTraceback("\n" + mask(trace).rstrip())
        finally:
            replacement.__context__ = None
