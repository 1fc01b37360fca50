import argparse
import collections
import importlib
import signal
import sys
from typing import Dict, List

from ..accounts import isolate_from_accounts
from . import __doc__ as description
from .runner import Result, play

# Each is imported just before its runners start, so that the listings' many forks carry no torch.
AREAS = ("listing", "reading", "local_cache", "archives", "object_store")


def print_tally(results: List[Result]) -> None:
    seconds: Dict[str, List[float]] = collections.defaultdict(list)
    for result in results:
        seconds[f"{result.area:<13} {result.outcome:<21}"].append(result.seconds)
    print(f"{'area':<13} {'outcome':<21} rounds  slowest")
    for row, times in sorted(seconds.items()):
        print(f"{row} {len(times):6,} {max(times):6.1f} s")


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.soak",
        description=description.rpartition("\n\n")[0],
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rounds", type=int, default=1000, help="how many seeds to go through")
    parser.add_argument("--seed", type=int, default=0, help="the first round's")
    parser.add_argument("--only", choices=AREAS, help="leave out the seeds of the other areas")
    parser.add_argument("--jobs", type=int, default=3, help="rounds at once, in each area")
    parser.add_argument("--limit", type=float, default=120, help="seconds that a round may take")
    arguments = parser.parse_args()
    isolate_from_accounts()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So the runners are ended too.

    seeds = range(arguments.seed, arguments.seed + arguments.rounds)
    work = (
        (
            area,
            importlib.import_module(f".{area}", __package__).prepared,
            [seed for seed in seeds if AREAS[seed % len(AREAS)] == area],
        )
        for area in ([arguments.only] if arguments.only else AREAS)
    )
    results = []
    for result in play(work, arguments.jobs, arguments.limit):
        results.append(result)
        if result.failure:
            print(f"\nseed {result.seed}, {result.area}: {result.failure}", flush=True)
        if len(results) % 500 == 0:
            print(f"{len(results):,} rounds played", file=sys.stderr, flush=True)
    print_tally(results)
    failed = sorted(result.seed for result in results if result.failure)
    print(f"{len(results):,} rounds, {len(failed)} failed", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
