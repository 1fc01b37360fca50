"""test_index.py runs it with a DataLoader, under torchrun."""

import json
import os
import re
import shutil
from itertools import accumulate
from unittest.mock import Mock

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.cli.bench import conditions, pydaos_baseline
from parallel_fs_dataset.cli.bench import reading as read_benchmark
from parallel_fs_dataset.listing.options import parse_options
from tests.cli.command import error_of, lines_of, output_of
from tests.support.clock import IdleClock
from tests.support.leaks import is_running, wait_until
from tests.support.programs import PROJECT

QUICK = ("--seconds", "0.001", "-j", "0,2")


@pytest.fixture
def root(tree):
    return tree({f"{number % 3}/{number}": b"x" * 100 for number in range(30)})


@pytest.fixture
def without_torch(tree):
    missing = b"raise ModuleNotFoundError('no torch', name='torch')"
    return {"PYTHONPATH": os.pathsep.join([tree({"torch.py": missing}), PROJECT])}


def test_json_has_each_run_and_says_which_were_first(root, without_torch):
    before = pfs.list_files(root, stat=True, hidden=True, walkers=0)

    words = ("bench", root, *QUICK, "--batch-size", 30, "--json")
    report = json.loads(output_of(*words, env=without_torch))

    listing, reading = report["listing"], report["reading"]
    assert [(row["name"], row["run"]) for row in listing] == [
        ("default", "first"),
        *((name, "repeat") for name in ("default", "walkers=0", "walkers=2", "serial")),
    ]
    assert listing[0]["files_per_second"] == pytest.approx(30 / listing[0]["seconds"], rel=0.01)
    assert [(row["run"], row["samples"], row["bytes"]) for row in reading] == [
        ("first", 30, 3000),
        ("repeat", 30, 3000),
        *[("cold", 30, 3000), ("warm", 30, 3000)] * 2,
    ]
    assert [row["name"] for row in reading[2:]] == ["read_many"] * 2 + ["plain loop"] * 2
    assert all(row["peak_memory_mb"] > 1 for row in listing + reading)
    assert report["seconds_to_first_batch"] > listing[0]["seconds"]
    assert report["left_out"][0].startswith("the DataLoader, which needs torch")
    after = pfs.list_files(root, stat=True, hidden=True, walkers=0)
    assert (after, after.mtimes.tolist()) == (before, before.mtimes.tolist())


def test_table_marks_runs_that_time_cut_short(tree, slow_mount):
    mount = slow_mount(tree([f"{'d/' * depth}1" for depth in range(80)]), latency_ms=3)

    lines = lines_of("bench", mount.path, *QUICK, "--no-read")

    assert lines[0] == f"{mount.path}: 80 files"
    assert re.fullmatch(r"  default +first +80( +[\d.,-]+){4}", lines[4])
    assert lines[8].startswith("  serial * ")
    assert lines[-2].startswith("*: stopped by --seconds")


def test_reading_stops_in_time_and_takes_up_where_it_left_off(tree, slow_mount, without_torch):
    mount = slow_mount(tree([str(number) for number in range(100)]), latency_ms=2)
    flags = ("--batch-size", 1, "--concurrency", 2, "--json")

    reading = json.loads(output_of("bench", mount.path, *QUICK, *flags, env=without_torch))[
        "reading"
    ]

    assert [row["run"] for row in reading[:2]] == ["first", "first"]
    assert sum(row["samples"] for row in reading[:2]) < 100
    dropped = 2 * reading[1]["samples"]  # opened to make them cold
    assert sum(row["samples"] for row in reading) + dropped == mount.requests()["open"]


def test_url_is_read_through_the_engine_with_no_claim_to_be_cold(root, without_torch):
    url = "zip://::" + shutil.make_archive(root + "-zipped", "zip", root)

    lines = lines_of("bench", url, "--seconds", 0.001, "-j", 0, env=without_torch)

    assert [line.split()[:2] for line in lines if "read_many" in line] == [["read_many", "repeat"]]


def test_batch_times_are_those_of_all_ranks_without_each_ones_first(monkeypatch):
    def rank_that_waits(waits):
        monkeypatch.setattr(
            read_benchmark, "time", Mock(perf_counter=accumulate([0, *waits]).__next__)
        )
        return read_benchmark.consume(lambda _: ([1] for _ in waits), iter([]), 1000)

    ranks = [rank_that_waits([60, *[0.01] * 150]), rank_that_waits([1, *[0.02] * 47, 3, 3, 9])]

    row = read_benchmark.result_of("", "", ranks, None)
    assert (row["batch_seconds_median"], row["batch_seconds_p99"]) == (0.01, 3)
    assert row["slowest_rank_samples_per_second"] == pytest.approx(151 / 61.5, 0.001)


def test_report_names_storage_options_without_their_values():
    options = parse_options({"storage_options": {"secret": "hunter2"}, "concurrency": 3})

    settings = conditions.settings_of(options)

    assert (settings["storage_options"], settings["concurrency"]) == (["secret"], 3)
    assert "hunter2" not in json.dumps(settings)


def test_nothing_to_time_is_a_failure(root):
    assert "no file found" in error_of("bench", root, "-e", "jpg")


def test_file_that_cannot_be_read_is_named(tree, slow_mount, without_torch):
    root = slow_mount(tree(["bad@eio"])).path

    line = error_of("bench", root, *QUICK, env=without_torch)

    assert line.startswith(f"pfsd: {root}/bad@eio: Input/output error")


PEER = """
import os, time

class Dataset:
    def __init__(self, pool, cont, path, transform_fn):
        child = os.fork()
        if not child:
            time.sleep(600)
        with open(os.path.dirname(__file__) + "/started", "w") as file:
            file.write(str(child))
        if cont == "raises":
            raise OSError(2, f"no {path} in {pool}")
        if cont == "crashes":
            os.kill(os.getpid(), 9)
        if cont == "hangs":
            time.sleep(600)

    def __len__(self):
        return 7
"""


class TestUpstream:
    """On a stand-in for pydaos.torch that leaves a process behind, as the real one can."""

    @pytest.fixture(autouse=True)
    def peer(self, tree, monkeypatch):
        folder = tree({"pydaos/__init__.py": b"", "pydaos/torch.py": PEER.encode()})
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setattr(pydaos_baseline, "time", IdleClock())
        yield
        with open(folder + "/pydaos/started") as file:
            child = int(file.read())
        wait_until(lambda: not is_running(child))

    def measure(self, container, timeout=None):
        request = pydaos_baseline.BaselineConfig(f"daos://pool/{container}/a/b", None, 32, 0.1)
        return list(pydaos_baseline.measure(request, timeout))

    def test_its_listing_is_timed(self):
        [(section, row)] = self.measure("works")

        assert (section, row["name"], row["files"]) == ("listing", "pydaos.torch", 7)

    @pytest.mark.parametrize(
        "container, timeout, said",
        [
            ("raises", None, "no /a/b in pool"),
            ("crashes", None, "crashed"),
            ("hangs", 0.3, "gave up"),
        ],
    )
    def test_its_failure_is_a_reason(self, container, timeout, said):
        with pytest.raises(pydaos_baseline.NoResultError, match=said):
            self.measure(container, timeout)
