"""Find out, through a key-value store, whether every rank has joined a listing.

A round is closed once, atomically: by rank 0 when all have checked in, or by the first rank to give
up. So all who came get the same outcome. Its number is kept in the store, so a rank that missed one
listing is in step again for the next. Rank 0 publishes a random nonce and ranks check in under it,
so keys that torchrun kept from an earlier attempt are ignored. No call here waits for a key.
"""

import itertools
import os
import time
from typing import Any, Sequence

from ..stopwatch import Stopwatch
from .base import IncompleteError, name_ranks

_OPEN = "open"  # followed by rank 0's nonce, once it has come
_COMPLETE = "complete"
_UNABLE = "unable: "
_LONGEST_PAUSE = 0.2


class UnableError(Exception):
    """All ranks joined, but one of them cannot go on. The message says why."""


class Rendezvous:
    """``store`` has the methods of a torch.distributed store, and serves these ranks alone."""

    def __init__(self, store: Any, rank: int, job_ranks: Sequence[int]) -> None:
        self._store = store
        self._rank = rank
        self._job_ranks = job_ranks
        self._abandoned = False
        self._number = 0
        self._state = ""

    def attend(self, timeout: float, obstacle: str) -> int:
        """Wait for all ranks. Return a number that they share, and no other listing has.

        If any rank has an ``obstacle``, all raise it. A rank attends one round at a time.
        """
        self._find_open()
        self._await_closing(timeout, obstacle)
        if self._state.startswith(_UNABLE):
            raise UnableError(self._state[len(_UNABLE) :])
        if self._state != _COMPLETE:
            raise IncompleteError(self._state)
        return self._number

    def abandon(self) -> None:
        """Make ``attend``, in another thread, end for everyone."""
        self._abandoned = True

    def _find_open(self) -> None:
        for number in itertools.count(self._store.add("first", 0)):
            # Expecting no value creates the key, or else returns what it holds.
            self._number, self._state = number, ""
            self._propose(_OPEN)
            if self._state.startswith(_OPEN):
                return

    def _await_closing(self, timeout: float, obstacle: str) -> None:
        fresh = f"{_OPEN} {os.urandom(8).hex()}"
        if self._rank == 0:
            # This is only where the search for an open round starts, so it may lag.
            self._store.set("first", str(self._number))
            self._propose(fresh)
        answered, stopwatch, pause = "", Stopwatch(), 0.001
        while self._state.startswith(_OPEN):
            if answered != self._state:
                answered = self._state
                if obstacle:
                    self._first_of_outcomes(_UNABLE + obstacle)
                self._count(self._rank, add=1)
                self._count("all", add=1)
            if self._state == fresh and self._count("all") == len(self._job_ranks):
                self._propose(self._first_of_outcomes(_COMPLETE))
            elif self._abandoned:
                me = name_ranks([self._job_ranks[self._rank]])
                self._propose(f"{me} was interrupted before all ranks had come")
            elif stopwatch.read() >= timeout:
                absent = [name for at, name in enumerate(self._job_ranks) if not self._count(at)]
                names = name_ranks(absent or self._job_ranks[:1])
                self._propose(f"{names} did not join the listing in {timeout:g} s")
            else:
                time.sleep(pause)
                pause = min(pause * 1.2, _LONGEST_PAUSE)
                self._state = self._store.get(str(self._number)).decode()

    def _first_of_outcomes(self, outcome: str) -> str:
        first: bytes = self._store.compare_set(f"{self._number}/{self._state}/outcome", "", outcome)
        return first.decode()

    def _count(self, who: object, add: int = 0) -> int:
        answers: int = self._store.add(f"{self._number}/{self._state}/{who}", add)
        return answers

    def _propose(self, state: str) -> None:
        """Change the state unless another rank has done so, and learn what it now is."""
        self._state = self._store.compare_set(str(self._number), self._state, state).decode()
