"""The default driver. It reads names in pages, and looks an entry up only where it must.

DAOS gives a thousand names a request, but no types. So entries are UNKNOWN, and the walker asks
about those that its filters leave in doubt, many at once and on as many walkers as there are. A
large directory is also split by shard, and a long shard goes on from an anchor in a later task.
"""

from __future__ import generator_stop

import errno
import hashlib
import stat
from typing import Any, Callable, Dict, Hashable, Iterator, List, NamedTuple, Optional, Tuple, Union

from ...errors import Message
from ...packed import (
    BROKEN_LINK,
    DIRECTORY,
    FAILED,
    FILE,
    GONE,
    LINK,
    LINKED_DIRECTORY,
    UNKNOWN,
    pack_numbers,
    unpack,
)
from ..lister import DirectoryHandle, DirectoryStatus, Entries, Part, ScanRequest
from ..reader import Version
from . import library
from .address import Address
from .array_file import ArrayFile
from .arrays import LookedUpArray, knows_layout
from .driver import Driver, OpenFile, Settings, SharedHandles
from .event_queue import Batch
from .handles import Node
from .operations import NO_VERSION, describe
from .path_resolution import Tree, split
from .structures import ANCHOR_END, Anchor, Status, nanoseconds

_REQUESTS_A_SCAN = 32
_MOST_PARTS = 64
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class _Rest(NamedTuple):
    identity: Hashable  # of the directory, since an anchor is valid in no other
    shards: range
    anchor: bytes = b""  # within the first of them


def _lasting_identity(directory: Node) -> int:
    """Saved caches hold this number, so it must not change."""
    return int.from_bytes(hashlib.sha256(ascii(directory.identity).encode()).digest()[:8], "little")


def _handle_of(directory: Node, request: ScanRequest) -> DirectoryHandle:
    """Its identity shows a refresh that the path led to another directory than was stamped."""
    handle = DirectoryHandle()
    handle.identity = _lasting_identity(directory) if request.stamping else 0
    return handle


def _version(status: Status) -> Version:
    return Version(status.size, nanoseconds(status.mtime))


class LibdfsDriver(Driver):
    def __init__(
        self, address: Address, settings: Settings, borrowed: Optional[SharedHandles]
    ) -> None:
        self.tree = Tree(address, settings, borrowed)
        self.shared = self.tree.container.shared
        self._page = settings.names_a_request
        self._links_as_files = settings.links_as_files

    @staticmethod
    def obstacle() -> Optional[str]:
        try:
            library.load()
        except OSError as error:
            return str(error)
        return None

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        node = self.tree.fresh_directory(directory)
        identity, shards, resume = part or _Rest(node.identity, range(node.shard_count()))
        if identity != node.identity:
            raise OSError(errno.ESTALE, Message("replaced while it was being listed", "list again"))
        anchor = Anchor.from_buffer_copy(resume) if resume else node.start_of(shards[0])
        pages: List[bytes] = []
        while shards:
            request.heartbeat.beat()
            pages.append(node.next_names(anchor, self._page))
            is_large = anchor.type != ANCHOR_END
            if not is_large:
                shards = shards[1:]
                anchor = node.start_of(shards[0]) if shards else anchor
            others_can_help = is_large and len(shards) > 1 and request.walkers > 1
            if (others_can_help or len(pages) >= _REQUESTS_A_SCAN) and not anchor.pointer:
                break
        if shards:
            yield Part(_Rest(identity, shards[:1], bytes(anchor)))
            step = -(-len(shards) // _MOST_PARTS)
            for start in range(1, len(shards), step):
                yield Part(_Rest(identity, shards[start : start + step]))
        # One batch lets the walker see how many entries need a stat, and share them out.
        names = b"".join(pages)
        kinds = bytes([UNKNOWN]) * names.count(0)
        yield Entries(directory, names, kinds, handle=_handle_of(node, request))

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        directory, names = self.tree.directory(run.directory), unpack(run.names)
        kinds, versions, errors = bytearray(), [], {}
        for at, found in enumerate(self._describe(directory, names, request)):
            missing = GONE
            if isinstance(found, tuple) and found[0] == LINK:
                if self._links_as_files:
                    found = _caught(self._as_file, directory, names[at], request)
                elif request.follow_symlinks:
                    found = _caught(self._follow, directory, names[at], request)
                    missing = BROKEN_LINK
                request.heartbeat.beat()
            if isinstance(found, OSError):
                absent = _LEADS_NOWHERE if missing == BROKEN_LINK else (errno.ENOENT,)
                kind = missing if found.errno in absent else FAILED
                if kind != GONE:
                    errors[at] = found
                found = kind, NO_VERSION
            elif isinstance(found, Exception):
                raise found
            kinds.append(found[0])
            if request.stat:
                versions.append(found[1])
        sizes = pack_numbers([version.size for version in versions])
        mtimes = pack_numbers([version.mtime for version in versions])
        handle = _handle_of(directory, request)
        return Entries(run.directory, run.names, bytes(kinds), sizes, mtimes, handle), errors

    def _describe(self, directory: Node, names: List[bytes], request: ScanRequest) -> List[Any]:
        """Return each entry's kind and version, or its error."""
        beat, with_version = request.heartbeat.beat, request.stat
        if knows_layout(directory):
            batch = Batch(lambda slot, name: describe(slot, directory, name, with_version), names)
            return batch.results(beat)
        found = []
        for name in names:
            found.append(_caught(self._look_up, directory, name, request))
            beat()
        return found

    def _look_up(self, directory: Node, name: bytes, request: ScanRequest) -> Tuple[int, Version]:
        status = Status()
        mode = directory.look_up(name, status if request.stat else None)
        if mode == stat.S_IFDIR:
            return LINKED_DIRECTORY if directory.open(name)[1] else DIRECTORY, NO_VERSION
        return FILE if mode == stat.S_IFREG else LINK, _version(status)

    def _follow(self, directory: Node, name: bytes, request: ScanRequest) -> Tuple[int, Version]:
        target = self.tree.child(directory, name)
        if target.kind == stat.S_IFDIR:
            return LINKED_DIRECTORY, NO_VERSION
        return FILE, _version(target.status()) if request.stat else NO_VERSION

    def _as_file(self, directory: Node, name: bytes, request: ScanRequest) -> Tuple[int, Version]:
        """Its size is that of its text. Its mtime is its target's, which the local cache checks."""
        target = _caught(self._follow, directory, name, request)
        mtime = 0 if isinstance(target, OSError) else target[1].mtime
        return FILE, Version(len(directory.open(name)[0].link_target()), mtime)

    def probe(self, directory: bytes) -> DirectoryStatus:
        node, stamp = self.tree.fresh_directory(directory), None
        if node.shard_count() == 1:  # Its times show the changes in only one of its shards.
            status = node.status()
            stamp = nanoseconds(status.mtime), nanoseconds(status.ctime)
        return DirectoryStatus(node.identity, stamp, lasting_identity=_lasting_identity(node))

    def identities_above(self, directory: bytes) -> List[Hashable]:
        identities: List[Hashable] = []
        above = self.tree.directory(directory).parent
        while above is not None:
            identities.append(above.identity)
            above = above.parent
        while directory:  # These differ from the parents if the path passes through a link.
            directory = split(directory)[0]
            identities.append(self.tree.directory(directory).identity)
        return identities

    def open(self, path: bytes) -> OpenFile:
        return ArrayFile(LookedUpArray(self.tree.entry(path)))

    def has_entries(self, directory: bytes) -> bool:
        return bool(self.tree.fresh_directory(directory).next_names(Anchor(), 1))

    def make_directory(self, directory: bytes, object_class: Optional[str]) -> None:
        parent, name = split(directory)
        number = class_number(object_class) if object_class else 0
        self.tree.directory(parent).make_directory(name, number)

    def write(self, path: bytes, data: bytes) -> None:
        directory, name = split(path)
        self.tree.directory(directory).write_file(name, data)


def _caught(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except OSError as error:
        return error


def class_number(object_class: str) -> int:
    """Return 0 for a name that DAOS does not know."""
    return int(library.load().daos_oclass_name2id(object_class.encode("ascii", "replace")))
