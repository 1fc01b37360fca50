"""The default driver. It reads names in pages, and looks an entry up only where it must.

DAOS gives a thousand names a request, but no types. So entries are UNKNOWN, and the walker asks
about those that its filters leave in doubt, on as many walkers as there are. A large directory is
also split by shard, and a long shard goes on from an anchor in a later task.
"""

from __future__ import generator_stop

import errno
import stat
from typing import Any, Dict, Hashable, Iterator, List, NamedTuple, Optional, Tuple, Union

from ...errors import Message, system_error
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
from ..lister import DirectoryStatus, Entries, Part, ScanRequest
from . import library
from .address import Address
from .driver import Driver, OpenFile, Settings
from .handles import File, Node, TypeLookup
from .library import ANCHOR_END, Anchor, Status, nanoseconds
from .path_resolution import Tree, split

_REQUESTS_A_SCAN = 32
_MOST_PARTS = 64
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class _Rest(NamedTuple):
    identity: Hashable  # of the directory, since an anchor is valid in no other
    shards: range
    anchor: bytes = b""  # within the first of them


class LibdfsDriver(Driver):
    holds_gil = False

    def __init__(self, address: Address, settings: Settings) -> None:
        self._tree = Tree(address, settings)
        self._page = settings.names_a_request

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
        node = self._tree.fresh_directory(directory)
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
        yield Entries(directory, names, bytes([UNKNOWN]) * names.count(0))

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        directory = self._tree.directory(run.directory)
        status = Status()
        lookup = TypeLookup(directory, status if request.stat else None)
        kinds, sizes, mtimes, errors = bytearray(), [], [], {}
        for at, name in enumerate(unpack(run.names)):
            found, mode = status, None
            try:
                mode = lookup.kind(name)
                if mode == stat.S_IFREG:
                    kind = FILE
                elif mode == stat.S_IFDIR:
                    kind = LINKED_DIRECTORY if directory.open(name)[1] else DIRECTORY
                elif request.follow_symlinks:
                    kind, found = self._follow(directory, name, request.stat)
                else:
                    kind = LINK
            except OSError as error:
                if mode != stat.S_IFLNK:
                    kind = GONE if error.errno == errno.ENOENT else FAILED
                else:
                    kind = BROKEN_LINK if error.errno in _LEADS_NOWHERE else FAILED
                if kind != GONE:
                    errors[at] = error
            request.heartbeat.beat()
            kinds.append(kind)
            if request.stat:
                sizes.append(found.size)
                mtimes.append(nanoseconds(found.mtime))
        columns = pack_numbers(sizes), pack_numbers(mtimes)
        return Entries(run.directory, run.names, bytes(kinds), *columns), errors

    def _follow(self, directory: Node, name: bytes, with_status: bool) -> Tuple[int, Status]:
        target = self._tree.child(directory, name)
        if target.kind == stat.S_IFDIR:
            return LINKED_DIRECTORY, Status()
        return FILE, target.status() if with_status else Status()

    def probe(self, directory: bytes) -> DirectoryStatus:
        node = self._tree.fresh_directory(directory)
        if node.shard_count() > 1:  # Its times show the changes in only one of its shards.
            return DirectoryStatus(node.identity, None)
        status = node.status()
        stamp = nanoseconds(status.mtime), nanoseconds(status.ctime)
        return DirectoryStatus(node.identity, stamp)

    def identities_above(self, directory: bytes) -> List[Hashable]:
        identities = []
        above = self._tree.directory(directory).parent
        while above is not None:
            identities.append(above.identity)
            above = above.parent
        while directory:  # These differ from the parents if the path passes through a link.
            directory = split(directory)[0]
            identities.append(self._tree.directory(directory).identity)
        return identities

    def open(self, path: bytes) -> OpenFile:
        node = self._tree.entry(path)
        if node.kind == stat.S_IFDIR:
            raise system_error(errno.EISDIR)
        return File(node)

    def has_entries(self, directory: bytes) -> bool:
        return bool(self._tree.fresh_directory(directory).next_names(Anchor(), 1))

    def make_directory(self, directory: bytes, object_class: Optional[str]) -> None:
        parent, name = split(directory)
        number = class_number(object_class) if object_class else 0
        self._tree.directory(parent).make_directory(name, number)

    def write(self, path: bytes, data: bytes) -> None:
        directory, name = split(path)
        self._tree.directory(directory).write_file(name, data)


def class_number(object_class: str) -> int:
    """Return 0 for a name that DAOS does not know."""
    return int(library.load().daos_oclass_name2id(object_class.encode("ascii", "replace")))
