"""Carry ``set_epoch`` to DataLoader workers, and make the workers of one pass agree.

A DataLoader tells a dataset nothing: the training process (the driver) never learns that workers
began a pass, and persistent workers never get a new copy. So they share a small board, a nameless
file under a lock, touched once a pass.

- A new worker follows the request that it was started with. A ``set_epoch`` made while it starts
  is for the next pass, on every rank alike.
- A persistent worker's later passes follow the request on the board.
- The first worker to begin a pass posts it, which spends the offset; the others join that pass.

Ranks that got the dataset from one parent share the board too, so each driver has its own entry.
"""

from __future__ import generator_stop

import contextlib
import fcntl
import os
import pickle
import weakref
from multiprocessing import context, reduction
from typing import Any, Callable, Dict, Iterator, NamedTuple, Optional, Set, Tuple

from ..system.shared_memory import nameless_file, write_at
from .order import EpochPosition
from .pytorch import torch

_PASSES_KEPT = 8


class Request(NamedTuple):
    epoch: int = 0
    start: Optional[int] = None
    ticket: bytes = b""  # tells this request from an equal one
    author: int = 0  # a pid


class Entry:
    """What one driver and its workers know together."""

    def __init__(self) -> None:
        self.request: Optional[Request] = None
        self.spent = b""  # the ticket of the last request whose offset has been used
        self.spent_by_workers = False
        # By name, with the workers that have joined. A slow worker can be a pass behind.
        self.passes: Dict[Any, Tuple[EpochPosition, Set[int]]] = {}
        self.last_epoch: Optional[int] = None  # that a pass took samples from
        self.fingerprint = ""

    def pass_for(self, request: Request) -> EpochPosition:
        return EpochPosition(
            request.epoch, 0 if self.spent == request.ticket else request.start or 0
        )

    def post(self, name: Any, request: Request) -> None:
        others = [item for item in self.passes.items() if item[0] != name]
        self.passes = dict([*others[-_PASSES_KEPT:], (name, (self.pass_for(request), set()))])
        self.spent = request.ticket


class SharedEpochState:
    """Entries by driver. A child being started shares them; any other pickle gets a copy."""

    def __init__(self, passed: Any = None, contents: bytes = b"") -> None:
        self._descriptor = nameless_file() if passed is None else passed.detach()
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        write_at(self._descriptor, contents, 0)

    def __reduce__(self) -> Tuple[Any, ...]:
        if context.get_spawning_popen() is not None:
            return SharedEpochState, (reduction.DupFd(self._descriptor),)
        with self.entries() as entries:
            return SharedEpochState, (None, pickle.dumps(entries))

    @contextlib.contextmanager
    def entries(self) -> Iterator[Dict[int, Entry]]:
        descriptor = self._descriptor
        fcntl.lockf(descriptor, fcntl.LOCK_EX)  # the kernel frees it if its holder is killed
        try:
            contents = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            entries = pickle.loads(contents) if contents else {}
            yield entries
            write_at(descriptor, pickle.dumps(entries), 0)
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


class Epochs:
    def __init__(self) -> None:
        self._board = SharedEpochState()
        self._request = Request()
        self._own_pass: Optional[EpochPosition] = None  # what a worker has been told itself
        self._passes_in_worker = 0
        self._sender = self._receiver = 0  # the pids at the two ends of a pickle

    def __getstate__(self) -> Dict[str, Any]:
        return {**vars(self), "_sender": os.getpid()}

    def __setstate__(self, state: Dict[str, Any]) -> None:
        vars(self).update(state, _receiver=os.getpid())

    @property
    def epoch(self) -> int:
        return self._request.epoch

    def is_set_to(self, epoch: int) -> bool:
        """The default does not count: workers that loaded a state may have left epoch 0."""
        return self._request.epoch == epoch and self._request != Request()

    def request(self, epoch: int, start: Optional[int] = None, done: int = 0) -> None:
        """Set the next pass. Only a worker can be told what it has ``done``."""
        if torch.utils.data.get_worker_info() is not None:
            self._request, self._own_pass = Request(epoch), EpochPosition(epoch, start or 0, done)
            return
        self._request = Request(epoch, start, os.urandom(8), os.getpid())
        with self._entry() as entry:
            entry.request = self._request
            if start is not None:
                entry.last_epoch = None  # going back to an epoch on purpose

    def upcoming(self) -> EpochPosition:
        """Return the pass that ``begin`` would, without spending its offset."""
        with self._entry() as entry:
            return self._own_pass or entry.pass_for(self._request)

    def begin(self) -> EpochPosition:
        worker = torch.utils.data.get_worker_info()
        with self._entry() as entry:
            request, name = self._request, None
            if worker is not None:
                # Workers of one pass have consecutive seeds, and were started with one request.
                loader = worker.seed - worker.id, worker.num_workers, request.ticket
                name = loader, self._passes_in_worker
                if self._passes_in_worker:
                    request = entry.request or request
                self._passes_in_worker += 1
            if self._own_pass is not None:
                own, self._own_pass = self._own_pass, None
                if entry.request and entry.request.epoch == own.epoch:
                    entry.spent = entry.request.ticket
                return own
            number = 0 if worker is None else worker.id
            if name not in entry.passes or number in entry.passes[name][1]:
                entry.post(name, request)
                entry.spent_by_workers = worker is not None
            posted, joined = entry.passes[name]
            joined.add(number)
            return posted

    def repeats(self, epoch: int) -> bool:
        """Note that a pass is taking samples from this epoch. Say whether the last one did too."""
        with self._entry() as entry:
            last, entry.last_epoch = entry.last_epoch, epoch
        return last == epoch

    def fingerprint(self, compute: Callable[[], str]) -> str:
        """Compute it once, and not in each new worker: for a large sub-index it takes seconds."""
        with self._entry() as entry:
            entry.fingerprint = entry.fingerprint or compute()
            return entry.fingerprint

    def begun_in_workers(self) -> bool:
        """Say whether workers, and not this process, have taken up the latest request."""
        with self._entry() as entry:
            return entry.spent_by_workers and entry.spent == self._request.ticket

    @contextlib.contextmanager
    def _entry(self) -> Iterator[Entry]:
        if torch.utils.data.get_worker_info() is None:
            driver = os.getpid()
        else:  # under forkserver, a worker's parent is not its driver
            driver = self._sender if self._receiver == os.getpid() else os.getppid()
        with self._board.entries() as entries:
            if driver not in entries:
                entries[driver] = Entry()
                entries[driver].spent = entries.get(self._request.author, Entry()).spent
            yield entries[driver]
