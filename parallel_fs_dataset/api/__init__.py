"""The public names, as thin shells. ``wrap`` makes a FileIndex of a view; ``unwrap`` undoes it."""

from .file_index import FileGroups, FileIndex, unwrap, wrap

__all__ = ["FileGroups", "FileIndex", "unwrap", "wrap"]
