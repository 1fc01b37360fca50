"""Replace a file so that every reader, after any crash, finds the old one whole or the new one.

The old file is never written to, so a process that has it open or mapped is not disturbed. Several
writers may race: each has a temporary file of its own, and the last to finish wins.
"""

import contextlib
import os
import stat
from typing import BinaryIO, Iterator, Optional, Union

from . import kernel

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

_OWN_FILES = "/proc/self/fd"
_ACLS = ("system.posix_acl_access", "system.nfs4_acl")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` unless the block raises.

    A link is followed. Owner, group and permissions are kept. A device or a pipe is written to.
    """
    shown = os.fsdecode(path)
    try:
        old: Optional[os.stat_result] = kernel.call(os.stat, shown)
    except FileNotFoundError:
        old = None
    if shown.endswith("/") or not (old is None or stat.S_ISREG(old.st_mode)):
        with open(shown, "wb", opener=kernel.opener) as file:
            yield file
        return
    target = kernel.path(os.path.realpath(shown))
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".pfsd-{os.urandom(8).hex()}.tmp")
    with _naming(shown):
        unnamed = _open_unnamed(folder)
        file = open(temporary, "xb") if unnamed is None else open(unnamed, "wb")  # noqa: SIM115
    try:
        if old is not None:
            _copy_permissions(target, old, file.fileno())
        yield file
        with _naming(shown):
            file.flush()
            os.fsync(file.fileno())
            if unnamed is not None:
                # The unused src_dir_fd makes Python call linkat, which can follow the link.
                os.link(f"{_OWN_FILES}/{unnamed}", temporary, src_dir_fd=unnamed)
            file.close()
            os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):  # a full disk fails again, and would hide the cause
            file.close()
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_folder(folder)


def _copy_permissions(source: str, status: os.stat_result, descriptor: int) -> None:
    """Copy what is allowed: only root may set the owner, and only a member the group."""
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, status.st_gid)
        os.fchown(descriptor, status.st_uid, -1)
    with contextlib.suppress(OSError):  # after the owner, whose change clears the set-ID bits
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
    for name in _ACLS:
        with contextlib.suppress(OSError, AttributeError):
            os.setxattr(descriptor, name, os.getxattr(source, name))


def _open_unnamed(folder: str) -> Optional[int]:
    """Open a file that a kill does not leave behind, where the file system has such files."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OWN_FILES):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    """Name the user's file in an error, and not the temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _sync_folder(folder: str) -> None:
    with contextlib.suppress(OSError):  # not every file system can sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
