"""Closing one driver never holds up the reads of another."""

import gc
import io
import queue
import weakref

import pytest

import parallel_fs_dataset as pfs

fsspec = pytest.importorskip("fsspec")
asyn = pytest.importorskip("fsspec.asyn")


def test_driver_that_is_collected_on_the_event_loop_can_still_wait_for_that_loop():
    loop, answers = asyn.get_loop(), queue.Queue()

    async def close_session():
        answers.put("closed")

    def finalizer():  # as in s3fs, gcsfs and adlfs
        asyn.sync(loop, close_session, timeout=30)
        answers.put("the loop went on")

    class Driver(fsspec.AbstractFileSystem):
        protocol = "finalized"

        def __init__(self, **options):
            super().__init__(**options)
            weakref.finalize(self, finalizer)

        def _open(self, path, **options):
            return io.BytesIO(b"contents")

    fsspec.register_implementation("finalized", Driver, clobber=True)
    indexes = [pfs.FileIndex.from_paths(["a"], "finalized://root")]
    with indexes[0].open(0) as file:
        assert file.read() == b"contents"
    del file

    loop.call_soon_threadsafe(lambda: (indexes.clear(), gc.collect()))

    assert [answers.get(timeout=60) for _ in range(2)] == ["closed", "the loop went on"]
