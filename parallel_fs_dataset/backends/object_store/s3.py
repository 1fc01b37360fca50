"""The requests that S3 gets: one for a page of keys, and one for a whole object.

Keys are sent as they are. s3fs's own methods would tidy some, and ask for a size before each read.
"""

import asyncio
import contextlib
import errno
import functools
import io
import os
from typing import Any, BinaryIO, Dict, Iterator, Optional, Tuple, Union
from urllib.parse import unquote

from fsspec.asyn import sync

from ...errors import Message, system_error
from ...system.per_process import PerProcess
from ...system.retry import Retries
from ..fsspec.generic import FsspecStorage
from ..lister import Entries, Part, ScanRequest
from ..reader import Progress, Request
from ..remote.address import Address
from ..remote.base import to_bytes, to_text
from ..remote.errors import Verdict
from .key_ranges import Scan
from .s3_errors import diagnose_s3
from .s3_pages import Page, page_of, parse_early

_CONNECTIONS = 128  # botocore's 10 would be a queue
_DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")  # the second is an access point to one
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE")
_BODY_PAUSES = (0.1, 0.4, 1.6)


class S3Storage(FsspecStorage):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._place = self.prefix.partition("://")[2]
        if not self._place.strip("/"):
            raise ValueError(f"{self.root} names no bucket; write s3://BUCKET/FOLDER")
        # s3fs could not read the pages of a client that parses them early.
        self._listing_connection: PerProcess[Any] = PerProcess(self._disconnect)

    @property
    def location(self) -> str:
        return self._address.location(*map(os.environ.get, _ENDPOINT_VARIABLES))

    def _connect(self) -> Any:
        file_system, login = super()._connect(), self._address.holder.parts
        given = file_system.config_kwargs
        file_system.config_kwargs = {"max_pool_connections": _CONNECTIONS, **given}
        if login.password and not file_system.key:
            file_system.key, file_system.secret = unquote(login.user), unquote(login.password)
        file_system.connect()  # or else old versions make a client for each early caller
        return file_system

    def _diagnose(self, error: BaseException) -> Optional[Verdict]:
        return diagnose_s3(error)

    def _locate(self, file_system: Any, path: bytes) -> Tuple[str, str]:
        """Return the bucket, which may be an ARN with slashes in it, and the key or prefix."""
        bucket = file_system.split_path(self._place + "x")[0]
        return bucket, self._place.lstrip("/")[len(bucket) + 1 :] + to_text(path)

    def _object(self, file_system: Any, path: bytes) -> Dict[str, str]:
        bucket, key = self._locate(file_system, path)
        return {"Bucket": bucket, "Key": key if path else key[:-1], **file_system.req_kw}

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        with self._guard(directory):
            file_system = self._listing_connection.get(self._connect)
            bucket, prefix = self._locate(file_system, directory)
            get_page = functools.partial(_get_page, file_system, bucket, prefix)
            scan = Scan(functools.partial(sync, file_system.loop, get_page), directory, request)
            if part is not None:
                return scan.resume(part)
            found = scan.begin(is_sorted=not bucket.endswith(_DIRECTORY_BUCKETS))
            if found is None and prefix and not directory:
                raise self._why_no_folder(file_system)
            return found or iter(())

    def _why_no_folder(self, file_system: Any) -> OSError:
        with contextlib.suppress(OSError):
            file_system.call_s3("head_object", **self._object(file_system, b""))
            return system_error(errno.ENOTDIR)
        if set("*?[") & set(self.root):  # the walker explains that a root is no glob
            return system_error(errno.ENOENT)
        return OSError(errno.ENOENT, Message("no key starts with this folder", "check the URL"))

    async def _fetch(self, file_system: Any, request: Request, progress: Progress) -> bytes:
        path = request
        if not isinstance(path, bytes):
            return await super()._fetch(file_system, request, progress)
        # botocore tries a request again, but not the reading of its body.
        retries = Retries(_BODY_PAUSES, lambda error: True)
        while True:
            reply = await file_system._call_s3("get_object", **self._object(file_system, path))
            with retries, contextlib.closing(reply["Body"]) as body:
                contents = io.BytesIO()
                while contents.write(await body.read(1 << 20)):
                    progress()
                return contents.getvalue()
            await asyncio.sleep(retries.pause)

    def _name(self, path: bytes) -> str:
        return self._place + to_text(path) if path else self._base

    def open(self, path: bytes) -> BinaryIO:
        if "?versionId=" in self._name(path) and path:  # s3fs would take it for a version
            return io.BytesIO(self.read(path) or b"")
        return super().open(path)

    def make_directory(self, relative: str) -> None:
        """Keys need no folders, and s3fs would make a missing bucket."""

    def close(self) -> None:
        self._listing_connection.drop()
        super().close()


async def _get_page(
    file_system: Any,
    bucket: str,
    prefix: str,
    by_folder: bool,
    after: Optional[bytes],
    token: Optional[str],
) -> Page:
    parse_early(await file_system.get_s3(bucket))
    optional = {
        "Delimiter": by_folder and "/",
        "StartAfter": after and prefix + to_text(after),
        "ContinuationToken": token,
    }
    given = {name: value for name, value in optional.items() if value}
    reply = await file_system._call_s3(
        "list_objects_v2", Bucket=bucket, Prefix=prefix, **given, **file_system.req_kw
    )
    return page_of(reply, to_bytes(prefix))
