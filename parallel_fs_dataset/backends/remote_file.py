"""One file at a URL, such as a saved index, that is read whole and replaced whole."""

from __future__ import generator_stop

import contextlib
import errno
import os
import re
from typing import Any, BinaryIO, Callable, Dict, Iterator, Mapping, Optional, Union

from ..errors import Message
from . import URL_START, is_url, storage_for
from .base import Storage
from .reader import Progress, no_progress
from .remote.accounts import aliases

Options = Optional[Mapping[str, Any]]

_START = 1 << 16


def _protocols(url: str) -> Dict[str, str]:
    """Map each protocol at the start of the URL to the first of its aliases."""
    start = re.match(URL_START, url)
    names = re.findall(r"[\w+.-]+", start[0].lower()) if start else []
    return {name: aliases(name)[0] for name in names}


def options_for(url: str, options: Options, given_for: str) -> Options:
    """Return the options that apply to a URL, of those that were given for another root.

    One storage's keys must not be sent to another, so only options under its protocol's name pass.
    """
    wanted, theirs = _protocols(url), _protocols(given_for)
    if not options or not theirs or list(wanted.values()) == list(theirs.values()):
        return options
    named = {*wanted, *re.findall(r"::([\w+.-]+)://", url)}
    known = {alias for name in named for alias in aliases(name)}
    return {name: value for name, value in options.items() if name in known}


class RemoteFile:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __str__(self) -> str:
        """Return the URL without its secrets."""
        return self._storage.root

    def start(self) -> bytes:
        """Return the first bytes, so that a huge file of another kind need not be fetched."""
        with self._storage.reader.open(b"") as file:
            return file.read(_START)

    def read_if(self, is_wanted: Callable[[bytes], bool], progress: Progress) -> Optional[bytes]:
        """Return the contents, or None unless their start is wanted.

        They come from one request, so they cannot be a mixture of an old file and a new one.
        """
        start = self.start()
        if not is_wanted(start):
            return None
        return start if len(start) < _START else self._storage.reader.read(b"", progress)

    def check_writable(self) -> None:
        self._storage.writer()

    @contextlib.contextmanager
    def replacing(self, progress: Progress = no_progress) -> Iterator[BinaryIO]:
        """Yield a local file, which takes the place of the remote one if the block ends well."""
        import tempfile

        writer = self._storage.writer()
        with tempfile.TemporaryDirectory(prefix="pfsd-") as folder:
            local_path = os.path.join(folder, "upload")
            with open(local_path, "wb") as file:
                yield file
            writer.replace_root(local_path, progress)


def locate(path: str, options: Options = None, given_for: str = "") -> Union[str, RemoteFile]:
    """Return the file at a URL, or a local path. The options were given for the other root."""
    if not is_url(path):
        return path
    storage = storage_for(path, options_for(path, options, given_for))
    if path.endswith("/"):
        cause = Message("this names a folder", "name a file in it")
        raise IsADirectoryError(errno.EISDIR, cause, storage.root)
    return RemoteFile(storage) if is_url(storage.root) else storage.root
