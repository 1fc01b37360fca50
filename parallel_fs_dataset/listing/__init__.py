"""From a root and options to a FileIndex: filters, the walker, and the sharing out of work."""

from .run import list_files

__all__ = ["list_files"]
