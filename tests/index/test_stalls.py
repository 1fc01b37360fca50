"""Saving or loading an index ends when its storage stops answering."""

import socket

import pytest

import parallel_fs_dataset as pfs


@pytest.mark.once
@pytest.mark.needs("aiohttp", "requests", "paramiko")
@pytest.mark.parametrize(
    "protocol, use",
    [("http", pfs.FileIndex.load), ("sftp", pfs.FileIndex.from_paths(["a"], "/data").save)],
    ids=["load", "save"],
)
def test_url_that_never_answers_ends_at_the_stall_timeout(protocol, use):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        silent.listen(8)
        url = f"{protocol}://127.0.0.1:{silent.getsockname()[1]}/train.idx"

        with pytest.raises(pfs.ListingStalledError) as caught:
            use(url, stall_timeout=0.2)

    assert caught.value.filename == url
