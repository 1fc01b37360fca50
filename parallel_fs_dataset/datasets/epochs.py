"""Carry ``set_epoch`` to DataLoader workers, and make the workers of one pass agree.

A DataLoader tells a dataset nothing: the main process never learns that workers began a pass, and
persistent workers never get a new copy of the dataset. So they share a little state in a nameless
file, which each locks and updates once a pass.

- A new worker follows the request that it was started with. A ``set_epoch`` made while it starts
  is for the next pass, on every rank alike.
- A persistent worker's later passes follow the latest request in the shared state.
- The first worker to begin a pass records it, which uses up ``start``. The others join that pass.

Ranks that got the dataset from one parent share the file too, so each rank has its own entry.
"""

from __future__ import generator_stop

import contextlib
import copy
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


class EpochRequest(NamedTuple):
    epoch: int = 0
    start: Optional[int] = None
    nonce: bytes = b""  # tells this request from an equal one
    author: int = 0  # the pid of the process that made it


class RankState:
    """The state of one main process and its workers."""

    def __init__(self) -> None:
        self.request: Optional[EpochRequest] = None
        self.used = b""  # the nonce of the last request whose start has been used
        self.used_by_workers = False
        # Recent passes, each with the workers that joined it. A slow worker can be a pass behind.
        self.passes: Dict[Any, Tuple[EpochPosition, Set[int]]] = {}
        self.last_epoch: Optional[int] = None  # the last one that a pass took samples from
        self.fingerprint = ""

    def pass_for(self, request: EpochRequest) -> EpochPosition:
        start = None if self.used == request.nonce else request.start
        return EpochPosition(request.epoch, start or 0)

    def record(self, name: Any, request: EpochRequest) -> None:
        others = [item for item in self.passes.items() if item[0] != name]
        self.passes = dict([*others[-_PASSES_KEPT:], (name, (self.pass_for(request), set()))])
        self.used = request.nonce


class SharedEpochState:
    """Entries by main process. A starting child shares them; any other pickle gets a copy."""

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
    def entries(self) -> Iterator[Dict[int, RankState]]:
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
        self._shared = SharedEpochState()
        self._request = EpochRequest()
        self._own_pass: Optional[EpochPosition] = None  # set by a call made inside a worker
        self._passes_in_worker = 0
        self._sender = self._receiver = 0  # the pids that pickled and unpickled this copy

    def __getstate__(self) -> Dict[str, Any]:
        return {**vars(self), "_sender": os.getpid()}

    def __setstate__(self, state: Dict[str, Any]) -> None:
        vars(self).update(state, _receiver=os.getpid())

    def copy(self) -> "Epochs":
        twin = Epochs.__new__(Epochs)
        vars(twin).update(vars(self), _shared=copy.copy(self._shared))
        return twin

    @property
    def epoch(self) -> int:
        return self._request.epoch

    def is_set_to(self, epoch: int) -> bool:
        """Say whether this epoch was requested. The initial epoch 0 does not count."""
        # Workers that loaded a state may have left epoch 0 without this process knowing.
        return self._request.epoch == epoch and self._request != EpochRequest()

    def request(self, epoch: int, start: Optional[int] = None, done: int = 0) -> None:
        """Set the next pass. ``done`` applies only inside a worker."""
        if torch.utils.data.get_worker_info() is not None:
            self._request = EpochRequest(epoch)
            self._own_pass = EpochPosition(epoch, start or 0, done)
            return
        self._request = EpochRequest(epoch, start, os.urandom(8), os.getpid())
        with self._entry() as entry:
            entry.request = self._request
            if start is not None:
                entry.last_epoch = None  # the epoch is repeated on purpose, so do not warn

    def upcoming(self) -> EpochPosition:
        """Return the pass that ``begin`` would, without using up its ``start``."""
        with self._entry() as entry:
            return self._own_pass or entry.pass_for(self._request)

    def begin(self) -> EpochPosition:
        worker = torch.utils.data.get_worker_info()
        with self._entry() as entry:
            request, name = self._request, None
            if worker is not None:
                # Workers of one pass have consecutive seeds, and were started with one request.
                loader = worker.seed - worker.id, worker.num_workers, request.nonce
                name = loader, self._passes_in_worker
                if self._passes_in_worker:
                    request = entry.request or request
                self._passes_in_worker += 1
            if self._own_pass is not None:
                own, self._own_pass = self._own_pass, None
                if entry.request and entry.request.epoch == own.epoch:
                    entry.used = entry.request.nonce
                return own
            number = 0 if worker is None else worker.id
            if name not in entry.passes or number in entry.passes[name][1]:
                entry.record(name, request)
                entry.used_by_workers = worker is not None
            recorded, joined = entry.passes[name]
            joined.add(number)
            return recorded

    def repeats(self, epoch: int) -> bool:
        """Note that a pass is taking samples from this epoch. Say whether the last one did too."""
        with self._entry() as entry:
            last, entry.last_epoch = entry.last_epoch, epoch
        return last == epoch

    def fingerprint(self, compute: Callable[[], str]) -> str:
        """Compute the fingerprint once for all workers: a large sub-index takes seconds."""
        with self._entry() as entry:
            entry.fingerprint = entry.fingerprint or compute()
            return entry.fingerprint

    def begun_in_workers(self) -> bool:
        """Say whether workers, and not this process, have taken up the latest request."""
        with self._entry() as entry:
            return entry.used_by_workers and entry.used == self._request.nonce

    @contextlib.contextmanager
    def _entry(self) -> Iterator[RankState]:
        if torch.utils.data.get_worker_info() is None:
            main = os.getpid()
        else:  # under forkserver, a worker's parent is not the main process
            main = self._sender if self._receiver == os.getpid() else os.getppid()
        with self._shared.entries() as entries:
            if main not in entries:
                entries[main] = RankState()
                entries[main].used = entries.get(self._request.author, RankState()).used
            yield entries[main]
