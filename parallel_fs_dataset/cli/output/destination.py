"""Where results go. A write is whole or it raises, and its error names the destination.

Nothing is buffered here, so a walker that forks meanwhile has nothing to write a second time, and
no error is left to surface while Python exits.
"""

import contextlib
import errno
import fcntl
import os
import select
import signal
import sys
from typing import Any, Callable, Iterator, Optional, TypeVar, Union

from ...backends.reader import Progress, no_progress
from ...backends.remote_file import RemoteFile
from ...errors import ListingStalledError, explain
from ...pool.calls import call_with_deadline
from ...system import kernel
from ..exits import TERMINATED, ClosedPipeError

_SET_SIZE, _GET_SIZE = 1031, 1032  # F_SETPIPE_SZ and F_GETPIPE_SZ, which fcntl has from 3.10
_USUAL_PIPE, _WIDE_PIPE = 1 << 16, 1 << 20
_CLEANUP_SECONDS = 1  # after a stall, when the mount is likely to be dead

T = TypeVar("T")

_ADVICE = {
    errno.ENOSPC: "free some space, or write elsewhere",
    errno.EDQUOT: "free some of your quota, or write elsewhere",
    errno.ENOENT: "make its folder first",
    errno.EISDIR: "give -o a file's name",
    errno.EBADF: "redirect it to a file or a pipe",
}


def explained(error: OSError, name: str) -> OSError:
    """Give a write error its path and advice."""
    return explain(error, name, _ADVICE.get(error.errno or 0, "write elsewhere"))


@contextlib.contextmanager
def writing_to(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise ClosedPipeError from None
    except OSError as error:
        explained(error, name)
        raise


class Output:
    def __init__(self, descriptor: int, name: str, timeout: Optional[float] = None) -> None:
        self._descriptor = descriptor
        self._name = name
        self._timeout = timeout
        self._is_widened = False
        self.is_terminal = os.isatty(descriptor)

    def _widen(self) -> None:
        """Enlarge a pipe, so that its reader can work on one chunk while the next is made."""
        self._is_widened = True
        with contextlib.suppress(OSError):  # not a pipe, or the size is over the user's limit
            if sys.platform == "linux" and fcntl.fcntl(self._descriptor, _GET_SIZE) < _WIDE_PIPE:
                fcntl.fcntl(self._descriptor, _SET_SIZE, _WIDE_PIPE)

    def write(self, data: bytes) -> None:
        if len(data) > _USUAL_PIPE and not self._is_widened:
            self._widen()
        _within(self._timeout, self._name, lambda _: self._write_all(memoryview(data)))

    def _write_all(self, rest: memoryview) -> None:
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:  # whoever shares the pipe has made it non-blocking
                select.select([], [self._descriptor], [])


def standard_output() -> Output:
    # If standard output was closed at start-up, descriptor 1 may now be another file.
    return Output(-1 if sys.stdout is None else 1, "standard output")


def show(text: str) -> None:
    """Print a report. Names in it must have been escaped."""
    standard_output().write(f"{text}\n".encode(sys.getfilesystemencoding(), "backslashreplace"))


def check_destination(path: Union[str, RemoteFile], timeout: Optional[float]) -> bool:
    """Fail now, and not after a listing of an hour, if the file plainly cannot be written.

    Return True if it is a device or a pipe, which may rightly keep its writer waiting.
    """
    if isinstance(path, RemoteFile):
        return False  # only writing would tell
    from ...pool.file_calls import call_on_file

    with writing_to(path):
        return call_on_file(lambda _: _check_local(path), path, timeout)


def _check_local(path: str) -> bool:
    given = kernel.path(path)
    if os.path.isdir(given) or path.endswith("/"):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(given) and not os.path.isfile(given):
        return True
    folder = os.path.dirname(os.path.realpath(path))
    kernel.call(os.stat, folder + "/")
    if not os.access(kernel.path(folder), os.W_OK):
        raise OSError(errno.EACCES, "its folder cannot be written to")
    return False


@contextlib.contextmanager
def opened(path: Union[str, RemoteFile, None], timeout: Optional[float]) -> Iterator[Output]:
    """Yield stdout, or a file that takes the place of ``path`` only if the block ends well."""
    if path is None or path in ("-", "/dev/stdout"):
        yield standard_output()
        return
    from ...system.atomic_write import replacing

    name = str(path)
    if check_destination(path, timeout):
        timeout = None
    with contextlib.ExitStack() as stack:
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _unwind)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        beats = [no_progress]  # the last is that of the step that uploads the file
        new = replacing(path) if isinstance(path, str) else path.replacing(lambda: beats[-1]())

        def commit(beat: Progress) -> None:
            beats.append(beat)
            new.__exit__(None, None, None)

        out = _within(timeout, name, lambda _: Output(new.__enter__().fileno(), name, timeout))
        try:
            yield out
        except BaseException as error:
            details = sys.exc_info()
            if timeout and isinstance(error, ListingStalledError):
                timeout = min(timeout, _CLEANUP_SECONDS)
            with contextlib.suppress(OSError):
                _within(timeout, name, lambda _: new.__exit__(*details))
            raise
        _within(timeout, name, commit)


def _within(timeout: Optional[float], name: str, action: Callable[[Progress], T]) -> T:
    """Do one step of writing to the destination, and raise if its storage has stopped answering."""
    with writing_to(name):
        return action(no_progress) if timeout is None else call_with_deadline(action, name, timeout)


def _unwind(*_: Any) -> None:
    """Raise on SIGTERM, so that a cancelled job removes its temporary file."""
    raise SystemExit(TERMINATED)
