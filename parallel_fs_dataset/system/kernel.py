"""Reach files through the kernel, even where DAOS's libpil4dfs is preloaded.

That library takes over the C library's calls on any path that starts with a dfuse mount point. It
returns descriptors that the kernel does not know, and it sees a link to another container as an
empty directory. It goes by the text of a path, so it leaves alone the same file under a name in
/proc. It also turns a descriptor back into a path, so ``fstat`` and ``dir_fd`` need such names too.

Without the library, these functions do just what those of ``os`` do. scanner/directory.c has the
same duty in C.
"""

import contextlib
import os
from typing import Any, AnyStr, Callable, Optional, TypeVar

T = TypeVar("T")


def _has_pil4dfs() -> bool:
    """LD_PRELOAD would not tell, as a program may link the library or change the variable."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        return b"/libpil4dfs" in mappings.read()
    return False


INTERCEPTED = _has_pil4dfs()


def path(name: AnyStr, dir_fd: Optional[int] = None) -> AnyStr:
    """Return what to pass in place of this name, along with the same ``dir_fd``."""
    if not INTERCEPTED or (not name and dir_fd is None):
        return name
    if os.path.isabs(name):
        start = "/proc/self/root"
    else:
        start = "/proc/self/cwd/" if dir_fd is None else f"/proc/self/fd/{dir_fd}/"
    return (start if isinstance(name, str) else start.encode()) + name


def call(function: Callable[..., T], name: AnyStr, *arguments: Any, **keywords: Any) -> T:
    """Call a function whose first argument is a path. An error has the name as it was given."""
    if not INTERCEPTED:
        return function(name, *arguments, **keywords)
    try:
        return function(path(name, keywords.get("dir_fd")), *arguments, **keywords)
    except OSError as error:
        error.filename = name
        raise


def opener(name: Any, flags: int) -> int:
    """Return a descriptor. This also serves as the ``opener`` of the built-in ``open``."""
    return call(os.open, os.fspath(name), flags, 0o666)


def temporary_folder() -> str:
    """Return the ``dir`` for ``tempfile``. TMPDIR may be on dfuse."""
    import tempfile

    return path(tempfile.gettempdir())


def fstat(descriptor: int) -> os.stat_result:
    return os.stat(f"/proc/self/fd/{descriptor}") if INTERCEPTED else os.fstat(descriptor)
