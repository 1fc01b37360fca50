"""Our exceptions, and one way to give any error a path, a cause and advice.

A storage's own error must keep its class, so the fields cannot live on a class of ours. The path
is the error's ``filename``, and the other two are fields of its text, a ``Message``.
"""

import contextlib
import errno
import os
from typing import Any, Iterator, Optional, Tuple

LIMIT_ADVICE = {
    errno.EFBIG: "raise ulimit -f, which also limits the files in memory that hold an index",
    errno.EMFILE: "raise ulimit -n",
    errno.ENFILE: "close other programs, or raise fs.file-max",
    errno.ENOMEM: "raise ulimit -v, or the job's memory limit",
    errno.EAGAIN: "raise ulimit -u, or use fewer walkers",  # from fork
}
_ERRNO_OF_CLASS = {
    FileNotFoundError: errno.ENOENT,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
    PermissionError: errno.EACCES,
    TimeoutError: errno.ETIMEDOUT,
}


class WorkerDiedError(OSError):
    """An ``OSError``: a walker process, or another rank, ended during a listing.

    The message names the signal or exit code, and ``filename`` is the directory being listed.
    """

    __module__ = "parallel_fs_dataset"


class ListingStalledError(TimeoutError):
    """A ``TimeoutError``: one storage call took longer than ``stall_timeout``.

    ``filename`` is the path. ``diagnosis`` is text that says what the walker was doing: its state
    in the kernel, whether the GIL was stuck, and its Python stack.
    """

    __module__ = "parallel_fs_dataset"
    diagnosis = ""  # what the walker was doing, in lines

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.diagnosis}".rstrip()


class IndexFormatError(ValueError):
    """A ``ValueError``: a file is no saved index, is damaged, or is from a newer release."""

    __module__ = "parallel_fs_dataset"


class Text(str):
    """Text that names options as Python does. ``flags`` is the same text for the command."""

    flags: str

    def __new__(cls, python: str, flags: str = "") -> "Text":
        self = super().__new__(cls, python)
        self.flags = flags or python
        return self


def in_flags(words: object) -> str:
    return words.flags if isinstance(words, Text) else str(words)


def text(template: str, *parts: object) -> Text:
    """Like ``str.format``, but keep both spellings of each option, which an f-string would lose."""
    return Text(template.format(*parts), template.format(*map(in_flags, parts)))


def option(name: str, value: object = None) -> Text:
    """Name an option, with a value if one is given: ``walkers=0``, or ``--walkers 0``."""
    python = "" if value is None else f'"{value}"' if isinstance(value, str) else value
    argument = "" if value is None or value is True else f" {value}"
    return Text(f"{name}={python}", f"--{name.replace('_', '-')}{argument}")


class Message(Text):
    """What went wrong, and what to do about it. It is the text of an error or a warning."""

    cause: str
    advice: str

    def __new__(cls, cause: str, advice: str = "") -> "Message":
        whole = text("{}; {}" if advice else "{}", cause, advice)
        self = str.__new__(cls, whole)
        self.cause, self.advice, self.flags = cause, advice, whole.flags
        return self

    def __reduce__(self) -> Tuple[Any, ...]:
        return Message, (self.cause, self.advice)


def message_of(error: BaseException) -> Message:
    """Return an error's cause and advice, without its path. A foreign error has no advice."""
    words = getattr(error, "strerror", None) or next(iter(error.args), None)
    if not isinstance(words, Text):
        words = str(getattr(error, "strerror", None) or error)
    return words if isinstance(words, Message) else Message(words)


def system_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def explain(error: OSError, path: Optional[str], advice: str = "") -> OSError:
    """Give the error its path and an errno, in place, and this advice unless it has its own."""
    message = message_of(error)
    if not isinstance(error.errno, int):
        codes = (code for kind, code in _ERRNO_OF_CLASS.items() if isinstance(error, kind))
        error.errno = next(codes, errno.EIO)
        if message.strip("/") in (path or ""):  # drivers often give the path as the whole message
            message = Message(os.strerror(error.errno))
    error.strerror = Message(message.cause, message.advice or advice)
    if path is not None:
        error.filename = path
    if len(error.args) <= 2 and type(error).__module__ in ("builtins", __package__):
        error.args = (error.errno, error.strerror)  # so that it pickles with its filename
    return error


@contextlib.contextmanager
def explaining_limits(path: Optional[str] = None) -> Iterator[None]:
    """Explain an error that a limit on the process caused, unless it names a file of its own."""
    try:
        yield
    except OSError as error:
        if error.errno in LIMIT_ADVICE and error.filename is None:
            explain(error, path, LIMIT_ADVICE[error.errno])
        raise
