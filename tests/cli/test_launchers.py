"""``pfsd`` as one of the ranks of mpiexec or srun."""

import json
import os
import re

import pytest

import parallel_fs_dataset as pfs
from tests.support.programs import PFSD, run, script
from tests.tools.ranks import LOOPBACK, mpiexec

FILES = [f"class{number}/{name}.jpg" for number in range(8) for name in "abc"]
SRUN = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2", "SLURM_NODEID": "0"}


def over_mpi(test):
    return pytest.mark.once(pytest.mark.needs("mpi4py")(test))


def hiding(tmp_path, module):
    """Return the command on a machine that lacks a module."""
    source = f"""
        import sys
        sys.modules["{module}"] = None
        from parallel_fs_dataset.cli import main
        sys.exit(main())
    """
    return script(tmp_path, source)


def said(done):
    return re.findall("^pfsd: (.*)", done.stderr.decode(), re.MULTILINE)


@over_mpi
def test_ranks_without_torch_write_one_index(tree, tmp_path):
    root, file = tree(FILES), tmp_path / "index"

    done = run(mpiexec(4, *hiding(tmp_path, "torch"), "index", root, "-o", file), LOOPBACK)

    assert done.returncode == 0, done.stderr
    (summary,) = said(done)
    assert "24 files in 9 directories (9 read by 4 ranks)" in summary
    assert pfs.FileIndex.load(file).relpaths() == FILES


@over_mpi
def test_four_ranks_open_each_directory_once_and_print_one_list(tree, slow_mount):
    mount = slow_mount(tree(FILES), latency_ms=2)

    done = run(mpiexec(4, *PFSD, "list", mount.path, "--distributed", "--count"), LOOPBACK)

    assert (done.returncode, done.stdout, done.stderr) == (0, b"24\n", b"")
    assert mount.requests()["opendir"] == 9


@over_mpi
def test_failure_on_all_ranks_ends_the_job_in_order(tmp_path):
    done = run(mpiexec(2, *PFSD, "index", tmp_path / "missing", "-o", tmp_path / "i"), LOOPBACK)

    assert (done.returncode, done.stdout) == (1, b"")  # mpiexec reports a disorderly end there
    assert ["No such file" in line for line in said(done)] == [True, True]


@over_mpi
def test_rank_that_fails_alone_does_not_leave_the_job_hanging(tree, tmp_path):
    words = ["list", tree(FILES), "--distributed", "-o", tmp_path / "missing" / "list.txt"]

    done = run(mpiexec(2, *PFSD, *words), LOOPBACK)

    assert done.returncode != 0
    assert "missing" in said(done)[0]


@over_mpi
def test_rank_that_never_starts_mpi_does_not_leave_the_job_hanging(tree, tmp_path):
    words = ["index", tree(FILES), "-o", tmp_path / "index", "--stall-timeout", "1"]

    done = run(mpiexec(1, *PFSD, *words, ":", "-n", "1", "sleep", "600"), LOOPBACK)

    assert done.returncode != 0
    assert b"wait_for_every_rank_to_start_mpi" in done.stderr


@pytest.mark.parametrize(
    "variables, rank",
    [
        (SRUN, "SLURM_PROCID"),
        pytest.param({"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, "PMI_RANK", marks=pytest.mark.once),
        pytest.param({"PALS_LOCAL_SIZE": "1"}, "PALS_RANKID", marks=pytest.mark.once),
    ],
)
def test_without_mpi4py_one_rank_says_what_to_install(tree, tmp_path, variables, rank):
    command = [*hiding(tmp_path, "mpi4py"), "index", tree(FILES), "-o", tmp_path / "index"]

    first, second = (run(command, {**variables, rank: number}) for number in "01")

    assert (first.returncode, second.returncode, second.stderr) == (1, 1, b"")
    (message,) = said(first)
    assert "pip install '.[mpi]'" in message
    assert not os.path.exists(tmp_path / "index")


@over_mpi
def test_mpi_that_does_not_know_the_launcher_is_refused(tree, tmp_path):
    command = [*PFSD, "index", tree(FILES), "-o", tmp_path / "index"]

    done = run(command, {**LOOPBACK, **SRUN, "SLURM_PROCID": "0"})

    assert done.returncode == 1
    assert said(done)[0].startswith("srun started this process as rank 0 of 2, but MPI sees no")
    assert not os.path.exists(tmp_path / "index")


@pytest.mark.parametrize(
    "variables, flags",
    [
        ({"SLURM_NTASKS": "8", "SLURM_TASKS_PER_NODE": "4(x2)", "SLURM_NODEID": "0"}, []),
        ({**SRUN, "SLURM_STEP_NUM_TASKS": "1"}, []),
        (SRUN, ["--no-distributed"]),
    ],
    ids=["batch script", "one task", "told to"],
)
def test_process_that_is_no_rank_of_several_works_alone(tree, tmp_path, variables, flags):
    command = [*hiding(tmp_path, "mpi4py"), "index", tree(FILES), "-o", tmp_path / "index", *flags]

    done = run(command, {**variables, "SLURM_PROCID": "0"})

    assert done.returncode == 0, done.stderr
    assert pfs.FileIndex.load(tmp_path / "index").relpaths() == FILES


@over_mpi
def test_bench_reports_the_whole_job_and_its_slowest_rank(tree, tmp_path):
    words = ["bench", tree(FILES), "--json", "--seconds=100", "-j1", "--batch-size=2", "-e", "jpg"]

    done = run(mpiexec(2, *hiding(tmp_path, "torch"), *words), LOOPBACK)

    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    job = [report[key] for key in ("ranks", "nodes", "launcher", "transport", "driver")]
    assert job == [2, 1, "mpiexec", "mpi", "posix.lister"]
    assert report["versions"]["mpi"].startswith("MPICH")
    assert report["settings"]["extensions"] == [".jpg"]
    for row in report["listing"]:
        assert row["slowest_rank_files_per_second"] <= row["files_per_second"] / row["ranks"] + 0.01
    for row in report["reading"]:
        assert row["samples"] == 24
        assert row["slowest_rank_samples_per_second"] == pytest.approx(12 / row["seconds"], 0.01)
        assert 0 < row["batch_seconds_median"] <= row["batch_seconds_p99"] <= 1.01 * row["seconds"]
