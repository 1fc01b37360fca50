"""Resolve paths as a dfuse mount would.

libdfs can do less: it refuses a link through ``../..``, and shows a directory that links to
another container as empty. So paths are walked here, one name at a time. Directories stay open,
which leaves one lookup for each file.
"""

import errno
import re
import stat
from typing import Dict, Optional, Tuple

from ...errors import Message, message_of, system_error
from .address import Address
from .driver import Settings, SharedHandles, process_lock
from .handles import Container, Node

_MOST_LINKS = 40
_CONTAINER_LINK = re.compile(rb"DAOS\.(\w+)://([0-9a-fA-F-]{36})/([0-9a-fA-F-]{36})")


def split(path: bytes) -> Tuple[bytes, bytes]:
    """Return the directory that holds a file or directory, and its name there."""
    directory, slash, name = path.rstrip(b"/").rpartition(b"/")
    return directory + slash, name


class Tree:
    def __init__(
        self, address: Address, settings: Settings, borrowed: Optional[SharedHandles] = None
    ) -> None:
        self._settings = settings
        self.container = Container(address.pool, address.container, settings.writable, borrowed)
        self._top = self.container.top()
        self._linked: Dict[bytes, Container] = {}
        self._directories: Dict[bytes, Node] = {}

    def directory(self, path: bytes) -> Node:
        """Return a directory, which may have been open for some time."""
        names, known = [], path
        node = self._directories.get(known)
        while node is None and known:
            known, name = split(known)
            names.append(name)
            node = self._directories.get(known)
        node = node or self._top
        for name in reversed(names):
            known += name + b"/"
            node = self._keep(known, self.child(node, name))
        return node

    def fresh_directory(self, path: bytes) -> Node:
        """Return the directory that has this path now."""
        return self._keep(path, self.entry(path)) if path else self._top

    def entry(self, path: bytes) -> Node:
        """Open what the path leads to."""
        directory, name = split(path)
        was_open = directory in self._directories
        try:
            return self.child(self.directory(directory), name)
        except FileNotFoundError:
            if not was_open:
                raise
        self._directories.clear()  # one of them may have been replaced
        return self.child(self.directory(directory), name)

    def child(self, directory: Node, name: bytes) -> Node:
        """Open an entry, following links of both kinds."""
        node, pending, links = directory, [name], 0
        while pending:
            name = pending.pop()
            if node.kind != stat.S_IFDIR:
                raise system_error(errno.ENOTDIR)
            if name == b"..":
                if node.parent is None:
                    raise OSError(errno.ENOENT, "its target is outside the container")
                node = node.parent
            elif name not in (b"", b"."):
                found, container_link = node.open(name)
                if found.kind != stat.S_IFLNK:
                    node = self._container(container_link).top(node) if container_link else found
                    continue
                target, links = found.link_target(), links + 1
                if target.startswith(b"/"):
                    raise OSError(errno.ENOENT, "its target is absolute, so outside the container")
                if links > _MOST_LINKS:
                    raise system_error(errno.ELOOP)
                pending += reversed(target.split(b"/"))
        return node

    def leaves_container(self, directory: bytes) -> bool:
        return self.fresh_directory(directory).container is not self.container

    def _keep(self, path: bytes, node: Node) -> Node:
        if node.kind != stat.S_IFDIR:
            raise system_error(errno.ENOTDIR)
        if len(self._directories) >= self._settings.directories_kept:
            self._directories.clear()
        self._directories[path] = node
        return node

    def _container(self, link: bytes) -> Container:
        match = _CONTAINER_LINK.fullmatch(link)
        if not match or match.group(1) != b"POSIX":
            shown = link.decode("ascii", "replace")
            raise OSError(errno.ENOTSUP, f"links to {shown!r}, which is no POSIX container")
        with process_lock():
            if link not in self._linked:
                pool, name = match.group(2).decode(), match.group(3).decode()
                try:
                    self._linked[link] = Container(pool, name, self._settings.writable)
                except OSError as error:
                    said = message_of(error)
                    cause = f"links to another container, and {said.cause}"
                    raise OSError(error.errno, Message(cause, said.advice)) from None
            return self._linked[link]
