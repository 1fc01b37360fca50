"""Choose the back end for an fsspec URL, without touching the storage.

The drivers are imported here, in the caller, so that a missing one is reported before any process
starts and forked walkers need not each import it.
"""

import importlib
from typing import Any, Mapping

from .archives.storage import ARCHIVE_DRIVERS, ArchiveStorage
from .base import Storage
from .fsspec.caching import CachingStorage
from .fsspec.generic import FsspecStorage
from .posix.storage import PosixStorage
from .remote.address import GCS_DRIVER, Address, parse_url

# By the driver's very class: one that a user has put in its place may list in another way. The
# modules need the drivers' libraries, so each is imported only when it is chosen.
_CLOUDS = {
    "s3fs.core.S3FileSystem": "object_store.s3_client.S3Client",
    GCS_DRIVER: "object_store.gcs_client.GcsClient",
    "adlfs.spec.AzureBlobFileSystem": "object_store.azure_client.AzureClient",
}
_SPECIALISTS = {
    "fsspec.implementations.ftp.FTPFileSystem": "fsspec.ftp.FtpStorage",
    "fsspec.implementations.http.HTTPFileSystem": "fsspec.http.HttpStorage",
    "fsspec.implementations.sftp.SFTPFileSystem": "fsspec.sftp.SftpStorage",
    "fsspec.implementations.smb.SMBFileSystem": "fsspec.smb.SmbStorage",
    "huggingface_hub.hf_file_system.HfFileSystem": "fsspec.hub.HubStorage",
}


def _class_named(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(f".{module}", __package__), attribute)


def storage_for_url(url: str, storage_options: Mapping[str, Any]) -> Storage:
    storage = _storage_at(parse_url(url, storage_options))
    storage.options = storage_options
    return storage


def _storage_at(address: Address) -> Storage:
    first = address.segments[0]
    if first.is_local:
        return PosixStorage(first.path)
    if len(address.segments) > 1:
        if first.driver_name in ARCHIVE_DRIVERS:
            return ArchiveStorage(address, _storage_at(address.inner))
        if first.is_cache:
            return CachingStorage(address, _storage_at(address.inner))
    elif first.driver_name in _CLOUDS:
        from .object_store.storage import ObjectStorage

        cloud = _class_named(_CLOUDS[first.driver_name])
        if cloud.names_a_bucket(address):
            return ObjectStorage(address, cloud)
    if first.driver_name in _SPECIALISTS and not address.root.startswith("hf://buckets/"):
        specialist: Storage = _class_named(_SPECIALISTS[first.driver_name])(address)
        return specialist
    return FsspecStorage(address)
