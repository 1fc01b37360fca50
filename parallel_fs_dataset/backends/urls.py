"""Choose the back end for an fsspec URL, without touching the storage.

The drivers are imported here, in the caller, so that a missing one is reported before any process
starts and forked walkers need not each import it.
"""

from typing import Any, Mapping

from .archives.storage import ARCHIVE_READERS, ArchiveBackend
from .base import Backend
from .fsspec.caching import CachingBackend
from .fsspec.generic import FsspecBackend
from .fsspec.http import HttpBackend
from .fsspec.servers import FtpBackend, SftpBackend
from .posix.storage import PosixBackend
from .remote.address import Address, parse_url

_SPECIALISTS = {
    "fsspec.implementations.ftp.FTPFileSystem": FtpBackend,
    "fsspec.implementations.http.HTTPFileSystem": HttpBackend,
    "fsspec.implementations.sftp.SFTPFileSystem": SftpBackend,
}


def backend_for_url(url: str, storage_options: Mapping[str, Any]) -> Backend:
    return _backend_at(parse_url(url, storage_options))


def _backend_at(address: Address) -> Backend:
    # By the very class: one that a user has put in its place may list in another way.
    first = address.links[0]
    if first.is_local:
        return PosixBackend(first.path)
    if len(address.links) > 1:
        if first.driver_name in ARCHIVE_READERS:
            return ArchiveBackend(address, _backend_at(address.inner))
        if first.is_cache:
            return CachingBackend(address, _backend_at(address.inner))
    elif first.driver_name == "s3fs.core.S3FileSystem":
        from .object_store.s3 import S3Backend  # it needs botocore

        return S3Backend(address)
    return _SPECIALISTS.get(first.driver_name, FsspecBackend)(address)
