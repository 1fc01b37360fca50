"""Find out whether every rank has joined a listing, and name those that have not.

Rank 0 invites the others to a listing with a new number, each answers, and rank 0 sends the outcome
to those that did. Notes that bear an old number are ignored, so a rank that missed one listing is
in step again for the next.

Duplicating a communicator needs every rank and cannot say which is missing. So if the first listing
times out, and only then, the same notes are sent on the user's communicator, to find that out.
"""

import time
from typing import Callable, Dict, Sequence

from ...stopwatch import Stopwatch
from ..base import IncompleteError, name_ranks
from .endpoint import Endpoint, Note

INVITATION, PRESENT, TIMED_OUT, LEFT, OUTCOME = range(5)

_ANSWER_SECONDS = 1.5  # for a rank that is waiting to answer a note
_LONGEST_PAUSE = 0.01


class Handshake:
    def __init__(
        self,
        endpoint: Endpoint,
        job_ranks: Sequence[int],
        timeout: float,
        is_interrupted: Callable[[], bool],
    ) -> None:
        self._endpoint = endpoint
        self._job_ranks = job_ranks
        self._timeout = timeout
        self._is_interrupted = is_interrupted
        self._stopwatch = Stopwatch()
        self._pause = 0.0002

    def attend(self) -> None:
        """Return when all ranks are in the listing that ``endpoint.listing`` numbers."""
        failure = self._follow() if self._endpoint.rank else self._lead()
        if failure:
            raise IncompleteError(failure)

    def _lead(self) -> str:
        endpoint = self._endpoint
        endpoint.listing += 1
        others = range(1, endpoint.size)
        audience: Sequence[int] = others
        answers: Dict[int, Note] = {}
        invited_privately, invited_at, is_asked, failure = None, 0.0, False, ""
        while not failure and not (invited_privately and len(answers) == len(others)):
            now = self._wait()
            while endpoint.notes:
                sender, note = endpoint.notes.popleft()
                is_asked = True
                if note.listing == endpoint.listing:
                    answers[sender] = note
            is_late = now >= self._timeout or any(a.kind == TIMED_OUT for a in answers.values())
            left = [rank for rank, answer in answers.items() if answer.kind == LEFT]
            if left or self._is_interrupted():
                failure = self._interrupted(left or [0])
            elif invited_privately != endpoint.is_private:
                if endpoint.is_private or is_late or is_asked:
                    invited_privately, invited_at = endpoint.is_private, now
                    for rank in others:
                        endpoint.send_note(rank, Note(INVITATION, endpoint.listing))
            elif is_late and now >= invited_at + _ANSWER_SECONDS:
                absent = [rank for rank in others if rank not in answers]
                failure, audience = self._missing(absent or others), list(answers)
        for rank in audience if invited_privately else answers:
            endpoint.send_note(rank, Note(OUTCOME, endpoint.listing, failure))
        return failure

    def _follow(self) -> str:
        endpoint = self._endpoint
        invited, said = 0, (Note(PRESENT, 0), False)
        while True:
            now = self._wait()
            while endpoint.notes:
                _, note = endpoint.notes.popleft()
                if note.kind == INVITATION:
                    endpoint.listing = invited = max(endpoint.listing, note.listing)
                elif note.kind == OUTCOME and note.listing == invited:
                    return note.text
            if self._is_interrupted() or now >= self._timeout + 3 * _ANSWER_SECONDS:
                if invited:
                    endpoint.send_note(0, Note(LEFT, invited))
                interrupted = self._is_interrupted()
                return self._interrupted([endpoint.rank]) if interrupted else self._missing([0])
            answer = Note(TIMED_OUT if now >= self._timeout else PRESENT, invited)
            if answer != Note(PRESENT, 0) and (answer, endpoint.is_private) != said:
                endpoint.send_note(0, answer)
                said = answer, endpoint.is_private

    def _wait(self) -> float:
        """Poll once, after a pause if nothing is happening. Return the seconds waited in all."""
        if not (self._endpoint.poll() or self._endpoint.notes):
            time.sleep(self._pause)
            self._pause = min(1.05 * self._pause, _LONGEST_PAUSE)
        return self._stopwatch.read()

    def _name(self, ranks: Sequence[int]) -> str:
        return name_ranks([self._job_ranks[rank] for rank in ranks])

    def _missing(self, ranks: Sequence[int]) -> str:
        return f"{self._name(ranks)} did not join the listing in {self._timeout:g} s"

    def _interrupted(self, ranks: Sequence[int]) -> str:
        return f"{self._name(ranks)} was interrupted before all ranks had come"
