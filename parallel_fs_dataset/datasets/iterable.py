"""``IterableDataset``: samples as a stream that shuffles, shards and resumes by itself."""

from __future__ import generator_stop

import copy
import numbers
import operator
from typing import TYPE_CHECKING, Any, Dict, Iterator, Mapping, Optional, Tuple

from ..listing.options import check_flag, one_of
from ..reading import DEFAULT_TIMEOUT, Folder, Size, read_options
from ..system.user_warnings import warn
from . import ranks
from .epochs import Epochs
from .order import EpochPosition, Order, Partition
from .pytorch import torch
from .samples import Classes, Fetched, Samples, Source, Target, Transform

if TYPE_CHECKING:
    from typing import Literal

    from typing_extensions import Unpack

    from ..listing.options import ListingOptions

_STATE_VERSION = 1
_POSITION_KEYS = ("epoch", "start", "yielded", "worker", "workers")


def _whole_number(name: str, value: Any, lowest: Optional[int] = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if lowest is not None and value < lowest:
        raise ValueError(f"{name} must be at least {lowest}, not {value}")
    return operator.index(value)


def _given_rank(rank: Optional[int], world_size: Optional[int]) -> Optional[Partition]:
    if rank is None and world_size is None:
        return None
    if world_size is not None:
        world_size = _whole_number("world_size", world_size, 1)
    if world_size is None or (rank is None and world_size > 1):
        raise ValueError("give rank and world_size together, or neither to use torch.distributed")
    partition = Partition(0 if rank is None else _whole_number("rank", rank), world_size)
    if partition.number >= partition.of:
        raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
    return partition


class _Progress:
    """How far one pass has come in this process."""

    def __init__(self, begin: EpochPosition) -> None:
        self.epoch, self.start, self.done = begin


class IterableDataset(Samples, torch.utils.data.IterableDataset[Any]):
    """A stream of the files below a root, which shuffles, shards and resumes by itself.

    It takes every argument of ``Dataset``, the listing options among them, and has the same
    attributes. ``len(stream)`` is this rank's number of samples in a whole epoch.

    Args:
        shuffle: give each ``(seed, epoch)`` its own order. Call ``set_epoch`` before each pass.
        seed: chooses the shuffled orders. It must be the same on every rank.
        batch_size: the DataLoader's batch size. The stream still yields single samples, but shares
            them between workers so that the batches are the same for any ``num_workers``.
        rank: this process's number among the data-parallel ranks. By default it and
            ``world_size`` come from ``torch.distributed``, at each pass.
        world_size: the number of those ranks. 1 gives every rank all the samples.
        uneven: what to do if the ranks do not divide the samples. ``"pad"`` repeats the first few
            of the order and ``"drop"`` leaves out the last few, so that all ranks get equally many
            batches. ``"keep"`` gives each sample once, so that some ranks get one more.
    """

    __module__ = "parallel_fs_dataset"
    _parents_rank: Optional[Partition] = None

    def __init__(
        self,
        source: Source,
        transform: Transform = None,
        *,
        target: Target = None,
        target_transform: Transform = None,
        classes: Classes = None,
        read: "Literal['bytes', 'file', 'path', 'image']" = "bytes",
        on_sample_error: "Literal['raise', 'replace']" = "raise",
        shuffle: bool = False,
        seed: int = 0,
        batch_size: int = 1,
        rank: Optional[int] = None,
        world_size: Optional[int] = None,
        uneven: "Literal['pad', 'drop', 'keep']" = "pad",
        read_timeout: Optional[float] = DEFAULT_TIMEOUT,
        local_cache: Folder = None,
        local_cache_size: Size = None,
        **listing_options: "Unpack[ListingOptions]",
    ) -> None:
        order = Order(
            files=0,
            shuffle=check_flag("shuffle", shuffle),
            seed=_whole_number("seed", seed, lowest=None),
            batch_size=_whole_number("batch_size", batch_size, 1),
            uneven=one_of("pad", "drop", "keep")("uneven", uneven),
        )
        self._given_rank = _given_rank(rank, world_size)
        labels = target, target_transform, classes
        reading = read, on_sample_error, read_options(read_timeout, local_cache, local_cache_size)
        super().__init__(source, transform, *labels, *reading, listing_options)
        self._order = order._replace(files=self._length)
        self._epochs = Epochs()
        self._fingerprint = ""
        self._progress: Optional[_Progress] = None

    def __getstate__(self) -> Dict[str, Any]:
        # A spawned worker has no process group to ask. Any other pickle may go to another job.
        rank = self._known_rank() if ranks.pickle_stays_in_rank() else None
        return {**super().__getstate__(), "_parents_rank": rank}

    def __copy__(self) -> "IterableDataset":
        """The copy starts at the same position, and goes on by itself."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _epochs=self._epochs.copy())
        twin._progress = copy.copy(self._progress)
        return twin

    def _known_rank(self) -> Optional[Partition]:
        return self._given_rank or ranks.rank_in_group() or self._parents_rank

    def _rank(self) -> Partition:
        return self._known_rank() or Partition()

    def __len__(self) -> int:
        """Count this rank's samples in a whole epoch."""
        return self._order.share(self._rank())

    def set_epoch(self, epoch: int, start: Optional[int] = None) -> None:
        """Choose the order of the passes that follow, in persistent workers too.

        Args:
            epoch: the epoch's number, from 0.
            start: the number of samples of this epoch that all ranks together have consumed. The
                next pass, and only that one, skips them. A later call with the same epoch and no
                ``start`` keeps this offset.
        """
        epoch = _whole_number("epoch", epoch)
        if self._rank().of > 1:
            ranks.refuse_second_sharding()
        if start is not None:
            start = _whole_number("start", start)
            # Padding and a short last batch can take an honest count a little past the end.
            if start >= self._order.files + self._rank().of * self._order.batch_size:
                warn(
                    f"start={start:,} is past the epoch's {self._order.files:,} samples, so the"
                    " pass is empty; count from the beginning of the epoch"
                )
        elif self._epochs.is_set_to(epoch):
            return
        self._epochs.request(epoch, start)
        self._progress = None

    def __iter__(self) -> Iterator[Any]:
        # This is no generator, so that the pass is fixed and has a state as soon as it returns.
        """Start a pass over this rank's and this worker's share of the epoch."""
        worker = ranks.worker_in_loader()
        if self._known_rank() is None and worker.number == 0:
            ranks.warn_if_launched_as_a_rank()
        begin = self._epochs.begin()
        progress = self._progress = _Progress(begin)

        def build(numbered: Tuple[int, Tuple[int, Fetched]]) -> Any:
            sample = self._sample(*numbered[1])
            progress.done, self._progress = numbered[0], progress
            return sample

        # Unlike a generator, a map goes on after an error, for a caller who catches it.
        return map(build, enumerate(self._stream(begin, self._rank(), worker), begin.done + 1))

    def _stream(
        self, begin: EpochPosition, rank: Partition, worker: Partition
    ) -> Iterator[Tuple[int, Fetched]]:
        if self._order.shuffle and worker.number == 0:
            repeats = self._epochs.repeats(begin.epoch)
            if repeats and not (begin.start or begin.done):
                warn(
                    f"this pass repeats the order of epoch {begin.epoch};"
                    " call set_epoch with a new number before each pass"
                )
        if self._order.uneven == "drop" and self._order.files < rank.of and worker.number == 0:
            warn(
                f"uneven='drop' leaves out all {self._order.files} file(s), as there are"
                f" {rank.of} ranks; use uneven='pad'"
            )
        yield from self._fetch(self._order.positions(begin, rank, worker))

    def _settings(self) -> Dict[str, Any]:
        """Return what a state must match. The rank may differ: Lightning gives rank 0's to all."""
        self._fingerprint = self._fingerprint or self._epochs.fingerprint(self._digest)
        return {
            **self._order._asdict(),
            "fingerprint": self._fingerprint,
            "world_size": self._rank().of,
        }

    def state_dict(self) -> Dict[str, Any]:
        """Return this process's place in its pass, as a small dict that JSON can hold.

        It counts the samples yielded, not those read ahead, and later releases can load it.
        torchdata's ``StatefulDataLoader`` calls this in each worker.
        """
        if torch.utils.data.get_worker_info() is None and self._epochs.begun_in_workers():
            warn(
                "this state misses what DataLoader workers have yielded; save the state of a"
                " StatefulDataLoader, or count samples and resume with set_epoch(epoch, start=)"
            )
        progress = self._progress or _Progress(self._epochs.upcoming())
        place = progress.epoch, progress.start, progress.done, *ranks.worker_in_loader()
        return {"version": _STATE_VERSION, **self._settings(), **dict(zip(_POSITION_KEYS, place))}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a state that ``state_dict`` returned.

        Raises:
            ValueError: if the files, ``shuffle``, ``seed``, ``batch_size``, ``uneven`` or the
                number of ranks have changed.
        """
        self._check_state(state)
        epoch, start, done, *saved_worker = (state[name] for name in _POSITION_KEYS)
        rank, worker = self._rank(), ranks.worker_in_loader()
        if state["workers"] == 1:
            # One stream's count is a place in the global order, which any workers can take up.
            start, done = start + done * rank.of, 0
            in_main = torch.utils.data.get_worker_info() is None
            if in_main and epoch < self._epochs.epoch and not self._order.share(rank, start):
                # StatefulDataLoader loads late: a finished epoch must not undo set_epoch(next).
                return
        elif Partition(*saved_worker) != worker:
            raise ValueError(
                f"the state is of worker {state['worker']} of {state['workers']}, and this is"
                f" worker {worker.number} of {worker.of}; to change num_workers,"
                " resume with set_epoch(epoch, start=)"
            )
        self._epochs.request(epoch, start, done)
        self._progress = None

    def _check_state(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping):
            raise TypeError(f"a state must be a dict, not {type(state).__name__}")
        if state.get("version", _STATE_VERSION) != _STATE_VERSION:
            raise ValueError(
                f"the state has version {state['version']!r}, and this release reads version"
                f" {_STATE_VERSION}; upgrade parallel_fs_dataset"
            )
        settings = self._settings()
        wrong = [name for name in ["version", *settings] if name not in state]
        for name in _POSITION_KEYS:
            if not isinstance(state.get(name), numbers.Integral) or state[name] < 0:
                wrong.append(name)
        if wrong:
            raise ValueError(
                f"this is not an IterableDataset's state: it has no valid {wrong[0]!r}"
            )
        differences = [
            f"{name} was {state[name]!r} and is {value!r}"
            for name, value in settings.items()
            if state[name] != value
        ]
        if differences:
            raise ValueError(
                f"the state is of another stream: {', '.join(differences)}; restore the files and"
                " settings, or resume with set_epoch(epoch, start=), which suits any ranks"
            )
