"""Play rounds in forked runners, and judge each from outside.

A runner plays one round after another, so that whatever builds up over time can show. After a round
that fails, hangs or kills it, the runner's whole process group is ended and a new runner takes the
next seed. Most of a round is waiting, so several runners share a core well.
"""

import collections
import contextlib
import faulthandler
import gc
import logging
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
import time
import traceback
import warnings
from multiprocessing.connection import Connection, wait
from typing import Callable, ContextManager, Iterable, Iterator, List, NamedTuple, Sequence, Tuple

from . import leftovers

Round = Callable[[random.Random, str], str]
Prepared = Callable[[str], ContextManager[Round]]

_PREPARING_SECONDS = 300


class Result(NamedTuple):
    area: str
    seed: int
    outcome: str
    seconds: float
    failure: str = ""


def _serve(area: str, prepared: Prepared, home: str, pipe: Connection) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    leftovers.adopt_orphans()
    faulthandler.register(signal.SIGUSR2, file=2)
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    temporary, folder = os.path.join(home, "tmp"), os.path.join(home, "round")
    os.mkdir(temporary)
    tempfile.tempdir = os.environ["TMPDIR"] = temporary
    with prepared(home) as play_round:
        gc.freeze()  # Each round ends with a collection, which should pass over torch's objects.
        before = leftovers.holdings(temporary)
        pipe.send(None)
        for seed in iter(pipe.recv, None):
            os.mkdir(folder)
            started, failure = time.monotonic(), ""
            try:
                outcome = play_round(random.Random(seed), folder)
            except Exception:
                outcome, failure = "WRONG", traceback.format_exc()
            seconds = time.monotonic() - started
            left = not failure and leftovers.since(before, temporary)
            if left:
                outcome, failure = "LEAK", f"after {outcome}, it left {left}"
            shutil.rmtree(folder)
            pipe.send(Result(area, seed, outcome, seconds, failure))


class _Runner:
    def __init__(self, area: str, prepared: Prepared, limit: float) -> None:
        self.area, self.seed, self._limit = area, None, limit
        self._home = tempfile.mkdtemp(prefix="soak-")
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(area, prepared, self._home, theirs)
        )
        with theirs:
            self._process.start()
        self.deadline = time.monotonic() + _PREPARING_SECONDS

    def give(self, seed: int) -> None:
        self.seed, self.deadline = seed, time.monotonic() + self._limit
        self.pipe.send(seed)

    def has_news(self) -> bool:
        return self.pipe.poll() or not self._process.is_alive() or time.monotonic() > self.deadline

    def receive(self) -> List[Result]:
        """Return the round's result, or nothing if the runner has only just become ready."""
        if self.pipe.poll():
            with contextlib.suppress(EOFError, ConnectionResetError):
                return list(filter(None, [self.pipe.recv()]))
        if self.seed is None:
            raise RuntimeError(f"the area {self.area} could not be prepared")
        if time.monotonic() <= self.deadline:
            return [Result(self.area, self.seed, "DIED", 0, "the process died")]
        os.kill(self._process.pid, signal.SIGUSR2)  # It prints the stacks of its threads.
        self._process.join(0.5)
        return [Result(self.area, self.seed, "HUNG", self._limit, f"no end in {self._limit:g} s")]

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)  # This lets a FUSE server unmount.
            self._process.join(5)
            os.killpg(self._process.pid, signal.SIGKILL)
        self.pipe.close()
        shutil.rmtree(self._home, ignore_errors=True)


def play(
    work: Iterable[Tuple[str, Prepared, Sequence[int]]], jobs: int, limit: float
) -> Iterator[Result]:
    """Yield a result for every seed of each area, as the rounds end."""
    seeds, preparations = {}, {}
    runners: List[_Runner] = []
    try:
        for area, prepared, each in work:
            seeds[area], preparations[area] = collections.deque(each), prepared
            runners.extend(_Runner(area, prepared, limit) for _ in each[:jobs])
        while runners:
            wait([runner.pipe for runner in runners], timeout=0.5)
            for runner in [runner for runner in runners if runner.has_news()]:
                area, results = runner.area, runner.receive()
                yield from results
                if seeds[area] and not any(result.failure for result in results):
                    runner.give(seeds[area].popleft())
                    continue
                runners.remove(runner)
                runner.end()
                if seeds[area]:
                    runners.append(_Runner(area, preparations[area], limit))
    finally:
        for runner in runners:
            runner.end()
