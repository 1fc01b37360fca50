"""Tell a link to its own ancestor from a link to any other folder."""

import functools
from typing import Hashable, Optional

from ..backends.lister import Lister
from ..system.heartbeat import Heartbeat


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

    def is_loop(self, link: bytes) -> bool:
        self._heartbeat.start(link)
        try:
            target = self._probe(link)
        except OSError:
            return False  # walking it will fail too, and report that
        if target is None:
            return False
        ends = [0, *(at + 1 for at, byte in enumerate(link[:-1]) if byte == ord("/"))]
        return target in self._above_root() or any(
            self._identity(link[:end]) == target for end in reversed(ends)
        )
