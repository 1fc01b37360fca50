"""The one place that uses torch.distributed. Importing this module does not import torch.

A listing borrows only the job's store. Through it the ranks connect a gloo group that torch does
not register, and that ends with the listing. So the training group's back end, timeout and order
of collectives do not matter, and ranks outside a subgroup need not take part.
"""

import contextlib
import datetime
import errno
import hashlib
import sys
import threading
import time
from typing import Any, Callable, Iterator, List, Optional, Sequence, Tuple, TypeVar

from ....errors import ListingStalledError, Message, WorkerDiedError
from ....pool.calls import call_with_deadline
from ....system.extras import needing
from ....system.launchers import names_a_torch_group
from .base import SAME_CALL, Communicator, IncompleteError
from .rendezvous import Rendezvous, UnableError

# A gloo timeout ends every connection of the group, so deadlines are kept by the callers.
_NO_LIMIT = datetime.timedelta(days=20)
_UNUSED_CHANNEL = 1 << 20

_GRACE_SECONDS = 3
_STORE_LINGER_SECONDS = 0.5
_NAME_AN_INTERFACE = "set GLOO_SOCKET_IFNAME to an interface that reaches all nodes"

T = TypeVar("T")

_using_the_store = threading.Lock()  # torch 1.10's client garbles calls from two threads


@contextlib.contextmanager
def launched_ranks() -> Iterator[Tuple[int, int]]:
    """Yield (rank, world size), with a gloo group running if torchrun started several ranks."""
    if not names_a_torch_group():
        yield 0, 1
        return
    with needing("torch", "sharing a listing between ranks", "or unset RANK and WORLD_SIZE"):
        import torch.distributed as dist
    with contextlib.ExitStack() as teardown:
        if not dist.is_initialized():
            dist.init_process_group("gloo")
            teardown.callback(dist.destroy_process_group)
        yield dist.get_rank(), dist.get_world_size()


def from_all_ranks(value: T) -> List[T]:
    """Return each rank's value, within ``launched_ranks``. A collective: all must call."""
    import torch.distributed as dist

    values: List[Any] = [None] * dist.get_world_size()
    try:
        dist.all_gather_object(values, value)
    except RuntimeError as error:
        cause = Message("another rank has failed, died or fallen silent", "see its log")
        raise WorkerDiedError(errno.ECONNRESET, cause) from error
    return values


def connect(choice: Any, timeout: float, root: str) -> Optional[Communicator]:
    """Connect the ranks of a group, or of the job if ``choice`` is True. None for one rank."""
    dist: Any = sys.modules.get("torch.distributed")  # no group exists without it
    if not (dist and dist.is_available() and dist.is_initialized()):
        return None
    group = dist.group.WORLD if choice is True else choice
    registry = dist.distributed_c10d
    members = registry._pg_group_ranks.get(group)
    if not members:
        raise ValueError(
            "distributed is not a running process group; pass True, or what new_group() returned"
        )
    if len(members) == 1:
        return None
    job_ranks = sorted(members, key=members.get)
    name = hashlib.sha256(repr(job_ranks).encode()).hexdigest()[:16]
    store = dist.PrefixStore(f"parallel_fs_dataset/{name}", registry._get_default_store())
    rank = members[dist.get_rank()]
    with _using_the_store:
        return _meet(dist, store, rank, job_ranks, timeout, root)


def _meet(
    dist: Any, store: Any, rank: int, job_ranks: Sequence[int], timeout: float, root: str
) -> Communicator:
    rendezvous = Rendezvous(store, rank, job_ranks)
    # A frozen store blocks past every timeout of torch's, and ignores Ctrl-C.
    limit = 1.5 * timeout + _GRACE_SECONDS
    try:
        number = call_with_deadline(
            lambda _: rendezvous.attend(timeout, _obstacle(dist)), root, limit, rendezvous.abandon
        )
    except (IncompleteError, UnableError) as error:
        time.sleep(_STORE_LINGER_SECONDS)  # this process may hold the store, and be about to exit
        if isinstance(error, UnableError):
            message = Message(str(error), _NAME_AN_INTERFACE)
            raise ConnectionError(errno.ENOTCONN, message, root) from None
        raise ListingStalledError(errno.ETIMEDOUT, Message(str(error), SAME_CALL), root) from None
    except (RuntimeError, TimeoutError) as error:
        cause = "the job's store, which rank 0 or its launcher holds, is gone or silent"
        raise WorkerDiedError(errno.ECONNRESET, Message(cause, "see its log"), root) from error
    own_store = dist.PrefixStore(f"{number}/gloo", store)
    wait = datetime.timedelta(seconds=min(timeout, _NO_LIMIT.total_seconds()))
    try:
        gloo = call_with_deadline(
            lambda _: dist.ProcessGroupGloo(own_store, rank, len(job_ranks), wait), root, limit
        )
    except (RuntimeError, TimeoutError) as error:
        cause = f"rank {dist.get_rank()} cannot connect to the others"
        advice = f"see whether one has died, or {_NAME_AN_INTERFACE}"
        raise ConnectionError(errno.ENOTCONN, Message(cause, advice), root) from error
    return _Gloo(gloo, rank, job_ranks)


def _obstacle(dist: Any) -> str:
    """Try gloo on this rank alone. Failing later would leave the others waiting to connect."""
    try:
        dist.ProcessGroupGloo(dist.HashStore(), 0, 1, _NO_LIMIT)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rpartition(". ")[2]
        return f"rank {dist.get_rank()}: gloo cannot start ({cause})"
    return ""


class _Gloo(Communicator):
    def __init__(self, group: Any, rank: int, job_ranks: Sequence[int]) -> None:
        self._group = group
        self.rank = rank
        self.job_ranks = job_ranks

    def start_sending(self, peer: int, channel: int, data: bytearray) -> Callable[[], None]:
        started = self._start("send", peer, channel, data)
        return lambda: _finish(started, _NO_LIMIT)

    def receive(self, peer: int, channel: int, into: bytearray) -> None:
        _finish(self._start("recv", peer, channel, into), _NO_LIMIT)

    def close(self) -> None:
        # torch 1.10 has no abort(). Timing out does its job: it wakes every thread that waits.
        for peer in range(len(self.job_ranks)):
            if peer != self.rank:
                with contextlib.suppress(ConnectionError):
                    started = self._start("recv", peer, _UNUSED_CHANNEL, bytearray(1))
                    _finish(started, datetime.timedelta(milliseconds=1))
        # Drop it now: a later collection in a forked child would wait for gloo's threads.
        self._group = None

    def _start(self, operation: str, peer: int, channel: int, data: bytearray) -> List[Any]:
        import torch

        tensor = torch.frombuffer(data, dtype=torch.uint8)
        try:
            return [getattr(self._group, operation)([tensor], peer, channel)]
        except (RuntimeError, AttributeError) as error:  # the latter once closed
            raise ConnectionError(str(error)) from None


def _finish(started: List[Any], limit: datetime.timedelta) -> None:
    """Empty the list, so that no traceback keeps gloo's sockets and threads alive."""
    try:
        started.pop().wait(limit)
    except RuntimeError as error:
        raise ConnectionError(str(error)) from None
