"""Replace a file so that every reader, after any crash, finds the old one whole or the new one.

The old file is never written to, so a process that has it open or mapped is not disturbed. Several
writers may race: each has a temporary file of its own, and the last to finish wins.
"""

import contextlib
import os
import stat
from typing import BinaryIO, Iterator, Optional, Union

Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

_OWN_FILES = "/proc/self/fd"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` unless the block raises.

    A link is followed, and permissions are kept. A device or a pipe is simply written to.
    """
    shown = os.fsdecode(path)
    try:
        mode: Optional[int] = os.stat(shown).st_mode
    except FileNotFoundError:
        mode = None
    if shown.endswith("/") or not (mode is None or stat.S_ISREG(mode)):
        with open(shown, "wb") as file:
            yield file
        return
    target = os.path.realpath(shown)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".pfsd-{os.urandom(8).hex()}.tmp")
    with _naming(shown):
        unnamed = _open_unnamed(folder)
        file = open(temporary, "xb") if unnamed is None else open(unnamed, "wb")  # noqa: SIM115
    try:
        if mode is not None:
            with contextlib.suppress(OSError):  # some file systems have no permissions
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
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
