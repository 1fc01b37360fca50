"""Start workers as new interpreters, for a parent that is too large to fork quickly.

A fork copies the parent's page tables, and its exit frees them: about 40 ms for each GB, for each
worker in turn. A new interpreter costs the same whatever the parent's size, and all of them start
at once. Unlike the "spawn" start method, this imports neither ``site`` nor the main script, and
starts no helper process. So a script needs no ``__main__`` guard, but the job must pickle.
"""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing import context, popen_fork, process, reduction, util
from typing import Any, List

from ..system.shared_memory import nameless_file, write_at

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

# The working directory leaves the path, since it may be on a mount that has stopped answering.
# Imports make no garbage, so the collector waits until they are done.
_MAIN = """import gc, sys
gc.disable()
sys.path[:] = [*filter(None, sys.path), *sys.argv[2:]]
import pickle
with open(int(sys.argv[1]), "rb") as file:
    target, arguments = pickle.load(file)
gc.freeze()
gc.enable()
target(*arguments)
"""


class _InheritedDescriptor:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def detach(self) -> int:
        return self._descriptor


class _Popen(popen_fork.Popen):
    DupFd = _InheritedDescriptor

    def duplicate_for_child(self, descriptor: int) -> int:
        self._inherited.append(descriptor)
        return descriptor

    def _launch(self, worker: Any) -> None:
        self._inherited: List[int] = []
        context.set_spawning_popen(self)  # type: ignore[arg-type]
        try:
            pickled = reduction.ForkingPickler.dumps(worker.call)
        finally:
            context.set_spawning_popen(None)
        job = nameless_file()
        own = [job]
        try:
            write_at(job, pickled, 0)
            self.sentinel, held_by_worker = os.pipe()
            own.append(held_by_worker)
            self.finalizer = util.Finalize(self, os.close, (self.sentinel,))
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            paths = [_PACKAGE_PARENT, *filter(os.path.isabs, map(str, sys.path))]
            command = [sys.executable, *flags, "-S", "-c", _MAIN, str(job), *paths]
            words: Any = list(map(os.fsencode, command))
            self.pid = util.spawnv_passfds(words[0], words, self._inherited + own)
        finally:
            for descriptor in own:
                os.close(descriptor)


class _Process(process.BaseProcess):
    _start_method = None
    _Popen = _Popen

    def __init__(self, target: Any, args: Any, **options: Any) -> None:
        super().__init__(**options)
        self.call = target, args


class _PipeLock:
    """A pipe that holds one byte while it is free. A semaphore would need a name and a tracker."""

    def __init__(self) -> None:
        self._reader, self._writer = multiprocessing.Pipe(duplex=False)
        self.__exit__()

    def __enter__(self) -> None:
        os.read(self._reader.fileno(), 1)

    def __exit__(self, *_: Any) -> None:
        os.write(self._writer.fileno(), b"\0")


class FreshPythonContext:
    """What the supervisor uses of a ``multiprocessing`` context."""

    Lock = _PipeLock
    Pipe = staticmethod(multiprocessing.Pipe)
    Process = _Process

    def get_start_method(self) -> str:
        return "fresh"
