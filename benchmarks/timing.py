"""Time rivals in turns, so that a noisy moment falls on all of them."""

import statistics
import subprocess
import time
from typing import Callable, Container, Dict, List, Mapping, NamedTuple, Optional, Sequence, Union

from . import settings


class Timed(NamedTuple):
    """The answer of a rival that keeps its own time, so as to leave its preparation out."""

    seconds: float
    count: Optional[int] = None


Rival = Callable[[], Union[int, Timed]]


def timed(rival: Rival) -> Timed:
    started = time.perf_counter()
    answer = rival()
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - started, answer)


def race(
    rivals: Mapping[str, Rival],
    rounds: int,
    once: Container[str] = (),
    before: Callable[[], None] = lambda: None,
) -> Dict[str, float]:
    """Return each rival's median seconds. Each returns a count or a checksum, and all must agree.

    Those named in ``once`` are so slow that they run in the first round alone.
    """
    seconds: Dict[str, List[float]] = {name: [] for name in rivals}
    counts = set()
    for _ in range(settings.rounds or rounds):
        for name, rival in rivals.items():
            if name in once and seconds[name]:
                continue
            before()
            answer = timed(rival)
            seconds[name].append(answer.seconds)
            if answer.count is not None:
                counts.add((name, answer.count))
    require(len({count for _, count in counts}) <= 1, f"the counts differ: {sorted(counts)}")
    return {name: statistics.median(times) for name, times in seconds.items()}


def require(condition: object, complaint: str) -> None:
    """A benchmark whose answer is wrong has no figure."""
    if not condition:
        raise RuntimeError(complaint)


def count_lines(command: Sequence[str]) -> int:
    """Run a command into ``wc -l``."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        count = int(subprocess.check_output(["wc", "-l"], stdin=process.stdout))
    require(not process.returncode, f"{command[0]} failed with exit code {process.returncode}")
    return count


def print_ratios(title: str, seconds: Mapping[str, float], ours: str) -> None:
    print(f"\n{title}")
    for name, taken in seconds.items():
        print(f"  {name:<34} {taken:8.3f} s {taken / seconds[ours]:7.2f}x", flush=True)
