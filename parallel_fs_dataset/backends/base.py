"""The contract between a storage and the rest of the package.

A storage is picklable settings, which give a lister and a reader. Making one touches nothing; it
connects on first use, once in each process, and may then be called from several threads. It takes
paths as ``scanner.forms`` describes them, and fails with an ``OSError`` that holds no secret.
"""

import os
from abc import ABC, abstractmethod
from typing import Any, Callable, Mapping, Optional

from .lister import Lister
from .reader import Progress, Reader


class Storage(ABC):
    root: str  # absolute, and without secrets: it is shown and saved
    suffix = ""  # what follows a relative path in a full one: the rest of a chained URL
    container: "Optional[Storage]" = None  # for zip:// and tar://: the archive's own storage

    options: Optional[Mapping[str, Any]] = None  # ``storage_options``, where the root is a URL

    start_method: Optional[str] = None  # set where the default, fork, is not safe
    threads_help = True  # False where a call holds the GIL, or one connection serialises calls

    def path(self, relative: bytes) -> str:
        """Return the full path of a file or directory, as users see it."""
        if not relative:
            return self.root
        trimmed = relative[:-1] if relative.endswith(b"/") else relative
        return self.prefix + os.fsdecode(trimmed) + self.suffix

    @property
    def prefix(self) -> str:
        """What stands before a relative path in a full one."""
        return self.root if self.root.endswith("/") else self.root + "/"

    @property
    def location(self) -> str:
        """The root and all else that says which data it names, such as an endpoint. No secret."""
        return self.root

    @property
    @abstractmethod
    def lister(self) -> Lister: ...

    @property
    @abstractmethod
    def reader(self) -> Reader: ...

    def writer(self) -> "Writer":
        raise ValueError(f"{self.root}: cannot write there; give a folder or a bucket")

    def connector_for_children(self) -> Optional[Callable[[], None]]:
        """Return a call that connects, if the processes that this one starts can share its work.

        It blocks for as long as the storage gives no answer.
        """
        return None if self.container is None else self.container.connector_for_children()

    def client(self) -> Mapping[str, Any]:
        """Return the versions and settings of a client that is no Python package, for a report."""
        return {}

    def close(self) -> None:  # noqa: B027 - not every storage has a connection
        """Let go of this process's connection. A later call connects again."""


class Writer(ABC):
    """Writes files. Paths are relative to the root, which is ``""``."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Tell whether the root is missing, or holds nothing."""

    @abstractmethod
    def make_directory(self, relative: str) -> None:
        """Make a directory and those above it. It may be there already."""

    @abstractmethod
    def write(self, relative: str, data: bytes) -> None:
        """Write a whole file into a directory that has been made."""

    def replace_root(self, local_path: str, progress: Progress) -> None:
        """Make the root a copy of a local file. A reader finds the old file or the new, whole."""
        raise ValueError("a file cannot be replaced on this storage; give a local path or a bucket")

    def close(self) -> None:  # noqa: B027
        """Let go of this process's connection."""
