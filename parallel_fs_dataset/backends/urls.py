"""Choose the back end for an fsspec URL, without touching the storage.

The drivers are imported here, in the caller, so that a missing one is reported before any process
starts and forked walkers need not each import it.
"""

from typing import Any, Mapping

from .archives.storage import ARCHIVE_DRIVERS, ArchiveStorage
from .base import Storage
from .fsspec.caching import CachingStorage
from .fsspec.generic import FsspecStorage
from .fsspec.http import HttpStorage
from .fsspec.servers import FtpStorage, SftpStorage
from .posix.storage import PosixStorage
from .remote.address import Address, parse_url

_SPECIALISTS = {
    "fsspec.implementations.ftp.FTPFileSystem": FtpStorage,
    "fsspec.implementations.http.HTTPFileSystem": HttpStorage,
    "fsspec.implementations.sftp.SFTPFileSystem": SftpStorage,
}


def storage_for_url(url: str, storage_options: Mapping[str, Any]) -> Storage:
    return _storage_at(parse_url(url, storage_options))


def _storage_at(address: Address) -> Storage:
    # By the very class: one that a user has put in its place may list in another way.
    first = address.links[0]
    if first.is_local:
        return PosixStorage(first.path)
    if len(address.links) > 1:
        if first.driver_name in ARCHIVE_DRIVERS:
            return ArchiveStorage(address, _storage_at(address.inner))
        if first.is_cache:
            return CachingStorage(address, _storage_at(address.inner))
    elif first.driver_name == "s3fs.core.S3FileSystem":
        from .object_store.s3 import S3Storage  # it needs botocore

        return S3Storage(address)
    return _SPECIALISTS.get(first.driver_name, FsspecStorage)(address)
