"""List while a walker fails, dies or is stopped. The index must be complete, or the call raise."""

import contextlib
import functools
import os
import random
import signal
import tempfile
import threading
from typing import Any, Iterator, List

import parallel_fs_dataset as pfs
from tests.support import faults
from tests.support.leaks import children

from .runner import Round

_FAN_OUT = 8
_PATHS = [f"{n // 64}/{n // 8 % 8}/{n % 8}" for n in range(_FAN_OUT**3)]
_SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGABRT, signal.SIGSTOP]
_SHORT_TIMEOUT = 0.5
# What each fault of a walker must raise in the caller.
_FAULTS = {
    "os_error": PermissionError,
    "will_not_exit": PermissionError,
    "stop_iteration": RuntimeError,
    "system_exit": RuntimeError,
    "unpicklable_result": TypeError,
    "exited": pfs.WorkerDiedError,
    "crashed": pfs.WorkerDiedError,
    "killed_in_result": pfs.WorkerDiedError,
    "broken_pipe": pfs.WorkerDiedError,
    "blocked": pfs.ListingStalledError,
    "blocked_with_gil": pfs.ListingStalledError,
}


class _FailsAt(faults.Faulty):
    def __init__(self, root: str, directory: bytes, fault: str) -> None:
        super().__init__(root)
        self._where, self._fault = directory, fault

    def scan(self, directory: bytes, part: Any, request: Any) -> Iterator[Any]:
        if directory == self._where:
            yield from faults.FAULTS["@" + self._fault](self, directory, part, request) or ()
        yield from super().scan(directory, part, request)


def _signal_a_walker(number: int, choice: int, delay: float, ended: threading.Event) -> None:
    walkers: List[int] = []
    while not walkers and not ended.wait(0.005):
        walkers = sorted(children(os.getpid()))
    if not ended.wait(delay):
        with contextlib.suppress(ProcessLookupError):
            os.kill(walkers[choice % len(walkers)], number)


def _signalled(root: str, chance: random.Random, **options: Any) -> str:
    """The listing also writes a cache, in the temporary folder, where no part of it may stay."""
    cache = os.path.join(tempfile.gettempdir(), "cache")
    number, ended = chance.choice(_SIGNALS), threading.Event()
    arguments = number, chance.randrange(6), chance.uniform(0, 0.03), ended
    sender = threading.Thread(target=_signal_a_walker, args=arguments)
    if number == signal.SIGSTOP:
        options["stall_timeout"] = _SHORT_TIMEOUT
    sender.start()
    try:
        index = pfs.list_files(root, cache=cache, **options)
    except (pfs.WorkerDiedError, pfs.ListingStalledError) as error:
        assert not os.path.exists(cache), "a listing that failed was saved"
        return type(error).__name__
    finally:
        ended.set()
        sender.join()
    assert list(index.relpaths()) == _PATHS
    assert pfs.FileIndex.load(cache) == index
    os.unlink(cache)
    return "right"


def _failing(root: str, chance: random.Random, **options: Any) -> str:
    where = b"%d/%d/" % (chance.randrange(_FAN_OUT), chance.randrange(_FAN_OUT))
    fault = chance.choice(list(_FAULTS))
    if _FAULTS[fault] is pfs.ListingStalledError:
        options["stall_timeout"] = _SHORT_TIMEOUT
    try:
        pfs.list_files(_FailsAt(root, where, fault), **options)
    except _FAULTS[fault] as error:
        return type(error).__name__
    raise AssertionError(f"the listing ended in spite of the fault {fault}")


def _round(root: str, chance: random.Random, folder: str) -> str:
    kind = chance.choice([_signalled, _failing])
    return kind(root, chance, walkers=chance.randint(1, 3), progress=False)


@contextlib.contextmanager
def prepared(home: str) -> Iterator[Round]:
    root = os.path.join(home, "tree")
    for path in _PATHS:
        os.makedirs(os.path.dirname(f"{root}/{path}"), exist_ok=True)
        os.mknod(f"{root}/{path}")
    yield functools.partial(_round, root)
