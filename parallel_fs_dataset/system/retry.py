"""Try again after an error that may pass."""

from typing import Any, Callable, Iterable, Optional


class Retries:
    """A ``with`` block for each attempt, which swallows a transient error while pauses are left.

    The caller then waits for ``pause`` seconds, by sleeping or by awaiting, and loops.
    """

    def __init__(self, pauses: Iterable[float], is_transient: Callable[[Exception], bool]) -> None:
        self.pauses_left = list(pauses)
        self.pause = 0.0
        self._is_transient = is_transient

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: Any, error: Optional[BaseException], _traceback: Any) -> bool:
        if not (self.pauses_left and isinstance(error, Exception) and self._is_transient(error)):
            return False
        self.pause = self.pauses_left.pop(0)
        return True
