"""Warn from the user's own line, however many of this package's calls lie between."""

import sys
import warnings
from typing import Type

_NOT_THE_USERS = (__name__.partition(".")[0], "contextlib")


def warn(message: str, category: Type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
