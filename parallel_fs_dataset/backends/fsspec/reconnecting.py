"""A server that keeps one connection for each client, and closes it when it has been idle."""

import abc
import contextlib
import errno
import functools
import socket
from typing import Any, Callable, Hashable, Optional, Set, TypeVar, cast

from ...errors import Message
from ..lister import DirectoryStatus
from ..remote.errors import Diagnosis, diagnose, one_line
from .generic import FsspecStorage

Method = TypeVar("Method", bound=Callable[..., Any])


class ServerStorage(FsspecStorage):
    def _is_disconnection(self, error: BaseException) -> bool:
        """Tell whether the error has left the connection closed, or in an unknown state."""
        return isinstance(error, (EOFError, ConnectionError, socket.timeout))

    def _diagnose(self, error: BaseException) -> Optional[Diagnosis]:
        if isinstance(error, EOFError):
            cause = f"the server closed the connection ({one_line(error)})"
            return errno.ECONNRESET, Message(cause, "check the server")
        return diagnose(error)

    @abc.abstractmethod
    def _real_path(self, name: str) -> str:
        """Return the server's path for a directory, with links resolved if it can."""

    def _identity(self, name: str) -> str:
        return self._real_path(name)

    def probe(self, directory: bytes) -> DirectoryStatus:
        with self._guard(directory):
            return DirectoryStatus(self._identity(self._name(directory)), None)

    def identities_above_root(self) -> Set[Hashable]:
        identities: Set[Hashable] = set()
        with self._guard(b""):
            components = self._real_path(self._name(b"")).split("/")
        for depth in range(1, len(components)):
            with contextlib.suppress(OSError), self._guard(b""):  # it may be closed to us
                identities.add(self._identity("/".join(components[:depth]) or "/"))
        return identities


def reconnecting(method: Method) -> Method:
    """Run a method in its turn on the connection, and once more on a new one if that was lost."""

    def attempt(self: ServerStorage, *arguments: Any) -> Any:
        try:
            return method(self, *arguments)
        except Exception as error:
            if self._connection.peek() is not None and self._is_disconnection(error):
                self._connection.drop()
            raise

    @functools.wraps(method)
    def wrapper(self: ServerStorage, *arguments: Any) -> Any:
        with self._locked():
            was_connected = self._connection.peek() is not None
            try:
                return attempt(self, *arguments)
            except Exception:
                if not was_connected or self._connection.peek() is not None:
                    raise
            return attempt(self, *arguments)

    return cast(Method, wrapper)
