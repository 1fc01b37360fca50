"""Time pydaos.torch's own Dataset on a DAOS root, as a peer.

It can hang, crash or leave processes behind, and none of that may cost the rest of the report. So
it runs in a process group of its own, which sends each result as a line of JSON and is then killed.
"""

import contextlib
import functools
import json
import math
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO, Any, Iterator, NamedTuple, Optional, Tuple

from . import Result
from .listing import Timing, listing_result
from .memory import PeakMemory
from .reading import consume, result_of, shuffled

NAME = "pydaos.torch"
_SCHEME = "daos://"
_LARGEST_BATCH = 64  # more can crash it
_TICK = 0.1
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as peer; peer.serve()"


class NoResultError(Exception):
    pass


class BaselineConfig(NamedTuple):
    root: str
    loader_workers: Optional[int]  # None to leave reading out
    batch_size: int
    seconds: float


def measure(config: BaselineConfig, timeout: Optional[float]) -> Iterator[Tuple[str, Result]]:
    """Yield each result with its section of the report. Nothing, unless the root is on DAOS."""
    if not config.root.startswith(_SCHEME):
        return
    limit = math.inf if timeout is None else timeout + config.seconds
    with tempfile.TemporaryFile() as log, _started(config, log) as process:
        for section in ("listing", "reading")[: 1 if config.loader_workers is None else 2]:
            result = _next_result(process, log, limit)
            if isinstance(result, str):
                raise NoResultError(f"{NAME}'s {section}: {result}")
            yield section, result


def _next_result(process: "subprocess.Popen[bytes]", log: IO[bytes], limit: float) -> Any:
    """Return a result, or a string that says why there is none."""
    assert process.stdout
    deadline = time.monotonic() + limit
    while time.monotonic() < deadline:
        has_ended = process.poll() is not None  # its children may keep the pipe open
        if select.select([process.stdout], [], [], _TICK)[0]:
            line = process.stdout.readline()
            return json.loads(line) if line else _last_log_line(log) or "it crashed"
        if has_ended:
            return _last_log_line(log) or "it crashed"
    return f"{_last_log_line(log) or 'no result'}; gave up after {limit:g} s (--stall-timeout)"


def _last_log_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2]


@contextlib.contextmanager
def _started(config: BaselineConfig, log: IO[bytes]) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-c", _PROGRAM, json.dumps(config), *sys.path]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def serve() -> None:
    """Be the process that ``measure`` starts. An error is sent as a string."""
    results, lifeline = open(os.dup(1), "w", buffering=1), os.dup(0)  # noqa: SIM115
    os.dup2(2, 1)  # DAOS may log there
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    multiprocessing.set_start_method("fork")  # it hangs under any other
    try:
        for result in _results(BaselineConfig(*json.loads(sys.argv[1]))):
            print(json.dumps(result), file=results)
    except Exception as error:
        message = str(error).strip().rpartition("\n")[2]  # a DataLoader's holds a whole traceback
        print(json.dumps(f"{type(error).__name__}: {message}"), file=results)


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _results(config: BaselineConfig) -> Iterator[Result]:
    from pydaos.torch import Dataset

    pool, container, path = (config.root[len(_SCHEME) :] + "/").split("/", 2)
    with PeakMemory() as memory:
        started = time.perf_counter()
        dataset: Any = Dataset(pool, container, "/" + path.rstrip("/"), len)
        seconds = time.perf_counter() - started
    count = len(dataset)
    yield listing_result(NAME, "repeat", Timing(count, seconds, True, memory.megabytes))
    workers, batch_size = config.loader_workers, min(config.batch_size, _LARGEST_BATCH)
    if workers is None:
        return
    from ...datasets.loading import loaded_batches

    read = functools.partial(
        loaded_batches, dataset, workers=workers, worker_init=dataset.worker_init
    )
    with PeakMemory() as memory:
        reading = consume(read, shuffled(count, range(count), batch_size), config.seconds)
    smaller = f", batches of {batch_size}" if batch_size < config.batch_size else ""
    yield result_of(f"{NAME}, workers={workers}{smaller}", "mixed", [reading], memory.megabytes)
