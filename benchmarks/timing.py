"""Time rivals in turns, so that a noisy moment falls on all of them, and print ratios."""

import statistics
import subprocess
import time
from typing import Callable, Container, Dict, List, Mapping, Sequence


def race(
    rivals: Mapping[str, Callable[[], int]],
    rounds: int,
    once: Container[str] = (),
    before: Callable[[], None] = lambda: None,
) -> Dict[str, float]:
    """Return each rival's median seconds. Each returns a count, and all must count the same.

    Those named in ``once`` are so slow that they run in the first round alone.
    """
    seconds: Dict[str, List[float]] = {name: [] for name in rivals}
    counts = set()
    for _ in range(rounds):
        for name, rival in rivals.items():
            if name in once and seconds[name]:
                continue
            before()
            started = time.perf_counter()
            count = rival()
            seconds[name].append(time.perf_counter() - started)
            counts.add((name, count))
    if len({count for _, count in counts}) != 1:
        raise SystemExit(f"the counts differ: {sorted(counts)}")
    return {name: statistics.median(times) for name, times in seconds.items()}


def count_lines(command: Sequence[str]) -> int:
    """Run a command into ``wc -l``."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        count = int(subprocess.check_output(["wc", "-l"], stdin=process.stdout))
    if process.returncode:
        raise SystemExit(f"{command[0]} failed with exit code {process.returncode}")
    return count


def print_ratios(title: str, seconds: Mapping[str, float], ours: str) -> None:
    print(f"\n{title}")
    for name, taken in seconds.items():
        print(f"  {name:<34} {taken:8.3f} s {taken / seconds[ours]:7.2f}x", flush=True)
