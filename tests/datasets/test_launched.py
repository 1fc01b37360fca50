"""A stream under a launcher, and in a later job than the one that pickled it."""

import datetime
import pickle
import warnings

import pytest

torch = pytest.importorskip("torch")

from .ranks import on_ranks  # noqa: E402
from .streams import stream  # noqa: E402

BATCH = {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
SRUN = {**BATCH, "SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4"}


def export(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    "variables, size",
    [
        (SRUN, "4"),
        ({"PMI_RANK": "2", "PMI_SIZE": "4", "MPI_LOCALNRANKS": "4"}, "4"),
        ({"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "4"}, "4"),
        ({"PALS_RANKID": "2"}, "MPI.COMM_WORLD.size"),
        ({"RANK": "2", "WORLD_SIZE": "4"}, "4"),
    ],
)
def test_rank_without_a_process_group_is_told_what_to_pass(monkeypatch, variables, size):
    export(monkeypatch, variables)

    with pytest.warns(
        UserWarning, match=f"each rank gets all files; pass rank=2, world_size={size} "
    ):
        assert list(stream(3)) == [0, 1, 2]


@pytest.mark.parametrize(
    "variables, options, samples",
    [
        (BATCH, {}, [0, 1, 2, 3]),
        (SRUN, {"world_size": 1}, [0, 1, 2, 3]),
        (SRUN, {"rank": 2, "world_size": 4}, [2]),
    ],
)
def test_batch_script_and_stated_rank_get_no_warning(monkeypatch, variables, options, samples):
    export(monkeypatch, variables)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(stream(4, **options)) == samples


def in_job(store, size, function):
    def join_and_call(rank):
        wait = datetime.timedelta(seconds=90)
        torch.distributed.init_process_group(
            "gloo", f"file://{store}", wait, rank=rank, world_size=size
        )
        result = function()
        torch.distributed.barrier()
        return result

    return on_ranks(size, join_and_call)


def test_pickled_stream_takes_the_new_jobs_rank_unless_one_was_stated(tmp_path):
    streams = stream(6), stream(6, rank=1, world_size=2)
    _, pickled = in_job(tmp_path / "first", 2, lambda: pickle.dumps(streams))

    def samples():
        return [list(each) for each in pickle.loads(pickled)]

    assert samples() == [[0, 1, 2, 3, 4, 5], [1, 3, 5]]
    assert in_job(tmp_path / "second", 3, samples) == [[[at, at + 3], [1, 3, 5]] for at in range(3)]
