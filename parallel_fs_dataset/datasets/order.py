"""Which files a rank's worker gets, and in what order. Arithmetic only: nothing here has state.

An epoch has one global order. What is left of it after ``start`` is split by stride among ranks,
and a rank's share goes to its workers a batch at a time, which is how a DataLoader collects them.
"""

from __future__ import generator_stop

from typing import Iterator, NamedTuple

import numpy as np

from .permutation import shuffled

_CHUNK = 1 << 12  # positions computed at once


class Partition(NamedTuple):
    """One of several ranks, or of several workers."""

    number: int = 0
    of: int = 1


class EpochPosition(NamedTuple):
    """Where a worker's pass over the data begins."""

    epoch: int
    start: int = 0  # samples that all ranks together consumed before the pass
    done: int = 0  # samples that this worker has yielded since


class Order(NamedTuple):
    files: int
    shuffle: bool
    seed: int
    batch_size: int
    uneven: str

    def share(self, rank: Partition, start: int = 0) -> int:
        """Count a rank's samples."""
        each, extra = divmod(max(self.files - start, 0), rank.of)
        gets_one_more = {"pad": extra > 0, "drop": False, "keep": rank.number < extra}
        return each + gets_one_more[self.uneven]

    def positions(self, begin: EpochPosition, rank: Partition, worker: Partition) -> Iterator[int]:
        """Yield the index position of each sample that a worker has left."""
        share = self.share(rank, begin.start)
        batch_size = min(self.batch_size, self.files)
        rounds, rest = divmod(share, batch_size * worker.of)
        count = rounds * batch_size + min(max(rest - worker.number * batch_size, 0), batch_size)
        for low in range(begin.done, count, _CHUNK):
            numbers = np.arange(low, min(low + _CHUNK, count), dtype=np.int64)
            batches, within = np.divmod(numbers, batch_size)
            in_share = (batches * worker.of + worker.number) * batch_size + within
            # Padding runs past the end, and so repeats the first files of the order.
            places = (begin.start + in_share * rank.of + rank.number) % self.files
            if self.shuffle:
                places = shuffled(places, self.files, self.seed, begin.epoch)
            yield from places.tolist()
