"""The listings behind one constructor call: as few as the subclass's overrides allow.

``find_classes`` and ``make_dataset`` have torchvision's signatures, with no room for listing
options, and the second is static. So the constructor keeps its Listings in a thread-local variable.
"""

from __future__ import generator_stop

import contextlib
import os
import threading
from typing import Any, Dict, Iterator, Mapping, Optional, Set, Tuple

from ....index import IndexView
from ....listing.options import Options, parse_options
from ....listing.run import list_with
from ....packed import unpack
from .given_index import GivenIndex

Suffixes = Tuple[str, ...]

_thread = threading.local()


def _selecting(options: Options, **changes: Any) -> Options:
    return options._replace(selection=options.selection._replace(**changes))


class Listings:
    def __init__(
        self, listing_options: Mapping[str, Any], given: Optional[GivenIndex] = None
    ) -> None:
        self._given = given
        options = parse_options({"hidden": True, **listing_options})
        self.options = _selecting(options, all_but_directories=True)
        self.folders_seen: Dict[str, Set[str]] = {}  # by root
        self._listed_ahead: Dict[str, IndexView] = {}

    @staticmethod
    def current() -> "Listings":
        """Return the Listings of this thread's running constructor, or one with the defaults."""
        return getattr(_thread, "listings", None) or Listings({})

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        before, _thread.listings = getattr(_thread, "listings", None), self
        try:
            yield
        finally:
            _thread.listings = before

    def given_for(self, root: str) -> Optional[GivenIndex]:
        """Return the index that stands in for a listing of this root, if there is one."""
        return self._given if self._given and self._given.index.root == root else None

    def list_ahead(self, root: str, suffixes: Suffixes) -> None:
        """Make one listing that serves both ``folders`` and ``files``."""
        self._listed_ahead[root] = list_with(root, _selecting(self.options, extensions=suffixes))

    def folders(self, root: str) -> Set[str]:
        """Return the names of the root's folders."""
        given, whole = self.given_for(root), self._listed_ahead.get(root)
        if given:
            names = given.folders()
        # A folder that was skipped is in no table, and must still take its number.
        elif whole is not None and not whole.errors:
            directories = filter(None, unpack(whole.table.sections["directories"]))
            names = set(map(os.fsdecode, {path.partition(b"/")[0] for path in directories}))
        else:
            # One directory needs one walker, and the cache is for the listing of the files.
            options = _selecting(self.options, folders_as_files=True, stat=False)
            walkers = 0 if options.walkers == 0 else 1
            options = options._replace(walkers=walkers, cache=False, progress=False)
            names = set(list_with(root, options).relpaths())
        self.folders_seen[root] = names
        return names

    def files(self, root: str, folders: Set[str], suffixes: Suffixes) -> IndexView:
        """List at least these top-level folders. The empty name stands for the root."""
        if root in self._listed_ahead:
            return self._listed_ahead.pop(root)
        # Naming no folder is faster, and keeps a cache's key the same when a class is added.
        wants_all = "" in folders or folders == self.folders_seen.get(root)
        only = () if wants_all else tuple(sorted(folders))
        return list_with(root, _selecting(self.options, extensions=suffixes, only_folders=only))
