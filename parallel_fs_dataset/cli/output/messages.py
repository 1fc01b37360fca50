"""All that goes to stderr. Each message is one line, whatever the names in it hold."""

import contextlib
import logging
import os
import sys
import warnings
from typing import Any, Sequence

from ...errors import in_flags, message_of
from ...listing.totals import SkippedPathsWarning
from .. import exits

_MOST_SKIPS_SHOWN = 20


def escape(text: str) -> str:
    """Escape the characters that a terminal would act on, hide or garble."""
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() else _escaped_character(one) for one in text)


def _escaped_character(character: str) -> str:
    code = ord(character)
    if 0xDC80 <= code <= 0xDCFF:  # how os.fsdecode keeps a byte that is not text
        return f"\\x{code - 0xDC00:02x}"
    return f"\\u{code:04x}" if 0x80 <= code <= 0xFF else ascii(character)[1:-1]


def escape_name(name: str) -> str:
    """Escape backslashes too, so that no two names look alike."""
    return escape(name.replace("\\", "\\\\"))


def escape_bytes(name: bytes) -> bytes:
    return os.fsencode(escape_name(os.fsdecode(name)))


def _write(line: str) -> None:
    if sys.stderr is not None:
        with contextlib.suppress(OSError):  # a failure of stderr cannot be reported
            over_the_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
            data = f"{over_the_bar}{line}\n".encode(sys.stderr.encoding, "backslashreplace")
            os.write(sys.stderr.fileno(), data)


def say(message: str) -> None:
    _write(f"pfsd: {escape(message)}")


def shows_progress(choice: Any) -> bool:
    return os.isatty(2) if choice is None else bool(choice)


def warn_of_newline(name: bytes) -> None:
    say(f"warning: {escape_name(os.fsdecode(name))}: its newline makes it two lines; use -0")


def describe(error: BaseException, advice: bool = True) -> str:
    """Return the path, the cause and the advice, with options named as flags."""
    if isinstance(error, OSError) and error.strerror:
        cause = in_flags(message_of(error) if advice else message_of(error).cause)
        return cause if error.filename is None else f"{_path(error)}: {cause}"
    if isinstance(error, MemoryError):
        return "out of memory; raise the job's limit, or use `pfsd list --unsorted`"
    text = in_flags(message_of(error))
    if isinstance(error, (OSError, ValueError, ImportError, Warning)) and text:
        return text
    return f"{type(error).__name__}: {text}; --verbose shows where"


def _path(error: OSError) -> str:
    name = error.filename
    return escape_name(os.fsdecode(name) if isinstance(name, bytes) else str(name))


def report(error: BaseException, verbose: bool) -> None:
    if verbose:
        import traceback

        details = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        for line in details.rstrip("\n").split("\n"):
            _write(escape(line))
    has_more = getattr(error, "diagnosis", "") and not verbose
    say(describe(error) + (" (--verbose shows what the walker was doing)" if has_more else ""))


def report_skips(errors: Sequence[OSError], verbose: bool) -> int:
    """Say what was skipped, and return the exit code that follows."""
    shown = errors if verbose else errors[:_MOST_SKIPS_SHOWN]
    for error in shown:
        say(f"skipped {describe(error, advice=False)}")
    if len(shown) < len(errors):
        say(f"skipped {len(errors) - len(shown):,} more; --verbose shows them all")
    return exits.SKIPPED if errors else exits.COMPLETE


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    say(f"warning: {in_flags(message_of(message))}")


def show_warnings_and_log(verbose: bool) -> None:
    warnings.showwarning = _show_warning
    warnings.filterwarnings("ignore", category=SkippedPathsWarning)  # report_skips says more
    # Notices such as "still waiting" are for someone who is watching.
    quiet = logging.WARNING if os.isatty(2) else logging.ERROR
    logger = logging.getLogger("parallel_fs_dataset")
    logger.addHandler(_Log())
    logger.setLevel(logging.INFO if verbose else quiet)
    logger.propagate = False
