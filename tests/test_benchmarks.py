"""The benchmarks' command, at a scale where no time means anything."""

import importlib
import os
import sys

import pytest

from benchmarks.catalogue import NEEDS
from benchmarks.figures import amount, ratio
from tests.support.programs import run

pytestmark = pytest.mark.once


def benchmarks(folder, *names, **environment):
    command = [sys.executable, "-m", "benchmarks", "--scale", "0.002", "--rounds", "1", *names]
    return run(command, {"PFSD_BENCH_DIR": str(folder), **environment})


@pytest.mark.needs("numpy")
def test_benchmarks_of_several_files_give_one_table(tmp_path):
    names = ["listing.shapes", "shards.index", "samples.grouping", "manifests.ten_million"]

    ran = benchmarks(tmp_path, *names)

    lines = ran.stdout.decode().splitlines()
    assert ran.returncode == 0, ran.stderr.decode()
    assert lines[1].split() == ["measure", "ours", "peer", "ratio", "target", "result"]
    assert sum(line.startswith("===") for line in lines) == 3
    rows = {line.split("  ")[0] for line in lines}
    assert rows >= {"list one folder", "index 20 shards", "align", "10M rows of csv"}


def test_benchmark_whose_peer_is_missing_is_skipped_with_the_reason(tmp_path):
    ran = benchmarks(tmp_path, "refresh", PATH=str(tmp_path))

    assert "skipped refresh.shapes: fd is not installed" in ran.stdout.decode().splitlines()
    assert ran.returncode == 0


def test_benchmark_that_fails_is_named_and_fails_the_command(tmp_path):
    ran = benchmarks(os.devnull, "shards.index")

    assert "FAILED shards.index" in ran.stdout.decode()
    assert (ran.returncode, b"NotADirectoryError" in ran.stderr) == (1, True)


@pytest.mark.needs("torch")
def test_every_name_in_the_catalogue_is_a_function():
    for name in [name for name, needs in NEEDS.items() if "torchvision" not in needs]:
        module, function = name.split(".")
        assert callable(getattr(importlib.import_module("benchmarks." + module), function))


@pytest.mark.parametrize(
    "figure, expected",
    [
        (ratio("", 0.5, "fd", 1.0, least=2), ("0.500 s", "fd: 1.00 s", "2.00x", ">= 2x", "met")),
        (ratio("", 2.0, "fd", 3.9, least=2), ("2.00 s", "fd: 3.90 s", "1.95x", ">= 2x", "MISSED")),
        (ratio("", 3000.0, "C", 6000.0, "/s"), ("3,000/s", "C: 6,000/s", "0.500x", "", "")),
        (amount("", 41, "B", most=40), ("41 B", "", "", "<= 40", "MISSED")),
        (amount("", 0, most=0), ("0", "", "", "<= 0", "met")),
    ],
)
def test_figure_is_judged_against_its_target(figure, expected):
    assert figure[1:] == expected
