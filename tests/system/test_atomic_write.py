import os
import stat

import pytest

from parallel_fs_dataset.system.atomic_write import replacing


@pytest.fixture(params=["unnamed", "named"], autouse=True)
def temporary_file(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def write(path, data):
    with replacing(path) as file:
        file.write(data)


def test_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "out", b"old")

    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyboardInterrupt

    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_link_and_permissions_are_kept(tmp_path):
    write(tmp_path / "real", b"old")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")

    write(tmp_path / "link", b"new")

    assert (tmp_path / "real").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


def test_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "pipe", b"data")

        assert reader.read() == b"data"


def test_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "absent" / "out", b"")

    assert caught.value.filename == str(tmp_path / "absent" / "out")
