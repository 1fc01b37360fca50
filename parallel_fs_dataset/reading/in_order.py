"""Read ahead for a map-style dataset whose batches follow a pattern.

An unshuffled DataLoader gives a worker batches of one shape at a constant distance, also under a
DistributedSampler. A loop over ``dataset[i]`` is the same, in batches of one. A wrong guess costs
requests, so no more is guessed than has come true, and a pattern is expected to end where the last
one did.
"""

from __future__ import generator_stop

import itertools
from typing import Any, Callable, Generator, Generic, Iterable, Iterator, List, Tuple, TypeVar

T = TypeVar("T")
Read = Callable[[Iterable[int]], Generator[T, None, None]]

_BATCHES_TO_TRUST = 4


class InOrder(Generic[T]):
    def __init__(self, length: int) -> None:
        self._length = length
        self._first = self._jump = 0
        self._run = self._last_run = 0  # batches in the pattern, and in the one before it
        # A stream, the batch that it gives next, its jump, and how many batches it has left.
        # Whoever uses the stream takes it out, so that an error, a transform that asks for another
        # sample, or another thread cannot leave it halfway through a batch.
        self._ahead: List[Tuple[Iterator[T], range, int, int]] = []

    def __reduce__(self) -> Tuple[Any, ...]:
        return InOrder, (self._length,)

    def drop(self) -> None:
        self._ahead.clear()

    def foresees(self, positions: List[int], is_slow: bool) -> bool:
        """Note a batch, and say whether to take it from ``fetch``."""
        jump, self._first = positions[0] - self._first, positions[0]
        if jump and jump == self._jump:
            self._run += 1
        else:
            if self._run >= _BATCHES_TO_TRUST:
                self._last_run = self._run
                self.drop()
            # A jump of its own is the first step of a new pattern, unless the old pattern resumes.
            self._jump, self._run = jump, 2
        return bool(self._ahead) or (is_slow and self._run >= _BATCHES_TO_TRUST)

    def fetch(self, positions: List[int], read: Read[T]) -> Iterator[T]:
        """Yield what ``read(positions)`` would."""
        try:
            stream, batch, jump, left = self._ahead.pop()
        except IndexError:
            batch = range(0)
        if list(self._clipped(batch)) != positions:
            step = positions[1] - positions[0] if len(positions) > 1 else 1
            batch = range(positions[0], positions[0] + step * len(positions), step or 1)
            if list(batch) != positions:
                yield from read(positions)
                return
            jump, run = self._jump, self._run
            left = self._last_run - run + 1 if run <= self._last_run else run
            stream = read(self._pattern(batch, jump, left))
        yield from itertools.islice(stream, len(positions))
        if left > 1:
            self._ahead[:] = [(stream, _moved(batch, jump), jump, left - 1)]

    def _clipped(self, batch: range) -> Iterator[int]:
        return itertools.takewhile(range(self._length).__contains__, batch)

    def _pattern(self, batch: range, jump: int, count: int) -> Iterator[int]:
        for number in range(count):
            yield from self._clipped(_moved(batch, number * jump))


def _moved(batch: range, distance: int) -> range:
    return range(batch.start + distance, batch.stop + distance, batch.step)
