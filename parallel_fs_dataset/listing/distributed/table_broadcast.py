"""Give every rank rank 0's table, with one copy in each node's memory.

The first rank of each node holds the copy, in a file with no name, and its neighbours open that
through /proc. One that cannot, say from another container, holds a copy of its own. The bytes
pass from holder to holder in frames, as a pipeline, so the time hardly grows with the node count.
"""

import collections
import contextlib
import os
import socket
from typing import Callable, Deque, Dict, List, NamedTuple, Optional

from ...index.table import Table
from ...system.shared_memory import SHARE_FROM, SharedBytes, nameless_file, view_of, write_at
from .channels import FRAME_BYTES
from .rank_group import RankGroup
from .transports.base import Communicator

_CHANNEL = 1
_FRAMES_IN_FLIGHT = 2


class _Handle(NamedTuple):
    """How another process on the node finds an open file, and checks that it is the right one."""

    path: str
    device: int
    inode: int

    @classmethod
    def of(cls, descriptor: int) -> "_Handle":
        status = os.fstat(descriptor)
        return cls(f"/proc/{os.getpid()}/fd/{descriptor}", status.st_dev, status.st_ino)

    def open(self) -> Optional[int]:
        with contextlib.suppress(OSError):
            status = os.stat(self.path)
            if (status.st_dev, status.st_ino) == (self.device, self.inode):
                return os.open(self.path, os.O_RDONLY)
        return None


def _node() -> str:
    """Return what is equal for processes that can see each other in /proc."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{socket.gethostname()} {boot.read()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def copy_table(ranks: RankGroup, table: Optional[Table]) -> Optional[Table]:
    """Return rank 0's table, or None if it has none. The other ranks pass None."""
    size = 0 if table is None else len(view_of(table.buffer))
    if table is not None and size >= SHARE_FROM and isinstance(table.buffer, bytes):
        table = Table(SharedBytes.holding(table.buffer), table.layout)
    size, content = ranks.broadcast(
        (size, table if table is None or size < SHARE_FROM else table.layout)
    )
    if size < SHARE_FROM:
        small: Optional[Table] = content
        return small
    with contextlib.ExitStack() as descriptors:
        if table is not None and isinstance(table.buffer, SharedBytes):
            descriptor = table.buffer.descriptor
        else:
            descriptor = nameless_file()
            descriptors.callback(os.close, descriptor)
        node = _node()
        # Reversed, so that the lowest rank of each node is the one that stays.
        firsts: Dict[str, _Handle] = ranks.all_reduce(
            (node, _Handle.of(descriptor)), lambda values: dict(reversed(values))
        )
        borrowed = None if firsts[node] == _Handle.of(descriptor) else firsts[node].open()
        if borrowed is not None:
            descriptors.callback(os.close, borrowed)
        holders: List[int] = ranks.all_reduce(
            borrowed is None, lambda values: [rank for rank, holds in enumerate(values) if holds]
        )
        if borrowed is None and len(holders) > 1:
            own = os.dup(descriptor)  # the transfer may outlive this block
            ranks.run_transfer(lambda: _pass_along(ranks.communicator, holders, own, size))
        ranks.broadcast(None)  # now every copy is whole
        if table is not None:
            return table
        return Table(SharedBytes(os.dup(descriptor if borrowed is None else borrowed)), content)


def _pass_along(communicator: Communicator, holders: List[int], descriptor: int, size: int) -> None:
    """Fill the file from the holder before, and feed the holder after. Closes the descriptor."""
    place = holders.index(communicator.rank)
    leaving: Deque[Callable[[], None]] = collections.deque()
    try:
        for offset in range(0, size, FRAME_BYTES):
            length = min(FRAME_BYTES, size - offset)
            if place:
                frame = bytearray(length)
                communicator.receive(holders[place - 1], _CHANNEL, frame)
                write_at(descriptor, frame, offset)
            else:
                frame = bytearray(os.pread(descriptor, length, offset))
            if place + 1 < len(holders):
                leaving.append(communicator.start_sending(holders[place + 1], _CHANNEL, frame))
            if len(leaving) > _FRAMES_IN_FLIGHT:
                leaving.popleft()()
        while leaving:
            leaving.popleft()()
    finally:
        leaving.clear()
        os.close(descriptor)
