"""A URL and its storage options, taken apart into the file systems that they chain.

An address pickles, secrets included. ``root``, ``prefix``, ``suffix`` and ``location`` hold none.
"""

import hashlib
import os
import pickle
import re
import sys
from typing import Any, Dict, List, Mapping, Sequence, Tuple
from urllib.parse import parse_qsl

import fsspec

from ...errors import Message, option, text
from ...system.extras import not_loaded
from ..posix.storage import absolute
from .accounts import AZURE, GCS, S3, account_settings, aliases
from .secrets import SECRET_NAME, Secrets, leaves, split_secrets

_PROTOCOL = r"[A-Za-z][\w+.-]*"
_CACHES = ("blockcache", "cached", "filecache", "simplecache")
_BUCKETS = (*S3, *GCS, *AZURE)
# These wrap no other file system, so "::" is part of their path, or of their password.
_WRAP_NOTHING = (
    *_BUCKETS,
    "file",
    "local",
    "http",
    "https",
    "ftp",
    "sftp",
    "ssh",
    "smb",
    "webhdfs",
)
# gcsfs's default class opens a gRPC channel, which kills a forked child. Its base class does not.
GCS_DRIVER = "gcsfs.core.GCSFileSystem"
_WITH_GRPC = "gcsfs.extended_gcsfs"
_GCS_WITHOUT_GRPC = "parallel-fs-dataset-gs"  # the protocol by which a wrapper asks fsspec for it
_PASS_PASSWORD = text("pass the password in {}", option("storage_options"))
_PROTOCOLS_OF_EXTRA = {
    "s3": S3,
    "gcs": GCS,
    "azure": AZURE,
    "hf": ("hf",),
    "http": ("http", "https"),
    "sftp": ("sftp", "ssh"),
    "smb": ("smb",),
}


def _driver_for(protocol: str) -> Any:
    try:
        driver = fsspec.get_filesystem_class(protocol)
    except (ImportError, ValueError) as error:  # the latter if fsspec is older than the driver
        cause = error.__cause__ or error
        for extra, protocols in _PROTOCOLS_OF_EXTRA.items():
            if protocol in protocols:
                raise not_loaded(extra, f"{protocol}://", cause) from error
        if isinstance(error, ImportError):  # fsspec's own text names the package
            failed = f"the driver for {protocol}:// did not load ({cause})"
            raise ImportError(Message(failed, str(error))) from error
        raise ValueError(
            f"fsspec knows no protocol {protocol!r}; check the spelling, install its driver, or"
            " register it with fsspec.register_implementation"
        ) from None
    return sys.modules["gcsfs.core"].GCSFileSystem if driver.__module__ == _WITH_GRPC else driver


class ChainSegment:
    """One file system of a chain."""

    def __init__(self, protocol: str, url: str, options: Dict[str, Any]) -> None:
        self.protocol = protocol
        self.options = options
        self._driver = _driver_for(protocol)
        self.driver_name = f"{self._driver.__module__}.{self._driver.__name__}"
        self.is_local = self.driver_name == "fsspec.implementations.local.LocalFileSystem"
        if self.is_local:
            scheme = f"{protocol}://" if url.startswith(f"{protocol}://") else ""
            url = scheme + absolute(url[len(scheme) :])
        self.url = url
        self.parts = split_secrets(url)
        if self.parts.is_ambiguous:
            cause = f"cannot tell where the password ends in this {protocol}:// URL"
            advice = text("{}, and the port too if the path holds @", _PASS_PASSWORD)
            raise ValueError(Message(cause, advice))
        self.is_cache = protocol in _CACHES and url == f"{protocol}://"
        self.shown = protocol if self.is_cache else self.parts.shown

    def __getstate__(self) -> Dict[str, Any]:
        # A spawned process has not registered a user's class, but can import it by name.
        try:
            pickle.dumps(self._driver)
        except (pickle.PicklingError, AttributeError):
            return {**vars(self), "_driver": None}
        return vars(self)

    @property
    def driver(self) -> Any:
        return self._driver or _driver_for(self.protocol)

    @property
    def path(self) -> str:
        """The path, as this file system takes it."""
        return str(self.driver._strip_protocol(self.parts.shown))

    def arguments(self) -> Dict[str, Any]:
        """Return the driver's arguments for a new file system, not one from fsspec's cache."""
        if re.search("[/?#]", self.parts.password):
            cause = f"{self.parts.shown}: a URL cannot hold a password with /, ? or # in it"
            raise ValueError(Message(cause, _PASS_PASSWORD))
        from_url = self.driver._get_kwargs_from_urls(self.url)
        if self.protocol == "smb":  # or else the first reader of a file locks the others out
            from_url = {"share_access": "rwd", **fsspec.config.conf.get("smb", {}), **from_url}
        return {**from_url, **self.options, "skip_instance_cache": True}


class Address:
    def __init__(self, segments: Sequence[ChainSegment]) -> None:
        self.segments = list(segments)
        options = {str(at): segment.options for at, segment in enumerate(segments)}
        self.secrets = Secrets([segment.url for segment in segments], options)
        # Paths belong to the first file system that is not a cache.
        at = next((at for at, segment in enumerate(segments) if not segment.is_cache), 0)
        self.target = segments[at]
        scheme, separator, place = self.target.parts.shown.partition("://")
        if not separator:
            scheme, place = "", scheme
        if not (self.target.protocol in _BUCKETS and place.endswith("//")):
            place = place.rstrip("/") or place[:1]
        caches = "".join(segment.shown + "::" for segment in segments[:at])
        head = caches + scheme + separator + place
        self.prefix = head if head.endswith("/") else head + "/"
        self.suffix = "".join("::" + segment.shown for segment in segments[at + 1 :])
        self.root = head + self.suffix

    @property
    def inner(self) -> "Address":
        """The rest of the chain, which the first file system wraps."""
        return Address(self.segments[1:])

    def location(self) -> str:
        """Return the root, with a digest of the settings that choose the server or the account."""
        settings: List[str] = []
        for segment in self.segments:
            configured = fsspec.config.conf.get(segment.protocol, {})
            query = dict(parse_qsl(segment.parts.query, keep_blank_values=True))
            given = {**configured, **segment.options}
            settings += [split_secrets(s).shown for s in account_settings(segment.protocol, given)]
            settings += sorted(
                f"{segment.protocol}{name}={split_secrets(str(value)).shown}"
                for name, value in leaves({**given, **query})
                if isinstance(value, (str, int, os.PathLike)) and not SECRET_NAME.search(name)
            )
        digest = hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
        return f"{self.root} {digest}" if settings else self.root

    def connect(self) -> Any:
        """Return a new file system object. This is ``url_to_fs`` as new versions have it."""
        arguments: Dict[str, Any] = {}
        for segment in reversed(self.segments[1:]):
            protocol = _GCS_WITHOUT_GRPC if segment.driver_name == GCS_DRIVER else segment.protocol
            arguments = {
                "target_protocol": protocol,
                "target_options": {**segment.arguments(), **arguments},
                "fo": arguments.get("fo") if segment.is_cache else segment.path,
            }
            if protocol not in fsspec.registry:
                fsspec.register_implementation(protocol, segment.driver)
        return self.segments[0].driver(**{**self.segments[0].arguments(), **arguments})


def _split_chain(url: str) -> List[Tuple[str, str]]:
    """Return each segment's protocol and URL."""
    chain: List[Tuple[str, str]] = []
    while url:
        named = re.match(rf"({_PROTOCOL})(://|(?=::))", url)
        if not named:
            return [*chain, ("file", url)]
        protocol = named[1] if named[1] in fsspec.registry else named[1].lower()
        rest = url[named.end() :]
        place, _, url = (rest, "", "") if protocol in _WRAP_NOTHING else rest.partition("::")
        chain.append((protocol, f"{protocol}://{place}"))
    return chain


def parse_url(url: str, storage_options: Mapping[str, Any]) -> Address:
    """Options go to the first file system, or to the one whose protocol they stand under."""
    chain = _split_chain(url)
    loose = dict(storage_options)
    own = {
        protocol: loose.pop(protocol)
        for protocol in {*dict(chain), *_BUCKETS}  # an index may be in another cloud than its data
        if isinstance(loose.get(protocol), Mapping)
    }

    def options_of(protocol: str) -> Dict[str, Any]:
        return next((dict(own[name]) for name in (protocol, *aliases(protocol)) if name in own), {})

    segments = [ChainSegment(protocol, text, options_of(protocol)) for protocol, text in chain]
    first = segments[0]
    first.options.update(loose)
    if len(segments) == 1 and first.protocol in ("zip", "tar"):
        segments += _archive_in_options(first)
    return Address(segments)


def _archive_in_options(segment: ChainSegment) -> List[ChainSegment]:
    archive = segment.options.pop("fo", None)
    if not isinstance(archive, (str, os.PathLike)):
        raise ValueError(
            f"{segment.parts.shown} names no archive that each process could open;"
            f" give its path or URL after two colons: {segment.protocol}://FOLDER::ARCHIVE"
        )
    url, protocol = os.fsdecode(archive), segment.options.pop("target_protocol", None)
    if protocol and "://" not in url:
        url = f"{protocol}://{url}"
    return parse_url(url, segment.options.pop("target_options", None) or {}).segments
