"""Keep links to folders from making a walk endless: by a loop, or by ever more routes."""

import contextlib
import errno
import functools
from typing import Callable, Dict, Hashable, Iterable, List, Optional, Set, Tuple

from ..backends.lister import Lister
from ..errors import Message, Text, text
from ..system.heartbeat import Heartbeat

_NESTED_LINKS = 4  # fewer are common, as where each sample links to one shared folder
_MOST_REPEATS = 2000


def _ancestors(directory: bytes) -> List[bytes]:
    """Return the directories that hold this one, nearest first."""
    ends = [0, *(at + 1 for at, byte in enumerate(directory[:-1]) if byte == ord("/"))]
    return [directory[:end] for end in reversed(ends)]


class SymlinkLoops:
    """Only links can make a loop, so a tree without them pays for no probe."""

    def __init__(self, lister: Lister, heartbeat: Heartbeat) -> None:
        self._lister = lister
        self._heartbeat = heartbeat
        self._identity = functools.lru_cache(maxsize=4096)(self._probe)
        self._above_root = functools.lru_cache(maxsize=1)(lister.identities_above_root)

    def _probe(self, directory: bytes) -> Optional[Hashable]:
        probe = self._lister.probe(directory)
        self._heartbeat.beat()
        return probe and probe.identity

    def without_loops(self, links: Iterable[bytes]) -> Dict[bytes, Hashable]:
        """Return the identity of each link's target, leaving out links to their own ancestors."""
        followed: Dict[bytes, Hashable] = {}
        for link in links:
            self._heartbeat.start(link)
            target = None
            with contextlib.suppress(OSError):  # walking it will fail too, and report that
                target = self._probe(link)
            if target is None or not (
                target in self._above_root() or target in map(self._identity, _ancestors(link))
            ):
                followed[link] = target
        return followed


class RouteLimit:
    """Ends a listing in which links lead to the same folders by more and more routes.

    N folders that all link to each other have about N! routes between them, and none is a loop.
    """

    def __init__(self, full_path: Callable[[bytes], str]) -> None:
        self._full_path = full_path
        self._links: Set[bytes] = set()
        self._first_routes: Dict[Hashable, bytes] = {}
        self._repeats = 0

    def add(self, followed_links: Iterable[Tuple[bytes, Hashable]]) -> None:
        for link, target in followed_links:
            self._links.add(link)
            first = self._first_routes.setdefault(target, link)
            if target is not None and first != link:
                depth = 1 + len(self._links.intersection(_ancestors(link)))
                self._repeats += depth >= _NESTED_LINKS
                if self._repeats > _MOST_REPEATS:
                    raise self._error(link, first)

    def _error(self, link: bytes, first: bytes) -> OSError:
        cause = (
            f"this link leads to the same folder as {self._full_path(first)!r}, and over"
            f" {_MOST_REPEATS:,} routes of {_NESTED_LINKS} or more links lead to folders that are"
            " listed already"
        )
        flag = Text("follow_symlinks=False", "--no-follow-symlinks")
        advice = text("exclude the links between these folders, or pass {}", flag)
        return OSError(errno.ELOOP, Message(cause, advice), self._full_path(link))
