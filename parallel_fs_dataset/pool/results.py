"""A task's result or exception, packed so that no failure can be lost on its way to the parent.

Pool takes a task's StopIteration for the end of all results, loses a worker to SystemExit, and
hangs on a result that will not unpickle. So workers never raise, and Pool carries only bytes.
"""

import contextlib
import pickle
import traceback
from typing import Any, Callable, List, Optional, Tuple

from ..errors import message_of
from . import large_pickle, log_forwarding

# A pickled result or Failure, its attachments, and pickled log records and warnings.
PackedResult = Tuple[bytes, List[bytes], bytes]


class RemoteTraceback(Exception):
    """The traceback that an error had where it was first raised."""


class Failure:
    """An exception in a form that always pickles."""

    def __init__(self, error: BaseException) -> None:
        self._summary = "".join(traceback.format_exception_only(type(error), error)).strip()
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        self._traceback = "\n" + "".join(lines).rstrip()
        self._pickled = b""
        with contextlib.suppress(Exception):
            self._pickled = pickle.dumps(error)
        self._system: Optional[Tuple[type, Optional[int], Optional[str], Optional[str]]] = None
        if isinstance(error, OSError):
            builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            code = error.errno if isinstance(error.errno, int) else None
            cause = None if error.strerror is None else message_of(error)
            filename = None if error.filename is None else str(error.filename)
            self._system = (builtin, code, cause, filename)

    def exception(self) -> Exception:
        """Return the same exception where that is possible and safe, or else the nearest."""
        error = None
        with contextlib.suppress(Exception):
            error = pickle.loads(self._pickled)
        if self._system is not None:
            builtin, code, cause, filename = self._system
            if not isinstance(error, OSError):
                error = builtin(code, cause or self._summary)
            if cause is not None:
                error.errno, error.strerror = code, cause
            if filename is not None:
                error.filename = filename
        # Raised again, these would end the caller's loop or program without a word.
        if not isinstance(error, Exception) or isinstance(error, StopIteration):
            error = RuntimeError(f"a walker raised {self._summary}")
        error.__cause__ = RemoteTraceback(self._traceback)
        return error


def attempt(action: Callable[[], Any]) -> Any:
    """Return what the action returns, or a Failure."""
    try:
        return action()
    except BaseException as error:
        return Failure(error)


def unwrap(result: Any) -> Any:
    if isinstance(result, Failure):
        raise result.exception()
    return result


def pack_result(result: Any) -> PackedResult:
    dumped = attempt(lambda: large_pickle.dump(result))
    pickled, attached = large_pickle.dump(dumped) if isinstance(dumped, Failure) else dumped
    return pickled, attached, log_forwarding.collect()


def unpack_result(packed: PackedResult) -> Any:
    pickled, attached, notices = packed
    log_forwarding.replay(notices)
    attached.reverse()
    try:
        result = large_pickle.load(pickled, lambda size: attached.pop())
    except Exception as error:
        raise RuntimeError(f"a walker's result cannot be unpickled: {error!r}") from error
    return unwrap(result)
