"""Messages between rank 0 and each other rank, sent and received without ever blocking.

Threads do the waiting. Every connection also carries a ping each second, whatever the caller is
doing, so a rank that is only busy is never taken for one that is frozen or cut off.

One thread starts every send. In the caller's thread, a KeyboardInterrupt could land between two
frames of a message, and the peer would then read the next message as the rest of this one.
"""

import contextlib
import functools
import pickle
import threading
import time
from typing import Any, Callable, List, NamedTuple, Optional, Set, Tuple

from ...pool.interface import TICK
from ...pool.mailbox import Mailbox
from .stopwatch import Stopwatch
from .transports.base import Communicator

COORDINATOR = 0
FRAME_BYTES = 4 << 20

_CHANNEL = 0
_HEADER_BYTES = 8  # the size of the pickle that follows; 0 is a ping
_PING_SECONDS = 1.0
_CLOSE_SECONDS = 1.0


class PeerLost(NamedTuple):
    """Received in place of a message. No other follows from that rank."""

    silent: bool  # otherwise its connection ended


class Last(NamedTuple):
    """Rank 0's last message. Closing a connection can drop data, so its arrival is confirmed."""

    content: Any


class Channels:
    def __init__(self, communicator: Communicator, timeout: float) -> None:
        self._communicator = communicator
        self._timeout = timeout
        self._rank = communicator.rank
        peers = (
            range(1, len(communicator.job_ranks)) if self._rank == COORDINATOR else [COORDINATOR]
        )
        self._quiet_seconds = dict.fromkeys(peers, 0.0)
        self._open: Set[int] = set(peers)
        self._broken: Set[int] = set()
        self._inbox = Mailbox()
        self._outbox = Mailbox()
        self._sends = Mailbox()
        self._closing = threading.Event()
        thread = functools.partial(threading.Thread, name="pfsd-channel", daemon=True)
        self._sender = thread(target=self._start_sends)
        self._threads = [self._sender, thread(target=self._ping), thread(target=self._await_sends)]
        self._threads += (thread(target=self._listen, args=[peer]) for peer in peers)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def send(self, peer: int, message: Any) -> None:
        """A broken connection is not reported here, but by ``receive``."""
        if peer == self._rank:
            self._inbox.put((peer, message))
        else:
            self._outbox.put((peer, pickle.dumps(message, protocol=4)))

    def receive(self, timeout: float) -> Optional[Tuple[int, Any]]:
        """Return a sender and its message, or None if none came in time."""
        received: Optional[Tuple[int, Any]] = self._inbox.get(timeout)
        return received

    def await_confirmations(self, seconds: float) -> None:
        stopwatch = Stopwatch()
        while self._open and stopwatch.read() < seconds:
            time.sleep(0.002)

    def close(self) -> None:
        self._closing.set()
        self._outbox.put(None)
        try:
            _join([self._sender])  # it may still hold the confirmation of rank 0's last message
        finally:
            self._communicator.close()
        _join(self._threads)

    def _start_sends(self) -> None:
        try:
            for peer, data in iter(self._outbox.get, None):
                self._transmit(peer, data)
        except Exception as error:  # no memory
            self._inbox.put((self._rank, error))
        finally:
            self._sends.put(None)

    def _transmit(self, peer: int, data: bytes) -> None:
        view = memoryview(data)
        frames = [bytearray(len(data).to_bytes(_HEADER_BYTES, "little"))]
        for start in range(0, len(data), FRAME_BYTES):
            frames.append(bytearray(view[start : start + FRAME_BYTES]))
        try:
            for frame in frames:
                self._sends.put(self._communicator.start_sending(peer, _CHANNEL, frame))
        except ConnectionError:
            self._broken.add(peer)

    def _lose(self, peer: int, silent: bool) -> None:
        with contextlib.suppress(KeyError):
            self._open.remove(peer)
            self._inbox.put((peer, PeerLost(silent)))

    def _await_sends(self) -> None:
        """Keep each frame's buffer alive until it has been sent."""
        wait: Callable[[], None]
        for wait in iter(self._sends.get, None):
            with contextlib.suppress(ConnectionError):
                wait()

    def _ping(self) -> None:
        stopwatch, now = Stopwatch(), 0.0
        while not self._closing.wait(_PING_SECONDS):
            before, now = now, stopwatch.read()
            for peer in self._open.copy():
                self._quiet_seconds[peer] += now - before
                # A connection that ends in the middle of a frame may not wake its listener.
                if peer in self._broken and self._quiet_seconds[peer] > _PING_SECONDS:
                    self._lose(peer, silent=False)
                elif self._quiet_seconds[peer] > self._timeout + _PING_SECONDS:
                    self._lose(peer, silent=True)
                else:
                    self._outbox.put((peer, b""))

    def _listen(self, peer: int) -> None:
        try:
            message = None
            while not isinstance(message, Last):
                message = self._next_message(peer)
                if self._rank != COORDINATOR and isinstance(message, Last):
                    self.send(peer, Last(None))
                self._inbox.put((peer, message))
            self._open.discard(peer)
        except ConnectionError:
            self._lose(peer, silent=False)
        except Exception as error:  # no memory, or a class that this rank cannot import
            self._inbox.put((peer, error))

    def _next_message(self, peer: int) -> Any:
        size = 0
        while not size:
            size = int.from_bytes(self._next_frame(peer, _HEADER_BYTES), "little")
        data = bytearray()
        while len(data) < size:
            data += self._next_frame(peer, min(FRAME_BYTES, size - len(data)))
        return pickle.loads(data)

    def _next_frame(self, peer: int, size: int) -> bytearray:
        frame = bytearray(size)
        self._communicator.receive(peer, _CHANNEL, frame)
        self._quiet_seconds[peer] = 0.0
        return frame


def _join(threads: List[threading.Thread]) -> None:
    stopwatch = Stopwatch()
    for thread in threads:
        while thread.is_alive() and stopwatch.read() < _CLOSE_SECONDS:
            thread.join(TICK)
