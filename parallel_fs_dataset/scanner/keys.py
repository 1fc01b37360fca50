"""Look up, cut, rank and hash packed paths. ``portable_keys`` documents each function."""

from typing import TYPE_CHECKING

from . import NAME
from . import portable_keys as _active
from .portable_keys import CUT_FIRST_DOT as CUT_FIRST_DOT
from .portable_keys import CUT_LAST_DOT as CUT_LAST_DOT
from .portable_keys import CUT_LAST_SLASH as CUT_LAST_SLASH
from .portable_keys import SLASH_FIRST as SLASH_FIRST
from .portable_keys import Sections as Sections

if not TYPE_CHECKING and NAME == "C":
    from . import _native as _active

cut_paths = _active.cut_paths
ending_with = _active.ending_with
find_rows = _active.find_rows
hash_keys = _active.hash_keys
natural_keys = _active.natural_keys
paths_at = _active.paths_at
rank_keys = _active.rank_keys
sort_paths = _active.sort_paths
