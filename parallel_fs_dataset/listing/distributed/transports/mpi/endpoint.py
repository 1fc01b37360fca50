"""This rank's end of a private duplicate of the user's communicator. No call here blocks.

The duplicate keeps our messages and the program's apart, whatever tags and wildcards it uses. It is
made by the first listing and kept for the later ones, because MPI cannot take a message back: after
a failure, a freed communicator's messages could reach the next one. Each listing has a number,
which is part of its tags, and what is left of an earlier listing is dropped.
"""

import collections
import functools
import struct
import threading
from typing import Any, Callable, Deque, Dict, List, NamedTuple, Optional, Tuple

from . import library

_NOTE_TAG = 32719  # an unlikely one, below the 32767 that every MPI allows
_CHANNELS = 4
_NOTE_HEADER = struct.Struct("<BQ")

# One thread at a time calls MPI, so MPI_THREAD_SERIALIZED is enough.
_calling = threading.RLock()


class Note(NamedTuple):
    """A small message about a listing itself: who is in it, and who has left."""

    kind: int
    listing: int
    text: str = ""


class _Transfer(NamedTuple):
    request: Any
    buffer: Any  # MPI uses it until the request is done
    done: Callable[[], None]


class Endpoint:
    """Whoever holds ``lock`` may call the methods."""

    def __init__(self, users: Any) -> None:
        self._mpi = library.load()
        self._users = users
        self._private: Any = None
        self.rank: int = users.Get_rank()
        self.size: int = users.Get_size()
        self.lock = threading.Lock()
        self.is_private = False  # true once every rank has begun its first listing
        self.listing = 0  # the highest number that this rank has seen
        self.notes: Deque[Tuple[int, Note]] = collections.deque()  # with their senders
        self._transfers: List[_Transfer] = []
        self._arrived: Dict[Tuple[int, int], Deque[Any]] = {}  # by sender and tag

    @property
    def is_transferring(self) -> bool:
        return bool(self._transfers)

    def job_ranks(self) -> List[int]:
        with _calling:
            own, world = self._users.Get_group(), self._mpi.COMM_WORLD.Get_group()
            ranks: List[int] = self._mpi.Group.Translate_ranks(own, list(range(self.size)), world)
            own.Free()
            world.Free()
        return list(range(self.size)) if self._mpi.UNDEFINED in ranks else ranks

    def send_note(self, peer: int, note: Note) -> None:
        """Until the duplicate exists, this has to use the user's communicator."""
        data = _NOTE_HEADER.pack(note.kind, note.listing) + note.text.encode()
        with _calling:
            request = self._in_use.Isend([data, self._mpi.BYTE], peer, _NOTE_TAG)
        self._transfers.append(_Transfer(request, data, lambda: None))

    def send(self, peer: int, channel: int, data: bytearray, done: Callable[[], None]) -> None:
        with _calling:
            request = self._private.Isend([data, self._mpi.BYTE], peer, self._tag(channel))
        self._transfers.append(_Transfer(request, data, done))

    def receive(self, peer: int, channel: int, into: bytearray, done: Callable[[], None]) -> bool:
        """Start to receive the peer's next data on the channel. False if it has sent none."""
        waiting = self._arrived.get((peer, self._tag(channel)))
        if not waiting:
            return False
        self._take(waiting.popleft()[0], into, done)
        return True

    def drop_unread(self) -> None:
        while self._arrived:
            for message, size in self._arrived.popitem()[1]:
                self._take(message, bytearray(size), lambda: None)

    def poll(self) -> bool:
        """Let MPI make progress, and tell whether it made any."""
        with _calling:
            if self._private is None:
                self._private, request = self._users.Idup()
                self._transfers.append(_Transfer(request, None, self._become_private))
            arrived = self._match_arrivals()
            requests = [transfer.request for transfer in self._transfers]
            finished = self._mpi.Request.Testsome(requests) or ()
        for place in sorted(finished, reverse=True):
            self._transfers.pop(place).done()
        return arrived or bool(finished)

    def free(self) -> None:
        if self.is_private:
            self._private.Free()

    @property
    def _in_use(self) -> Any:
        return self._private if self.is_private else self._users

    def _become_private(self) -> None:
        self.is_private = True

    def _tag(self, channel: int) -> int:
        return self.listing % (_NOTE_TAG // _CHANNELS) * _CHANNELS + channel

    def _match_arrivals(self) -> bool:
        """One wildcard sees each sender's notes and data in the order sent.

        Data is matched and not yet received, so a sender cannot outrun this rank's memory.
        """
        mpi, status, arrived = self._mpi, self._mpi.Status(), False
        tag = mpi.ANY_TAG if self.is_private else _NOTE_TAG
        while True:
            message = self._in_use.Improbe(mpi.ANY_SOURCE, tag, status)
            if message is None:
                return arrived
            arrived, sender, size = True, status.Get_source(), status.Get_count(mpi.BYTE)
            if status.Get_tag() == _NOTE_TAG:
                data = bytearray(size)
                message.Recv([data, mpi.BYTE])  # a note is small enough to have come whole
                kind, listing = _NOTE_HEADER.unpack_from(data)
                self.notes.append((sender, Note(kind, listing, data[_NOTE_HEADER.size :].decode())))
            else:
                waiting = self._arrived.setdefault((sender, status.Get_tag()), collections.deque())
                waiting.append((message, size))

    def _take(self, message: Any, into: bytearray, done: Callable[[], None]) -> None:
        with _calling:
            request = message.Irecv([into, self._mpi.BYTE])
        self._transfers.append(_Transfer(request, into, done))


# MPI may still use the buffers of a transfer that a failure left unfinished.
_retired: List[Endpoint] = []


def _retire(_communicator: Any, _key: int, endpoint: Endpoint) -> None:
    endpoint.free()
    if endpoint.is_transferring:
        _retired.append(endpoint)


@functools.lru_cache(maxsize=None)
def _attribute_key() -> int:
    key: int = library.load().Comm.Create_keyval(delete_fn=_retire)
    return key


def endpoint_of(communicator: Any) -> Endpoint:
    """It is kept as an attribute of the communicator, and so is freed with it."""
    with _calling:
        endpoint: Optional[Endpoint] = communicator.Get_attr(_attribute_key())
        if endpoint is None:
            endpoint = Endpoint(communicator)
            communicator.Set_attr(_attribute_key(), endpoint)
    return endpoint
