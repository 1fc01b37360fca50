"""The public names, as thin shells. ``wrap`` makes a FileIndex of a view; ``unwrap`` undoes it."""

from .file_index import FileIndex, unwrap, wrap

__all__ = ["FileIndex", "unwrap", "wrap"]
