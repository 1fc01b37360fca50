import os

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.listing import progress, scheduler


@pytest.mark.once
def test_progress_keeps_moving_through_empty_directories(tmp_path, monkeypatch):
    for number in range(6000):
        os.makedirs(f"{tmp_path}/{number // 250}/{number}")
    # With these, a small tree on a fast machine shows as much as a large one would.
    monkeypatch.setattr(progress, "_EVERY_SECONDS", 0)
    monkeypatch.setattr(scheduler, "_SLICE_SECONDS", 0.001)
    seen = []

    pfs.list_files(tmp_path, progress=seen.append)

    done = [stats.directories for stats in seen]
    assert done == sorted(done)
    assert len(set(done)) > 3
    assert any(stats.directories_pending for stats in seen)
    assert (seen[-1].files, seen[-1].directories, seen[-1].directories_pending) == (0, 6025, 0)


def test_bar_shows_files_and_directories_done_and_pending(tree, capsys):
    pfs.list_files(tree(["a/1", "a/2"]), progress=True)

    assert "2 files, 2 directories done, 0 pending" in capsys.readouterr().err


def test_no_bar_where_nobody_watches(tree, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_BAR_AFTER_SECONDS", 0)

    pfs.list_files(tree(["a/1"]))

    assert capsys.readouterr() == ("", "")
