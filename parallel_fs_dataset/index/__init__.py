"""The packed, sorted list of files, and the ways to make, store and search one."""

from .view import IndexView

__all__ = ["IndexView"]
