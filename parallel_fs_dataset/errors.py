"""Give a next step to the errors that a limit on the process causes, and not the storage."""

import contextlib
import errno
from typing import Iterator, Optional

NEXT_STEPS = {
    errno.EFBIG: "raise ulimit -f, which also limits the files in memory that hold an index",
    errno.EMFILE: "raise ulimit -n",
    errno.ENFILE: "close other programs, or raise fs.file-max",
    errno.ENOMEM: "raise ulimit -v, or the job's memory limit",
    errno.EAGAIN: "raise ulimit -u, or use fewer walkers",  # from fork
}


@contextlib.contextmanager
def explaining_limits(path: Optional[str] = None) -> Iterator[None]:
    """Complete such an error in place, unless it names a file of its own."""
    try:
        yield
    except OSError as error:
        if error.errno in NEXT_STEPS and error.filename is None:
            if "; " not in str(error.strerror):
                error.strerror = f"{error.strerror}; {NEXT_STEPS[error.errno]}"
                error.args = (error.errno, error.strerror)
            if path is not None:
                error.filename = path
        raise
