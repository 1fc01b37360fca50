"""``on_sample_error="replace"``: give the next good sample in place of a bad one."""

from typing import Any, Callable

from ..reading import timed_out
from ..system.user_warnings import warn
from .failures import with_note

_FAILURES_IN_A_ROW = 20


def next_good(
    build: Callable[[int, bool], Any], position: int, length: int, error: Exception
) -> Any:
    """Return the first sample after a failed one that ``build`` can make.

    ``build`` is also told whether a read has timed out. One file can hang alone, so the next is
    then tried once, briefly, to see whether the rest of the storage answers.
    """
    failures, after_timeout = 1, False
    while True:
        if timed_out(error):
            if after_timeout:
                raise with_note(error, "the storage is down: the sample before timed out too")
            after_timeout = True
        if failures == min(_FAILURES_IN_A_ROW, length):
            note = f"{failures} sample(s) in a row failed; check the storage and the transform"
            raise with_note(error, note)
        warn(f"a bad sample is replaced by the next one: {type(error).__name__}: {error}")
        try:
            return build((position + failures) % length, after_timeout)
        except Exception as raised:
            error = raised
        failures += 1
