"""The ranks of one listing. Its ``with`` block ends the same way on all of them.

A rank that leaves the block tells rank 0 whether it failed, and waits for the outcome. The outcome
is the first failure that rank 0 learns of, or success once every rank has left without one. If
rank 0 itself is lost, each rank sees that on its own connection.
"""

import errno
import threading
import time
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

from ...backends.base import Storage
from ...errors import ListingStalledError, Message, WorkerDiedError, explain, message_of, text
from ...pool import Failure
from ...pool.interface import TICK
from ...pool.results import attempt, unwrap
from .channels import COORDINATOR, Channels, Last, PeerLost
from .transports.base import Communicator, name_ranks

_CONFIRM_SECONDS = 5


class RankFailure(NamedTuple):
    """A failure, and where it happened."""

    rank: str
    root: str
    failure: Failure

    def exception(self) -> Exception:
        error = self.failure.exception()
        if isinstance(error, OSError) and error.strerror:
            said = message_of(error)
            error.strerror = Message(text("{}: {}", self.rank, said.cause), said.advice)
            return explain(error, error.filename or self.root)
        message = text("{}, listing {}: {}", self.rank, repr(self.root), message_of(error))
        if len(error.args) <= 1:
            error.args = (message,)
        if message not in str(error):  # its class words its own message
            original, error = error, RuntimeError(message)
            error.__cause__ = original
        return error


class _Gathered(NamedTuple):
    value: Any


class _Broadcast(NamedTuple):
    value: Any


class _Leaving(NamedTuple):
    failure: Optional[RankFailure]


class _EndedError(Exception):
    """Leaves the ``with`` block when the outcome is known."""

    def __init__(self, outcome: Optional[RankFailure]) -> None:
        self.outcome = outcome


class RankGroup:
    def __init__(self, communicator: Communicator, storage: Storage, timeout: float) -> None:
        self.communicator = communicator
        self.rank = communicator.rank
        self.size = len(communicator.job_ranks)
        self.is_coordinator = self.rank == COORDINATOR
        self.last_seen_at: Dict[int, bytes] = {}  # a directory for each rank, for messages
        self._storage = storage
        self._timeout = timeout
        self._channels = Channels(communicator, timeout)
        self._gathered: Dict[int, Any] = {}
        self._succeeded = 0
        self._transfers: List[threading.Thread] = []

    def __enter__(self) -> "RankGroup":
        try:
            self._channels.start()
        except BaseException:
            self._channels.close()
            raise
        return self

    def __exit__(self, _kind: Any, error: Optional[BaseException], _traceback: Any) -> None:
        try:
            if error is not None and not isinstance(error, Exception):
                self._leave_at_once(error)
                return
            outcome = (
                error.outcome if isinstance(error, _EndedError) else self._await_outcome(error)
            )
            self._announce(outcome)
        finally:
            self._channels.close()
            for transfer in self._transfers:
                transfer.join(1)
        if outcome:
            failure = outcome.exception()
            raise failure from failure.__cause__

    def name(self, *ranks: int) -> str:
        return name_ranks([self.communicator.job_ranks[rank] for rank in ranks])

    def send(self, rank: int, message: Any) -> None:
        self._channels.send(rank, message)

    def receive(self, timeout: float) -> Tuple[int, Any]:
        """Return a sender and its message, which may be None. Raise if any rank has failed."""
        sender, message = self._channels.receive(timeout) or (COORDINATOR, None)
        if isinstance(message, Exception):
            raise message
        if isinstance(message, Last):
            raise _EndedError(message.content)
        if isinstance(message, PeerLost):
            raise _EndedError(self._failure(sender, self._loss(sender, message.silent)))
        if isinstance(message, _Leaving):
            if message.failure:
                raise _EndedError(message.failure)
            self._succeeded += 1
        elif isinstance(message, _Gathered):
            self._gathered[sender] = message.value
        return sender, message

    def all_reduce(self, value: Any, combine: Callable[[List[Any]], Any]) -> Any:
        """Gather a value from each rank, combine them on rank 0, and broadcast the result."""
        self.send(COORDINATOR, _Gathered(value))
        if not self.is_coordinator:
            while True:
                _, message = self.receive(TICK)
                if isinstance(message, _Broadcast):
                    return message.value
        while len(self._gathered) < self.size:
            self.receive(TICK)
        result = combine([self._gathered.pop(rank) for rank in range(self.size)])
        for rank in range(1, self.size):
            self.send(rank, _Broadcast(result))
        return result

    def broadcast(self, value: Any) -> Any:
        return self.all_reduce(None, lambda _: value)

    def run_transfer(self, action: Callable[[], None]) -> None:
        """Run a blocking transfer in a thread, and stop waiting if any rank fails meanwhile."""
        results: List[Any] = []
        transfer = threading.Thread(target=lambda: results.append(attempt(action)), daemon=True)
        transfer.start()
        self._transfers.append(transfer)
        while not results:
            self.receive(0.002)
        try:
            unwrap(results[0])
        except ConnectionError:
            # Most likely a rank has died, and rank 0 is about to say which.
            deadline = time.monotonic() + _CONFIRM_SECONDS
            while time.monotonic() < deadline:
                self.receive(TICK)
            raise

    def _await_outcome(self, error: Optional[BaseException]) -> Optional[RankFailure]:
        self.send(COORDINATOR, _Leaving(None if error is None else self._failure(self.rank, error)))
        try:
            while self._succeeded < self.size:  # only rank 0 counts; the others are told
                self.receive(TICK)
        except _EndedError as ended:
            return ended.outcome
        return None

    def _leave_at_once(self, interruption: Optional[BaseException]) -> None:
        cause = Message(f"interrupted by {type(interruption).__name__}", "see that rank's log")
        error = WorkerDiedError(errno.EINTR, cause, self._storage.root)
        failure = self._failure(self.rank, error)
        if self.is_coordinator:
            self._announce(failure)
        else:
            self.send(COORDINATOR, _Leaving(failure))
            self._channels.await_confirmations(1)

    def _announce(self, outcome: Optional[RankFailure]) -> None:
        if self.is_coordinator:
            for rank in range(1, self.size):
                self.send(rank, Last(outcome))
            self._channels.await_confirmations(_CONFIRM_SECONDS)

    def _failure(self, rank: int, error: BaseException) -> RankFailure:
        return RankFailure(self.name(rank), self._storage.root, Failure(error))

    def _loss(self, rank: int, silent: bool) -> OSError:
        path = self._storage.path(self.last_seen_at.get(rank, b""))
        if silent:
            cause = f"no sign of life for {self._timeout:g} s"
            message = Message(cause, "check its node and the network")
            return ListingStalledError(errno.ETIMEDOUT, message, path)
        advice = "see its log, and whether it ran out of memory"
        return WorkerDiedError(
            errno.ECONNRESET, Message("died, or lost its connection", advice), path
        )
