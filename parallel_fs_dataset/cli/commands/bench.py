"""``pfsd bench``."""

import argparse
import platform
import warnings
from typing import Any, Dict, List, Mapping, Optional

from ... import scanner
from ...backends.base import Storage
from ...index import IndexView
from ...listing.errors import nothing_found
from ...listing.options import Options
from ...system.cpus import usable_cpus
from ...system.launchers import launch
from ...version import __version__
from .. import exits, flags, parser, ranks
from ..bench import Result, conditions, pydaos_baseline
from ..bench.listing import ListingBenchmark, default_walker_counts
from ..bench.reading import PLAIN_LOOP, ReadBenchmark
from ..output import messages
from ..output.destination import show
from ..output.reports import add_json_flag, counted, show_json, table

HELP = """\
Time listing and reading under ROOT, beside a serial baseline and, on DAOS,
pydaos.torch's Dataset. It only reads. Without torch it leaves out the
DataLoader. Under mpiexec, srun or torchrun the ranks share the work, and the
rates are the whole job's.

examples:
  pfsd bench /data/train
  pfsd bench s3://bucket/train -j 2,8,32 --no-read   which walker count is best?
  pfsd bench daos://pool/cont -e jpg --trust-extensions --json > run.json
  mpiexec -n 16 pfsd bench /lustre/train --json > run.json
  torchrun --nproc_per_node 4 -m parallel_fs_dataset bench /lustre/train
"""

_RUN_LABELS = {
    "first": "cold, unless something else had warmed the caches",
    "mixed": "some of its files had been read by an earlier run",
    "repeat": "an earlier run had warmed the caches",
    "cold": "its files were dropped from the page cache; x serial compares with the plain loop",
    "warm": "the same files again, at once",
}


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.usage = "pfsd bench ROOT [options]"
    command.add_argument("root", metavar="ROOT", help="a folder, an fsspec URL or daos://...")
    add_json_flag(command)
    add = command.add_argument_group("what to time").add_argument
    add(
        "--seconds",
        type=parser.seconds,
        default=5.0,
        metavar="S",
        help="how long to time each row (default: 5); the first listing always runs to its end",
    )
    counts: Dict[str, Any] = {"type": parser.counts, "metavar": "N,N"}
    walkers = "walker counts to try (default: 1, 2, 4 and so on, to twice the CPUs)"
    add("-j", "--walkers", help=walkers, **counts)
    workers = "DataLoader worker counts to try (default: one for each CPU, and 0)"
    add("--loader-workers", help=workers, **counts)
    batch = "samples in a batch (default: 32)"
    add("--batch-size", type=parser.count_from(1), default=32, metavar="N", help=batch)
    add("--no-read", action="store_true", help="time listing only")
    add("--no-upstream", action="store_true", help="leave out pydaos.torch's Dataset")
    flags.add_selection_flags(command)
    flags.add_walking_flags(command, without=("walkers", "cache", "refresh"))


def run(arguments: argparse.Namespace) -> int:
    options = flags.options_from(arguments, distributed=ranks.launchers_choice())
    storage = flags.storage_from(arguments.root, options)
    with ranks.joined(options) as rank:
        bench = _Bench(storage, options, arguments, rank)
        index = bench.run()
    if rank.number:
        return exits.COMPLETE
    if not arguments.no_upstream:
        bench.run_upstream()
    if arguments.json:
        show_json({**bench.report, **bench.conditions()})
    else:
        show("\n".join(_lines(bench.report)))
    return messages.report_skips(index.errors, arguments.verbose)


class _Bench:
    def __init__(
        self, storage: Storage, options: Options, arguments: argparse.Namespace, rank: ranks.Rank
    ) -> None:
        self._storage = storage
        self._options = options
        self._arguments = arguments
        self._rank = rank
        self._workers = arguments.loader_workers or [min(usable_cpus(), 16), 0]
        self.report: Dict[str, Any] = {
            "root": storage.root,
            "files": None,
            "version": __version__,
            "scanner": scanner.NAME,
            "python": platform.python_version(),
            "ranks": rank.of,
            "nodes": len(set(rank.from_all(platform.node()))),
            "cpus_per_rank": usable_cpus(),
            "batch_size": arguments.batch_size,
            "seconds_to_first_batch": None,
            "listing": [],
            "reading": [],
            "left_out": [],
        }

    def conditions(self) -> Dict[str, Any]:
        place = launch()
        transport = "mpi" if self._options.distributed == "mpi" else "gloo"
        return {
            "launcher": place.launcher.name if place else None,
            "transport": transport if self._rank.of > 1 else None,
            "driver": conditions.driver_of(self._storage),
            "client": self._storage.client(),
            "file_system": conditions.file_system_of(self._storage),
            "versions": conditions.versions(),
            "settings": {
                "seconds": self._arguments.seconds,
                "loader_workers": self._workers,
                **conditions.settings_of(self._options),
            },
        }

    def _add(self, section: str, result: Result) -> None:
        self.report[section].append(result)
        if self._rank.number == 0 and messages.shows_progress(self._options.progress):
            messages.say(f"timed {section}: {result['name']} ({result['run']})")

    def run(self) -> IndexView:
        arguments, report = self._arguments, self.report
        listings = ListingBenchmark(self._storage, self._options, arguments.seconds, self._rank)
        index, first = listings.first()
        if not index:
            raise nothing_found(index)
        report["files"] = len(index)
        self._add("listing", first)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the first listing gave them
            # Ranks may differ in their CPUs, and must still do the same runs.
            counts, self._workers = self._rank.from_all((default_walker_counts(), self._workers))[0]
            for result in listings.repeats(arguments.walkers or counts):
                self._add("listing", result)
        if arguments.no_read:
            report["left_out"].append("reading, as --no-read asks")
        else:
            self._read(index)
            waits = first["seconds"], report["reading"][0]["first_batch_seconds"]
            report["seconds_to_first_batch"] = round(sum(waits), 6)
        return index

    def _read(self, index: IndexView) -> None:
        batch_size = self._arguments.batch_size
        readings = ReadBenchmark(index, self._options, self._arguments.seconds, self._rank)
        try:
            from ...datasets import loading  # noqa: F401 - imported before the clock starts
        except ImportError as error:
            self.report["left_out"].append(f"the DataLoader, which needs torch ({error})")
        else:
            for workers in self._workers:
                self._add("reading", readings.through_loader(workers, batch_size))
        self._add("reading", readings.in_parallel(batch_size))
        serial = readings.serially(batch_size)
        self._add("reading", serial)
        # As many files as one loop gets through in the time.
        for result in readings.through_engine(batch_size, serial["samples"]):
            self._add("reading", result)

    def run_upstream(self) -> None:
        arguments = self._arguments
        workers = None if arguments.no_read else self._workers[0]
        root, size = self._storage.root, arguments.batch_size
        config = pydaos_baseline.BaselineConfig(root, workers, size, arguments.seconds)
        try:
            for section, result in pydaos_baseline.measure(config, self._options.stall_timeout):
                self._add(section, result)
        except pydaos_baseline.NoResultError as error:
            self.report["left_out"].append(str(error))


def _figure(value: Optional[float]) -> str:
    if not value:
        return "-"
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}" if value >= 0.001 else "<0.001"


def _table(title: str, results: List[Result], speed: str, columns: Mapping[str, str]) -> List[str]:
    serial = next(result[speed] for result in results if result["name"] == "serial")
    plain = {result["run"]: result[speed] for result in results if result["name"] == PLAIN_LOOP}
    rows = [[title, "run", *columns, "x serial", "peak MB"]]
    for result in results:
        name = result["name"] + ("" if result.get("complete", True) else " *")
        figures = [
            result[key] and result[key] * (1000 if heading.endswith(" ms") else 1)
            for heading, key in columns.items()
        ]
        baseline = plain.get(result["run"], serial)
        figures += [baseline and result[speed] / baseline, result["peak_memory_mb"]]
        rows.append([name, result["run"], *map(_figure, figures)])
    return ["", *table(rows, left=2)]


def _lines(report: Mapping[str, Any]) -> List[str]:
    listing, reading = report["listing"], report["reading"]
    lines = [
        f"{messages.escape_name(report['root'])}: {counted(report['files'], 'file')}",
        f"{counted(report['ranks'], 'rank')} with {counted(report['cpus_per_rank'], 'CPU')},"
        f" {report['scanner']} scanner, Python {report['python']}",
    ]
    columns = {"files": "files", "seconds": "seconds", "files/s": "files_per_second"}
    if report["ranks"] > 1:
        columns["slowest rank/s"] = "slowest_rank_files_per_second"
    lines += _table("listing", listing, "files_per_second", columns)
    if reading:
        columns = {
            "1st batch s": "first_batch_seconds",
            "median ms": "batch_seconds_median",
            "p99 ms": "batch_seconds_p99",
            "samples/s": "samples_per_second",
            "MB/s": "mb_per_second",
        }
        if report["ranks"] > 1:
            columns["slowest rank/s"] = "slowest_rank_samples_per_second"
        lines += _table("reading", reading, "samples_per_second", columns)
        lines += [
            "",
            f"From the first listing to a first batch of {report['batch_size']}:"
            f" {_figure(report['seconds_to_first_batch'])} s",
        ]
    runs = {result["run"] for result in listing + reading}
    lines += ["", *(f"{run}: {meaning}" for run, meaning in _RUN_LABELS.items() if run in runs)]
    if not all(result["complete"] for result in listing):
        lines.append("*: stopped by --seconds; the rate is of the files found until then")
    return lines + [f"left out: {messages.escape(what)}" for what in report["left_out"]]
