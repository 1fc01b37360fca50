"""Look up, cut, rank and hash packed paths. Other packages take ``scanner.keys`` from here."""

from ..scanner.keys import *  # noqa: F403
