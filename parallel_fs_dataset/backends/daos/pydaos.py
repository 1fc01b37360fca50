"""The driver on pydaos's own C extension. It avoids the calls that crash it or truncate data.

A call lists one whole shard, with sizes, holding the GIL. A read fills a buffer and says nothing
of a file that is longer, so each file's size is asked just before it is read, and just after.
"""

from __future__ import generator_stop

import errno
import functools
import logging
import multiprocessing
import os
import stat
from typing import Any, Iterator, List, Optional, Sequence, Tuple, Union

from ...errors import Message, Text, text
from ...packed import DIRECTORY, FILE, pack, pack_numbers
from ...system.retry import Retries
from ..lister import Entries, Part, ScanRequest
from . import shim
from .address import Address
from .driver import (
    Driver,
    OpenFile,
    Settings,
    SharedHandles,
    changed_while_read,
    check,
    no_agent,
    not_connected,
)
from .finalizers import disconnect_after
from .libdfs import LibdfsDriver
from .path_resolution import Tree
from .shim import MAGIC

logger = logging.getLogger("parallel_fs_dataset")

LARGEST_BATCH = 64  # the shim overruns its stack beyond this
_READ_PAUSES = (0, 0)
_CHANGED = (errno.EIO, errno.ESTALE)
_USE_LIBDFS = Text(
    'pass storage_options={"driver": "libdfs"}', "pass --storage-options driver=libdfs"
)


def _text(path: bytes) -> str:
    try:
        return "/" + path.decode("utf-8")
    except UnicodeDecodeError:
        cause = Message("pydaos cannot open a path that is not UTF-8", _USE_LIBDFS)
        raise OSError(errno.EILSEQ, cause) from None


class PydaosDriver(Driver):
    def __init__(
        self, address: Address, settings: Settings, borrowed: Optional[SharedHandles]
    ) -> None:
        self._address = address
        self._settings = settings
        self._calls = shim.started()
        self._tree: Optional[Tree] = None
        # Later connections in a process get the access of its first, so a read-only one would
        # stop a Checkpoint from saving. Walkers and DataLoader workers save no checkpoints.
        read_only = multiprocessing.current_process().daemon and not settings.writable
        code, self._handle = self._connect(read_only)
        if code == errno.EPERM and not (read_only or settings.writable):
            code, self._handle = self._connect(True)
        if code:
            what = f"pool {address.pool!r} or its container {address.container!r}"
            raise not_connected(code, what)
        # libdfs gives a forked child its parent's pool and container handles, if it has any.
        disconnect = functools.partial(self._calls.torch_disconnect, MAGIC, self._handle)
        disconnect_after(self, disconnect, serves_children=True)

    def _connect(self, read_only: bool) -> Tuple[int, int]:
        pool, container, _ = self._address
        kept = self._settings.directories_kept
        result = self._calls.torch_connect(MAGIC, pool, container, read_only, kept)
        if isinstance(result, int):
            raise no_agent(os.strerror(result))
        return result[0], result[1]

    @staticmethod
    def obstacle() -> Optional[str]:
        try:
            shim.load()
        except ImportError as error:
            return str(error)
        return None

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        if part is None:
            shards = self._shard_count(directory)
            request.heartbeat.beat()
            if shards > 1:
                yield from map(Part, range(shards))
                return
        files, folders = self._list(directory, part or 0)
        if not (files or folders or part):
            request.heartbeat.beat()
            self._refuse_link_to_container(directory)
        names = pack(name.encode("utf-8") for name in [*(name for name, _ in files), *folders])
        kinds = bytes([FILE]) * len(files) + bytes([DIRECTORY]) * len(folders)
        sizes = pack_numbers([*(size for _, size in files), *[0] * len(folders)])
        yield Entries(directory, names, kinds, sizes)

    def _shard_count(self, directory: bytes) -> int:
        code, count = self._calls.torch_recommended_dir_split(MAGIC, self._handle, _text(directory))
        check(errno.ENOTDIR if code == errno.EINVAL else code)
        return int(count)

    def _list(self, directory: bytes, shard: int) -> Tuple[List[Tuple[str, int]], List[str]]:
        files: List[Tuple[str, int]] = []
        folders: List[str] = []
        page = self._settings.names_a_request
        try:
            code = self._calls.torch_list_with_anchor(
                MAGIC, self._handle, _text(directory), shard, files, folders, page
            )
        except (SystemError, UnicodeDecodeError):
            cause = Message("holds a name that is not UTF-8, which pydaos cannot list", _USE_LIBDFS)
            raise OSError(errno.EILSEQ, cause) from None
        if code == errno.ENOENT:  # the walker tries again
            advice = text("wait, or {}", _USE_LIBDFS)
            cause = Message("pydaos cannot list while files are being deleted", advice)
            raise OSError(errno.ESTALE, cause)
        check(code)
        return files, folders

    def _refuse_link_to_container(self, directory: bytes) -> None:
        """To the shim such a link is an empty directory. The libdfs below it can tell."""
        if LibdfsDriver.obstacle():
            url = self._address.url(directory)
            logger.warning("%r is empty, or links to another container: pydaos cannot tell", url)
            return
        self._tree = self._tree or Tree(self._address, Settings())
        if self._tree.leaves_container(directory):
            cause = Message("links to another container, which pydaos cannot follow", _USE_LIBDFS)
            raise OSError(errno.EXDEV, cause)

    def open(self, path: bytes) -> "_File":
        return _File(self, _text(path))

    def size_of(self, path: str) -> int:
        code, size = self._calls.torch_get_fsize(MAGIC, self._handle, path)
        check(code)
        return int(size)

    def _transfer(self, call: Any, *arguments: Any) -> int:
        try:
            return int(call(MAGIC, self._handle, *arguments))
        except (BufferError, SystemError) as error:
            cause = "this pydaos cannot read or write on Python 3.13 and later"
            raise OSError(errno.ENOTSUP, Message(cause, _USE_LIBDFS)) from error

    def fill(self, path: str, buffer: memoryview, offset: int) -> None:
        if offset:
            code = self._transfer(self._calls.torch_batch_read, [(path, buffer, offset)])
        else:  # unlike a batch, this gives the true errno
            code = self._transfer(self._calls.torch_read, path, buffer)
        if code == errno.EINVAL:
            cause = "is a link or a directory, which pydaos cannot read"
            raise OSError(code, Message(cause, _USE_LIBDFS))
        check(code)

    def read(self, path: bytes) -> bytes:
        # A file that has shrunk since its size was asked gives EIO.
        retries = Retries(_READ_PAUSES, lambda error: getattr(error, "errno", 0) in _CHANGED)
        while True:
            with retries:
                file = self.open(path)
                contents = file.read(0, file.size)
                if len(contents) != file.size:
                    raise changed_while_read()
                return contents

    def read_together(self, paths: Sequence[bytes]) -> Optional[List[bytes]]:
        """Return None if the files are to be read one by one, as after any failure."""
        contents: List[bytes] = []
        for start in range(0, len(paths), LARGEST_BATCH):
            try:
                files = [self.open(path) for path in paths[start : start + LARGEST_BATCH]]
                batch = [(file.path, bytearray(file.size)) for file in files]
                check(self._transfer(self._calls.torch_batch_read, batch))
                if any(self.size_of(file.path) != file.size for file in files):
                    return None
            except OSError:
                return None
            contents += [bytes(buffer) for _, buffer in batch]
        return contents

    def has_entries(self, directory: bytes) -> bool:
        shards = range(self._shard_count(directory))
        if any(any(self._list(directory, shard)) for shard in shards):
            return True
        self._refuse_link_to_container(directory)
        return False

    def make_directory(self, directory: bytes, object_class: Optional[str]) -> None:
        check(self._calls.torch_mkdir(MAGIC, self._handle, _text(directory[:-1]), 0o755))

    def write(self, path: bytes, data: bytes) -> None:
        how = stat.S_IFREG | 0o644, os.O_RDWR | os.O_CREAT | os.O_TRUNC, "OC_UNKNOWN", 0
        check(self._transfer(self._calls.torch_write, _text(path), *how, 0, data))


class _File(OpenFile):
    def __init__(self, driver: PydaosDriver, path: str) -> None:
        self._driver = driver
        self.path = path
        self.size = driver.size_of(path)

    def read(self, offset: int, most: int) -> bytes:
        contents = bytearray(max(0, min(most, self.size - offset)))
        if contents:
            self._driver.fill(self.path, memoryview(contents), offset)
            size = self._driver.size_of(self.path)
            if size < self.size:
                raise changed_while_read()
            self.size = size
        return bytes(contents)
