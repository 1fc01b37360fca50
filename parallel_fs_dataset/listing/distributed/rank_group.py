"""The ranks of one listing. Its ``with`` block ends the same way on all of them.

A rank that leaves the block tells the hub how, and waits for the verdict. The hub's verdict is the
first failure that it learns of, or success once every rank has left well. If the hub itself is
lost, each rank sees that on its own link.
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
from .channels import HUB, Channels, Last, PeerLost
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


class _Vote(NamedTuple):
    value: Any


class _Decision(NamedTuple):
    value: Any


class _Leaving(NamedTuple):
    failure: Optional[RankFailure]


class _EndedError(Exception):
    """Leaves the ``with`` block when the verdict is known."""

    def __init__(self, verdict: Optional[RankFailure]) -> None:
        self.verdict = verdict


class RankGroup:
    def __init__(self, communicator: Communicator, storage: Storage, timeout: float) -> None:
        self.communicator = communicator
        self.rank = communicator.rank
        self.size = len(communicator.job_ranks)
        self.is_hub = self.rank == HUB
        self.last_seen_at: Dict[int, bytes] = {}  # a directory for each rank, for messages
        self._storage = storage
        self._timeout = timeout
        self._channels = Channels(communicator, timeout)
        self._votes: Dict[int, Any] = {}
        self._left_well = 0
        self._errands: List[threading.Thread] = []

    def __enter__(self) -> "RankGroup":
        try:
            self._channels.start()
        except BaseException:
            self._channels.close()
            raise
        return self

    def __exit__(self, _kind: Any, error: Optional[BaseException], _traceback: Any) -> None:
        interrupted = error is not None and not isinstance(error, Exception)
        try:
            if interrupted:
                self._leave_at_once(error)
                return
            verdict = error.verdict if isinstance(error, _EndedError) else self._settle(error)
            self._announce(verdict)
        finally:
            self._channels.close()
            for errand in self._errands:
                errand.join(1)
        if verdict:
            failure = verdict.exception()
            raise failure from failure.__cause__

    def name(self, *ranks: int) -> str:
        return name_ranks([self.communicator.job_ranks[rank] for rank in ranks])

    def send(self, rank: int, message: Any) -> None:
        self._channels.send(rank, message)

    def receive(self, timeout: float) -> Tuple[int, Any]:
        """Return a sender and its message, which may be None. Raise if any rank has failed."""
        sender, message = self._channels.receive(timeout) or (HUB, None)
        if isinstance(message, Exception):
            raise message
        if isinstance(message, Last):
            raise _EndedError(message.content)
        if isinstance(message, PeerLost):
            raise _EndedError(self._failure(sender, self._loss(sender, message.silent)))
        if isinstance(message, _Leaving):
            if message.failure:
                raise _EndedError(message.failure)
            self._left_well += 1
        elif isinstance(message, _Vote):
            self._votes[sender] = message.value
        return sender, message

    def agree(self, vote: Any, decide: Callable[[List[Any]], Any]) -> Any:
        """Return, on every rank, what the hub makes of all their votes."""
        self.send(HUB, _Vote(vote))
        if not self.is_hub:
            while True:
                _, message = self.receive(TICK)
                if isinstance(message, _Decision):
                    return message.value
        while len(self._votes) < self.size:
            self.receive(TICK)
        decision = decide([self._votes.pop(rank) for rank in range(self.size)])
        for rank in range(1, self.size):
            self.send(rank, _Decision(decision))
        return decision

    def from_hub(self, value: Any) -> Any:
        return self.agree(None, lambda _: value)

    def run_errand(self, action: Callable[[], None]) -> None:
        """Do something that waits on the communicator, and stop if any rank fails meanwhile."""
        outcome: List[Any] = []
        errand = threading.Thread(target=lambda: outcome.append(attempt(action)), daemon=True)
        errand.start()
        self._errands.append(errand)
        while not outcome:
            self.receive(0.002)
        try:
            unwrap(outcome[0])
        except ConnectionError:
            # Most likely a rank has died, and the hub is about to say which.
            deadline = time.monotonic() + _CONFIRM_SECONDS
            while time.monotonic() < deadline:
                self.receive(TICK)
            raise

    def _settle(self, error: Optional[BaseException]) -> Optional[RankFailure]:
        self.send(HUB, _Leaving(None if error is None else self._failure(self.rank, error)))
        try:
            while self._left_well < self.size:  # only the hub counts: the others get its verdict
                self.receive(TICK)
        except _EndedError as ended:
            return ended.verdict
        return None

    def _leave_at_once(self, interruption: Optional[BaseException]) -> None:
        cause = Message(f"interrupted by {type(interruption).__name__}", "see that rank's log")
        error = WorkerDiedError(errno.EINTR, cause, self._storage.root)
        failure = self._failure(self.rank, error)
        if self.is_hub:
            self._announce(failure)
        else:
            self.send(HUB, _Leaving(failure))
            self._channels.await_confirmations(1)

    def _announce(self, verdict: Optional[RankFailure]) -> None:
        if self.is_hub:
            for rank in range(1, self.size):
                self.send(rank, Last(verdict))
            self._channels.await_confirmations(_CONFIRM_SECONDS)

    def _failure(self, rank: int, error: BaseException) -> RankFailure:
        return RankFailure(self.name(rank), self._storage.root, Failure(error))

    def _loss(self, rank: int, silent: bool) -> OSError:
        path = self._storage.path(self.last_seen_at.get(rank, b""))
        if silent:
            cause = Message(
                f"no sign of life for {self._timeout:g} s", "check its node and the network"
            )
            return ListingStalledError(errno.ETIMEDOUT, cause, path)
        cause = Message(
            "died, or lost its connection", "see its log, and whether it ran out of memory"
        )
        return WorkerDiedError(errno.ECONNRESET, cause, path)
