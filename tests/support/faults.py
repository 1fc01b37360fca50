"""A local back end whose walkers misbehave in directories named after a fault.

Spawned walkers import this module, so it imports nothing slow.
"""

from __future__ import generator_stop

import atexit
import ctypes
import errno
import logging
import multiprocessing.util
import os
import resource
import signal
import sys
import threading
import time
import warnings
from multiprocessing.connection import Connection

from parallel_fs_dataset.backends.lister import Entries, Part
from tests.support.storages import LocalStorage

FAULTS = {}


def fault(function):
    FAULTS["@" + function.__name__] = function
    return function


class Faulty(LocalStorage):
    def fast_walk(self, pending, seconds, request, previous):
        return None

    def scan(self, directory, part, request):
        action = FAULTS.get(os.path.basename(os.fsdecode(directory)[:-1]))
        if action:
            yield from action(self, directory, part, request) or ()
        if part is None:
            yield from super().scan(directory, part, request)


class FailsToStart(Faulty):
    """Fails in the Pool's initializer, where the walker first touches its back end."""

    @property
    def identities_above_root(self):
        raise LookupError("cannot start")


class FailsToArrive(Faulty):
    def __setstate__(self, state):
        raise LookupError("cannot start")


class QuotaError(PermissionError):
    """Pickles, but cannot be unpickled: its constructor needs what pickle does not keep."""

    def __init__(self, *, user):
        super().__init__(errno.EACCES, f"{user} is over quota")


def explode():
    raise ValueError("bad bytes")


class Bomb:
    def __reduce__(self):
        return explode, ()


def send_self(number):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.pthread_kill(threading.get_ident(), number)


def halfway_through_a_result(directory, action):
    write = os.write

    def write_half(descriptor, data):
        write(descriptor, data[: len(data) // 2])
        action()

    os.write = write_half
    count = 200_000
    return [Entries(directory, b"".join(b"%019d\0" % n for n in range(count)), b"f" * count)]


@fault
def os_error(*_):
    raise OSError(errno.EACCES, "Permission denied")


@fault
def custom_os_error(*_):
    raise QuotaError(user="this user")


@fault
def stop_iteration(*_):
    raise StopIteration


@fault
def system_exit(*_):
    sys.exit(0)


@fault
def unpicklable_error(*_):
    raise ValueError("holds a lock", threading.Lock())


@fault
def unpicklable_result(*_):
    return [Part(threading.Lock())]


@fault
def result_that_fails_to_unpickle(*_):
    return [Part(Bomb())]


@fault
def killed(*_):
    send_self(signal.SIGKILL)


@fault
def crashed(*_):
    send_self(signal.SIGSEGV)


@fault
def exited(*_):
    os._exit(0)


@fault
def killed_in_result(_, directory, *__):
    return halfway_through_a_result(directory, lambda: send_self(signal.SIGKILL))


@fault
def exited_in_result(_, directory, *__):
    return halfway_through_a_result(directory, lambda: os._exit(0))


@fault
def stopped_in_result(_, directory, *__):
    return halfway_through_a_result(directory, lambda: send_self(signal.SIGSTOP))


@fault
def broken_pipe(_, directory, *__):
    def refuse(*_):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    return halfway_through_a_result(directory, refuse)


@fault
def stopped(*_):
    send_self(signal.SIGSTOP)


@fault
def stopped_when_idle(*_):
    """Stops while it holds the task queue's lock, with a part left to do."""
    Connection.recv_bytes = lambda _: send_self(signal.SIGSTOP)
    return [Part("left to do")]


@fault
def blocked(*_):
    time.sleep(600)


@fault
def blocked_with_gil(*_):
    while True:
        ctypes.PyDLL(None).sleep(600)


@fault
def will_not_exit(*_):
    ctypes.CDLL(None).signal(signal.SIGTERM, 1)  # SIG_IGN; signal.signal needs the main thread
    atexit.register(time.sleep, 600)
    multiprocessing.util.Finalize(None, time.sleep, (600,), exitpriority=0)
    os_error()


@fault
def slow(storage, directory, part, request):
    """Advances for as long as the root holds a file named ``.wait``; without one, for a second."""
    steps_left = 0 if os.path.exists(storage.path(b".wait")) else 50
    with open(storage.path(b".starting"), "w") as file:
        file.write(str(os.getpid()))
    os.rename(storage.path(b".starting"), storage.path(b".busy"))
    while steps_left > 0 or os.path.exists(storage.path(b".wait")):
        time.sleep(0.02)
        request.heartbeat.beat()
        steps_left -= 1


@fault
def chatty(*_):
    logging.getLogger("some.driver").info("said %s", "hello")
    logging.getLogger("some.driver").debug("too quiet")
    warnings.warn("old driver", FutureWarning, stacklevel=1)


@fault
def fails_in_one_part(_, directory, part, request):
    if part == "bad":
        raise OSError(errno.EIO, "Input/output error")
    return [Entries(directory, b"from-a-part\0", b"f")] if part else [Part("good"), Part("bad")]


def transient(code, failures):
    def flaky(storage, directory, part, request):
        yield Entries(directory, b"early\0", b"f")
        storage.attempts = getattr(storage, "attempts", 0) + 1
        if storage.attempts <= failures:
            raise OSError(code, os.strerror(code))

    return flaky


for name in ("ESTALE", "EINTR", "EAGAIN"):
    FAULTS[f"@{name}-twice"] = transient(getattr(errno, name), 2)
    FAULTS[f"@{name}-always"] = transient(getattr(errno, name), 1000)
