"""The Pool, and all that relies on what ``multiprocessing`` does not document.

Pool is left with one job, moving tasks and results. It gets proxies for processes, so it never
respawns, signals or joins one. Its queues are sockets, because ``shutdown`` wakes every thread
blocked on a socket, whoever else holds a copy and whatever lock a dead worker took with it.

tests/pool/test_cpython.py checks each assumption, and fails first when a new Python changes one.
"""

import contextlib
import errno
import logging
import multiprocessing
import multiprocessing.pool
import multiprocessing.process
import multiprocessing.util
import os
import pickle
import re
import socket
import sys
import threading
import warnings
from multiprocessing.connection import Connection
from typing import Any, Callable, Iterator, List, Tuple

from . import large_pickle

EXIT_BROKEN_PIPE = 70  # a worker's exit code

HELPER_PIPES = {
    "forkserver": "_forkserver_alive_fd",
    "resource_tracker": "_fd",
    "semaphore_tracker": "_fd",  # its name before 3.8
}

Loop = Tuple[Callable[..., None], Tuple[Any, ...]]  # Pool's worker function, and its arguments


class NoSemaphoresError(Exception):
    """The system gives no POSIX semaphores, as where /dev/shm is missing or read-only."""


class _Queue:
    """What Pool uses of a SimpleQueue. The parent's end has one thread, and takes no lock."""

    def __init__(self, context: Any) -> None:
        try:
            self._lock = context.Lock()
        except (ImportError, OSError) as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                raise
            raise NoSemaphoresError(error) from error
        self._reader, self._writer = context.Pipe(duplex=True)
        self._parent = os.getpid()

    def get(self) -> Any:
        with self._lock:
            data = self._reader.recv_bytes()
        return pickle.loads(data)

    def put(self, item: Any) -> None:
        pickled, attached = large_pickle.dump(item)
        if os.getpid() == self._parent:
            self._writer.send_bytes(pickled)
            return
        with self._lock:
            try:
                self._writer.send_bytes(pickled)
                for attachment in attached:
                    rest = memoryview(attachment)
                    while rest:
                        rest = rest[os.write(self._writer.fileno(), rest) :]
            except BaseException:
                # Die with the lock: whatever followed half a result would be read as its rest.
                os._exit(EXIT_BROKEN_PIPE)

    def get_result(self) -> Any:
        try:
            return large_pickle.load(self._reader.recv_bytes(), self._read_attachment)
        except Exception as error:
            raise EOFError from error  # Pool's thread then ends in silence, and that is noticed

    def _read_attachment(self, size: int) -> bytes:
        pieces = []
        with _as_socket(self._reader) as reader:
            while size:
                pieces.append(reader.recv(size, socket.MSG_WAITALL))
                if not pieces[-1]:
                    raise EOFError
                size -= len(pieces[-1])
        return b"".join(pieces)

    def empty(self) -> bool:
        return not self._reader.poll()

    def shut(self) -> None:
        for end in (self._reader, self._writer):
            with contextlib.suppress(OSError), _as_socket(end) as borrowed:
                borrowed.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
        del self._lock  # unlinks its semaphore now, and not at some later collection


@contextlib.contextmanager
def _as_socket(end: Connection) -> Iterator[socket.socket]:
    borrowed = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, end.fileno())
    try:
        borrowed.setblocking(True)  # whatever default timeout the program has set
        yield borrowed
    finally:
        borrowed.detach()


def _do_nothing(*_: Any) -> None:
    pass


class _ProxyProcess:
    """A process that, as far as Pool can tell, runs for ever."""

    name = "Process"
    exitcode = None
    start = terminate = join = _do_nothing


class PoolContext:
    """The context that Pool is given. Pool makes its workers from it, then starts its threads."""

    def __init__(self, context: Any, launch: Callable[[Loop], None]) -> None:
        self._context = context
        self._launch = launch
        self.queues: List[_Queue] = []

    def SimpleQueue(self) -> _Queue:
        self.queues.append(_Queue(self._context))
        return self.queues[-1]

    def Process(self, target: Callable[..., None], args: Tuple[Any, ...]) -> _ProxyProcess:
        self._launch((target, args))
        return _ProxyProcess()

    def close(self) -> None:
        while self.queues:
            self.queues.pop().close()


class Pool(multiprocessing.pool.Pool):
    """A Pool whose ``dismantle`` takes no time, and needs nothing of its workers."""

    _terminate_pool = _do_nothing

    def __init__(
        self, processes: int, initializer: Callable[..., None], initargs: Any, context: PoolContext
    ) -> None:
        self._dismantling = threading.Event()
        super().__init__(processes, initializer, initargs, context=context)  # type: ignore[arg-type]

    def _setup_queues(self: Any) -> None:
        super()._setup_queues()  # type: ignore[misc]
        self._quick_get = self._outqueue.get_result

    def _get_sentinels(self: Any) -> List[Any]:
        """From 3.8: leave out the result queue, on which the worker handler would spin."""
        return [self._change_notifier._reader]

    def _maintain_pool(self: Any) -> None:
        """Before 3.8: end the worker handler without its 0.1 s sleep."""
        self._dismantling.wait()
        self._taskqueue.put(None)
        raise SystemExit

    def _handlers(self: Any) -> List[Any]:
        return [self._worker_handler, self._task_handler, self._result_handler]

    def is_intact(self) -> bool:
        return all(handler.is_alive() for handler in self._handlers())

    def dismantle(self: Any, timeout: float) -> None:
        """End Pool's threads. Any iterable given to ``imap_unordered`` must have ended."""
        self._inqueue.shut()
        self._outqueue.shut()
        self._terminate.cancel()
        self._state = multiprocessing.pool.TERMINATE
        for handler in self._handlers():
            handler._state = multiprocessing.pool.TERMINATE
        self._dismantling.set()
        if hasattr(self, "_change_notifier"):
            self._change_notifier.put(None)
        for handler in self._handlers():
            handler.join(timeout)
        self._cache: Any = {}  # its iterators refer back to the Pool


@contextlib.contextmanager
def permission_to_start() -> Iterator[None]:
    """Let a daemonic process start workers, and a threaded one fork them without a warning.

    Neither objection applies: a worker dies with its parent, and takes no lock that another thread
    could have held (docs/internals/architecture.rst). ``catch_warnings`` is not safe with threads.
    """
    caller = multiprocessing.current_process()
    was_daemon, caller.daemon = caller.daemon, False
    # From 3.14, each context may have filters of its own, as it does by default without the GIL.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    quiet = ("ignore", re.compile(".* is multi-threaded, use of fork"), DeprecationWarning, None, 0)
    filters.insert(0, quiet)
    try:
        yield
    finally:
        caller.daemon = was_daemon
        with contextlib.suppress(ValueError):
            filters.remove(quiet)


def start_helper_processes(start_method: str) -> None:
    """Start what ``multiprocessing`` keeps until exit, before it can inherit blocked signals."""
    if start_method == "forkserver":
        from multiprocessing import forkserver

        forkserver.ensure_running()


def let_go_of_helper_processes() -> None:
    """Close a worker's pipes to the helpers, which hold stdout until the last one closes."""
    for name, field in HELPER_PIPES.items():
        helper = getattr(sys.modules.get(f"multiprocessing.{name}"), f"_{name}", None)
        if getattr(helper, field, None) is not None:
            os.close(getattr(helper, field))
            vars(helper).update({field: None, "_pid": None, "_forkserver_pid": None})


def close_parents_queue_ends(loop: Loop) -> None:
    """In a worker, before its threads start. Each would close these, and closing twice fails."""
    tasks, results = loop[1][:2]
    tasks._writer.close()
    results._reader.close()


def disown(process: Any) -> None:
    """Keep the interpreter from waiting at exit for a process that cannot be killed."""
    multiprocessing.process._children.discard(process)  # type: ignore[attr-defined]


def before_children_are_joined(action: Callable[[], None]) -> Callable[[], None]:
    """Run the action when this process exits, even one that skips ``atexit``. Return the undo."""
    return multiprocessing.util.Finalize(None, action, exitpriority=20).cancel


def renew_logging_lock() -> None:
    """After a fork, do what later Pythons do themselves: another thread may have held the lock."""
    if sys.version_info < (3, 8):
        logging._lock = threading.RLock()  # type: ignore[attr-defined]
