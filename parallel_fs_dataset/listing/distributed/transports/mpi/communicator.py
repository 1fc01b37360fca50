"""One listing's messages over MPI. One thread polls for them, and makes every call.

A blocking MPI call spins on a core that the walkers need, cannot be interrupted, and never learns
that its peer has gone. So nothing here blocks in MPI, and a rank says so when it leaves.
"""

import errno
import functools
import threading
import time
from typing import Any, Callable, List, Optional, Sequence, Set, Union

from .....errors import ListingStalledError, Message
from .....pool.interface import TICK
from .....pool.mailbox import Mailbox
from .....system.user_warnings import warn
from ...stopwatch import Stopwatch
from ..base import SAME_CALL, Communicator, IncompleteError
from . import library
from .endpoint import Endpoint, Note, endpoint_of
from .handshake import LEFT, Handshake
from .job import mismatch

_SHORTEST_PAUSE = 0.0001
_LONGEST_PAUSE = 0.004
_LEAVE_SECONDS = 1.0


def connect(choice: Any, timeout: float, root: str) -> Optional[Communicator]:
    """Connect the ranks of a communicator, or of the job for ``"mpi"``. None for one rank."""
    mpi = library.load()
    users = mpi.COMM_WORLD if isinstance(choice, str) else choice
    if users.Get_size() == 1:
        problem = users == mpi.COMM_WORLD and mismatch(users)
        if problem:
            warn(Message(f"{problem.cause}, so it lists alone", problem.advice))
        return None
    communicator = _Mpi(endpoint_of(users), timeout)
    try:
        communicator.join()
    except IncompleteError as error:
        raise ListingStalledError(errno.ETIMEDOUT, Message(str(error), SAME_CALL), root) from None
    except mpi.Exception as error:
        cause = Message(f"MPI failed ({error})", "see whether a rank has died")
        raise ConnectionError(errno.ENOTCONN, cause, root) from error
    return communicator


class _Operation:
    """A send or a receive, which one thread waits for and the polling thread does."""

    def __init__(self, is_send: bool, peer: int, channel: int, data: bytearray) -> None:
        self.is_send, self.peer, self.channel, self.data = is_send, peer, channel, data
        self.result = Mailbox()

    def wait(self) -> None:
        result = self.result.get()
        if isinstance(result, str):
            raise ConnectionError(result)


class _Mpi(Communicator):
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self.rank = endpoint.rank
        self.job_ranks = endpoint.job_ranks()
        self._joined = Mailbox()
        self._posted = Mailbox()
        self._unfinished: Set[_Operation] = set()
        self._unmatched: List[_Operation] = []  # receives whose data has not come
        self._left: Set[int] = set()
        self._closing = False
        self._ending = threading.Lock()
        self._ended = ""  # why no operation can finish any more
        self._thread = threading.Thread(target=self._run, name="pfsd-mpi", daemon=True)

    # Any thread.

    def join(self) -> None:
        try:
            self._thread.start()
            outcome = None
            while outcome is None:
                outcome = self._joined.get(TICK)
            if isinstance(outcome, Exception):
                raise outcome
        except BaseException:
            self.close()
            raise

    def start_sending(self, peer: int, channel: int, data: bytearray) -> Callable[[], None]:
        return self._post(_Operation(True, peer, channel, data)).wait

    def receive(self, peer: int, channel: int, into: bytearray) -> None:
        self._post(_Operation(False, peer, channel, into)).wait()

    def close(self) -> None:
        """Wait for the polling thread too: the program may call MPI next, or end it."""
        self._closing = True
        self._posted.put(None)
        stopwatch = Stopwatch()
        while self._thread.is_alive() and stopwatch.read() < 5 * _LEAVE_SECONDS:
            self._thread.join(TICK)

    def _post(self, operation: _Operation) -> _Operation:
        with self._ending:
            if self._ended:
                raise ConnectionError(self._ended)
            self._unfinished.add(operation)
        self._posted.put(operation)
        return operation

    # The polling thread.

    def _run(self) -> None:
        endpoint, reason = self._endpoint, "the listing has ended"
        with endpoint.lock:
            try:
                self._attend()
                self._joined.put(True)
                self._serve()
                self._leave(range(1, endpoint.size) if self.rank == 0 else [0])
            except Exception as error:
                reason = str(error) or repr(error)
                self._joined.put(error)
            with self._ending:
                self._ended = reason
            while self._unfinished:
                self._unfinished.pop().result.put(reason)

    def _attend(self) -> None:
        try:
            Handshake(self._endpoint, self.job_ranks, self._timeout, lambda: self._closing).attend()
        except IncompleteError:
            self._leave([])
            raise

    def _serve(self) -> None:
        pause = 0.0
        while True:
            is_last_round = self._closing  # read first, so that all that was posted is started
            operation = self._posted.get(pause)
            is_active = operation is not None
            while operation is not None:
                self._start(operation)
                operation = self._posted.get(0)
            if is_last_round:
                return
            is_active |= self._poll()
            self._unmatched = [each for each in self._unmatched if not self._match(each)]
            # A large frame may move in pieces, each of which waits for a poll at both ends.
            longest = _SHORTEST_PAUSE if self._endpoint.is_transferring else _LONGEST_PAUSE
            pause = 0.0 if is_active else min(3 * pause + _SHORTEST_PAUSE, longest)

    def _start(self, operation: _Operation) -> None:
        if not operation.is_send:
            self._unmatched.append(operation)
        elif operation.peer in self._left:
            self._finish(operation, "the rank has left")
        else:
            done = functools.partial(self._finish, operation, True)
            self._endpoint.send(operation.peer, operation.channel, operation.data, done)

    def _match(self, receive: _Operation) -> bool:
        done = functools.partial(self._finish, receive, True)
        if self._endpoint.receive(receive.peer, receive.channel, receive.data, done):
            return True
        if receive.peer in self._left:
            self._finish(receive, "the rank has left")
        return receive.peer in self._left

    def _finish(self, operation: _Operation, result: Union[bool, str]) -> None:
        self._unfinished.discard(operation)
        operation.result.put(result)

    def _poll(self) -> bool:
        endpoint = self._endpoint
        is_active = endpoint.poll()
        # An invitation to the next listing can come before this one has ended here.
        while endpoint.notes and endpoint.notes[0][1].listing <= endpoint.listing:
            sender, note = endpoint.notes.popleft()
            if note == Note(LEFT, endpoint.listing):
                self._left.add(sender)
        return is_active

    def _leave(self, peers: Sequence[int]) -> None:
        """Wait a moment for the peers to leave too, so that MPI_Finalize finds nothing unread."""
        endpoint, stopwatch = self._endpoint, Stopwatch()
        for peer in peers:
            endpoint.send_note(peer, Note(LEFT, endpoint.listing))
        while stopwatch.read() < _LEAVE_SECONDS:
            is_active = self._poll()
            endpoint.drop_unread()
            if self._left.issuperset(peers) and not endpoint.is_transferring:
                return
            time.sleep(0 if is_active else 10 * _SHORTEST_PAUSE)
