"""A few rounds of the soak, and proof that each of its checks can fail."""

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time

import pytest

from tests.support.programs import run

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(sys.version_info < (3, 7), reason="the soak needs gc.freeze"),
]


@pytest.mark.needs("torch", "gcsfs", "s3fs")
def test_rounds_of_every_area_pass():
    soak = run([sys.executable, "-m", "benchmarks.soak", "--rounds", 15, "--jobs", 1])

    assert soak.stdout.decode().endswith("\n15 rounds, 0 failed\n"), soak.stderr.decode()
    assert soak.returncode == 0


def orphan():
    if not os.fork():
        if not os.fork():
            signal.pause()
        os._exit(0)
    os.wait()


def wrong():
    raise AssertionError("these bytes differ")


def played(action, limit=200, seeds=(7,)):
    from benchmarks.soak.runner import play

    @contextlib.contextmanager
    def prepared(home):
        yield lambda chance, folder: [action(), str(chance.random())][1]

    return list(play([("area", prepared, seeds)], 1, limit))


@pytest.mark.parametrize(
    "action, kind",
    [
        (lambda: os.fork() or signal.pause(), "processes"),
        (lambda: os.fork() or os._exit(0), "processes"),
        (orphan, "processes"),
        (lambda: threading.Thread(target=signal.pause).start(), "threads"),
        (lambda: os.open(os.devnull, os.O_RDONLY), "descriptors"),
        (tempfile.mkdtemp, "temporary files"),
    ],
    ids=["child", "zombie", "orphan", "thread", "descriptor", "folder"],
)
def test_whatever_a_round_leaves_is_reported(action, kind, monkeypatch):
    monkeypatch.setattr("benchmarks.soak.leftovers.GRACE_SECONDS", 0)

    (result,) = played(action)

    assert (result.seed, result.outcome) == (7, "LEAK")
    assert f"it left {{'{kind}': " in result.failure


@pytest.mark.parametrize(
    "action, limit, outcome",
    [
        (wrong, 200, "WRONG"),
        (lambda: os._exit(0), 200, "DIED"),
        (lambda: time.sleep(600), 0, "HUNG"),
    ],
)
def test_round_that_fails_is_reported_and_the_next_is_played(action, limit, outcome):
    results = played(action, limit, seeds=[7, 8])

    assert [(result.seed, result.outcome) for result in results] == [(7, outcome), (8, outcome)]
    assert all(result.failure for result in results)


def test_round_depends_on_its_own_seed_alone():
    first, second = played(lambda: None, seeds=[7, 8])

    assert played(lambda: None, seeds=[8])[0].outcome == second.outcome != first.outcome
    assert first.failure == second.failure == ""


@pytest.mark.needs("torch")
@pytest.mark.parametrize("seed", range(8))
def test_epoch_refuses_wrong_contents_and_an_error_with_no_cause(seed, tmp_path):
    import random

    import parallel_fs_dataset as pfs
    from benchmarks.soak.epochs import epoch, write

    files = {"0/0.bin": b"a", "0/1.bin": b"b"}
    index = pfs.list_files(write(str(tmp_path), files), walkers=0)

    with pytest.raises(AssertionError, match="wrong contents"):
        epoch(index, random.Random(seed), dict.fromkeys(files, b"c"))
    for path in index:
        os.unlink(path)
    with pytest.raises(AssertionError, match="has no cause"):
        epoch(index, random.Random(seed), files)
