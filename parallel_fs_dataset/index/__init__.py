"""The packed, sorted list of files, and the ways to make, store and search one."""

from .view import FileIndex

__all__ = ["FileIndex"]
