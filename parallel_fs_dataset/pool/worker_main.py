"""A worker process.

Pool's own worker loop runs in one thread at first, and in more when the parent asks: each takes
tasks from the same queue. The main thread does no task, so it stays free to answer the parent and
to take the signal that dumps the stacks.
"""

import contextlib
import faulthandler
import fcntl
import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any, Dict, List, NamedTuple, Set, Tuple

from ..system.heartbeat import HEARTBEAT_SIZE, Heartbeat
from ..system.shared_memory import SharedBytes
from . import log_forwarding
from .cpython import EXIT_BROKEN_PIPE, Loop, close_parents_queue_ends, let_go_of_helper_processes
from .results import Failure, PackedResult, attempt, pack_result

DUMP_SIGNAL = signal.SIGURG  # ignored by default, and not one that schedulers send
PING = 0  # any other command is a number of threads to run

# Every lifeline's write end in this process. A forked worker must not keep one open.
lifelines: Set[Connection] = set()

_own = threading.local()
_inherited: List[Any] = []


class JobPayload:
    """Holds the job. Fork inherits it; for other start methods it is pickled into shared memory.

    Sent the ordinary way, a large job fills a pipe and blocks a parent whose worker has died, and
    one that fails to unpickle ends the worker before it can say why.
    """

    def __init__(self, content: Any) -> None:
        self._content = content
        self._sent: List[SharedBytes] = []

    def __reduce__(self) -> Tuple[Any, ...]:
        self._sent.append(SharedBytes.holding(pickle.dumps(self._content)))
        return JobPayload, (self._sent[-1],)

    def open(self) -> Any:
        if isinstance(self._content, SharedBytes):
            self._content = attempt(lambda: pickle.loads(self._content.memory))
        return self._content

    def close(self) -> None:
        while self._sent:
            self._sent.pop().close()


class WorkerChannels(NamedTuple):
    """A worker's channels to its parent."""

    parent: int
    lifeline: Connection  # never written to: it ends when the parent does
    control: Connection
    heartbeats: SharedBytes  # a heartbeat for each thread
    output: Connection  # stands in for stderr
    ignored_signals: List[int]
    logging_levels: Dict[str, int]


def main(channels: WorkerChannels, loop: Loop) -> None:
    _leave_signals_to_parent(channels.ignored_signals)
    _die_with_parent(channels.lifeline)
    _let_go_of_streams(channels.output.fileno())
    let_go_of_helper_processes()
    close_parents_queue_ends(loop)
    log_forwarding.install(channels.logging_levels)
    if hasattr(gc, "freeze"):
        gc.freeze()  # a collection would copy the parent's heap, and run its finalizers
    heartbeats = memoryview(channels.heartbeats.memory)
    running, command = 0, 1
    while True:
        if command == PING:
            channels.control.send_bytes(b"")
        for number in range(running, command):
            memory = heartbeats[number * HEARTBEAT_SIZE : (number + 1) * HEARTBEAT_SIZE]
            try:
                threading.Thread(target=_serve, args=(loop, memory), daemon=True).start()
            except RuntimeError:
                if not running:
                    raise
                break  # at the limit on threads: those running do the work
            running += 1
        command = _await_command(channels)


def _await_command(channels: WorkerChannels) -> int:
    try:
        while not channels.control.poll(0.5):
            # For where the lifeline cannot kill, or some other fork of the parent holds it.
            os.kill(channels.parent, 0)
        return int(channels.control.recv_bytes())
    except (EOFError, OSError):
        os._exit(EXIT_BROKEN_PIPE)


def _leave_signals_to_parent(ignored: List[int]) -> None:
    signal.set_wakeup_fd(-1)
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _die_with_parent(lifeline: Connection) -> None:
    """Have the kernel kill this process, even stopped or holding the GIL, when the parent ends."""
    while lifelines:
        lifelines.pop().close()
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        os._exit(EXIT_BROKEN_PIPE)


def _let_go_of_streams(output: int) -> None:
    """A worker that cannot be killed must not keep ``pfsd list | cat`` from ending."""
    null = os.open(os.devnull, os.O_RDWR)
    for source, standard in ((null, 0), (null, 1), (output, 2)):
        # Where the parent runs with one closed, that number may be one of this worker's channels.
        if (sys.__stdin__, sys.__stdout__, sys.__stderr__)[standard] is not None:
            os.dup2(source, standard)
    _inherited.extend([sys.stdout, sys.stderr])  # dropping them would take their locks
    sys.stdout = open(null, "w")  # noqa: SIM115
    sys.stderr = open(output, "w", buffering=1, errors="replace", closefd=False)  # noqa: SIM115
    faulthandler.enable(output, all_threads=False)
    faulthandler.register(DUMP_SIGNAL, output, all_threads=True)


def _serve(loop: Loop, memory: memoryview) -> None:
    _own.memory = memory
    work, arguments = loop
    try:
        work(*arguments)
    except BaseException:
        with contextlib.suppress(Exception):
            traceback.print_exc()
    # The loop ends only if its queues break. A death is noticed; a missing thread would not be.
    os._exit(EXIT_BROKEN_PIPE)


def initialize(payload: JobPayload) -> None:
    """Pool's initializer, run by each thread. A failure is the result of its first task."""
    make_handler = payload.open()
    _own.heartbeat = heartbeat = thread_heartbeat(_own.memory)
    failed = isinstance(make_handler, Failure)
    _own.handler = make_handler if failed else attempt(lambda: make_handler(heartbeat))


def thread_heartbeat(memory: memoryview) -> Heartbeat:
    heartbeat = Heartbeat(memory)
    kernel_thread = 0
    with contextlib.suppress(OSError):
        kernel_thread = int(os.path.basename(os.readlink("/proc/thread-self")))
    heartbeat.sign(threading.get_ident(), kernel_thread)
    return heartbeat


def do_task(task: Any) -> PackedResult:
    handler = _own.handler
    packed = pack_result(
        handler if isinstance(handler, Failure) else attempt(lambda: handler(task))
    )
    _own.heartbeat.rest()
    return packed
