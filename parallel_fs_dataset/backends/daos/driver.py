"""The interface of the libdfs and pydaos drivers, and the errors that they share.

A driver is one process's connection to one container, which ends after the last reference to
it has gone. Its paths start at the container's top, without a leading slash. Its errors name no
path: the back end adds that.
"""

import errno
import os
import threading
from typing import Any, Dict, Hashable, Iterator, List, NamedTuple, Optional, Tuple, Union

from ...errors import Message, system_error
from ...system.per_process import PerProcess
from ..lister import DirectoryStatus, Entries, Part, ScanRequest
from .address import Address

_CHECK_THE_AGENT = (
    "check that daos_agent runs and reaches the servers,"
    " and that DAOS_AGENT_DRPC_DIR names the folder of its socket"
)
_CONNECT_ERRORS = {
    errno.ENOENT: ("DAOS has no {}", "see `daos pool list` and `daos cont list POOL`"),
    errno.EPERM: ("the ACL of {} refuses this user", "ask its owner for read access"),
    errno.EINVAL: ("cannot open {} as files", "the container's type must be POSIX"),
    errno.ETIMEDOUT: (
        "no answer from the DAOS servers for {}",
        "check them with `dmg system query`",
    ),
}

_connecting: PerProcess[None] = PerProcess()


def process_lock() -> threading.RLock:
    """Return the lock that guards connecting. A forked child gets a new one."""
    return _connecting.lock


class Settings(NamedTuple):
    names_a_request: int = 1024
    directories_kept: int = 65536  # open, to save looking them up for each file
    writable: bool = False
    links_as_files: bool = False  # as pydaos lists them, whatever they lead to


class SharedHandles(NamedTuple):
    """A connection in the form that another process can use, for as long as its owner keeps it."""

    owner: int  # a process id
    uuid: bytes  # the container's
    pool: bytes
    container: bytes
    mount: bytes


class OpenFile:
    size: int  # as last seen

    def read(self, offset: int, most: int) -> bytes:
        """Return fewer bytes only at the end. Raises ESTALE if the file has shrunk or gone."""
        raise NotImplementedError


class Driver:
    shared: Optional[SharedHandles] = None

    def __init__(
        self, address: Address, settings: Settings, borrowed: Optional[SharedHandles]
    ) -> None:
        raise NotImplementedError

    @staticmethod
    def obstacle() -> Optional[str]:
        """Say why this machine cannot use the driver, or return None. Asks no server."""
        raise NotImplementedError

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        raise NotImplementedError

    def stat_entries(
        self, run: Entries, request: ScanRequest
    ) -> Tuple[Entries, Dict[int, OSError]]:
        raise NotImplementedError

    def probe(self, directory: bytes) -> Optional[DirectoryStatus]:
        return None

    def identities_above(self, directory: bytes) -> List[Hashable]:
        return []

    def open(self, path: bytes) -> OpenFile:
        raise NotImplementedError

    def has_entries(self, directory: bytes) -> bool:
        raise NotImplementedError

    def make_directory(self, directory: bytes, object_class: Optional[str]) -> None:
        """Make it in a parent that exists. Raises FileExistsError."""
        raise NotImplementedError

    def write(self, path: bytes, data: bytes) -> None:
        raise NotImplementedError


def check(code: int) -> None:
    if code:
        raise system_error(code)


def changed_while_read() -> OSError:
    """The read engine and the walkers try again after this errno."""
    cause = "it was changed, replaced or removed while it was being read"
    return OSError(errno.ESTALE, Message(cause, "read it when its writer has finished"))


def no_agent(detail: str) -> OSError:
    cause = f"the DAOS client cannot start ({detail})"
    return OSError(errno.ECONNREFUSED, Message(cause, _CHECK_THE_AGENT))


def not_connected(code: int, what: str) -> OSError:
    """Explain a failure to open ``what``, such as ``"pool 'tank'"``."""
    code = errno.ETIMEDOUT if code == errno.EHOSTUNREACH else code
    other = f"cannot open {{}} ({os.strerror(code)})", "set D_LOG_FILE to see DAOS's reason"
    cause, advice = _CONNECT_ERRORS.get(code, other)
    return OSError(code, Message(cause.format(what), advice))
