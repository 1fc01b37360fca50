"""smb://, against Samba on loopback."""

import multiprocessing

import pytest

import parallel_fs_dataset as pfs

pytestmark = [pytest.mark.needs("smbclient"), pytest.mark.once]


def test_forked_workers_read_one_file_together_while_the_parent_has_it_open(on_smb):
    place, context = on_smb({"a": b"shared", "b": b"other"}), multiprocessing.get_context("fork")
    index = pfs.list_files(place.url(), storage_options=place.options, walkers=0)
    both_open, results = context.Barrier(2), context.SimpleQueue()

    def read():
        try:
            with index.open(0) as file:
                both_open.wait()
                results.put(file.read())
        except Exception as error:
            both_open.abort()
            results.put(repr(error))

    with index.open(0) as file:
        workers = [context.Process(target=read, daemon=True) for _ in range(2)]
        for worker in workers:
            worker.start()
        assert [results.get(), results.get()] == [b"shared"] * 2
        for worker in workers:
            worker.join()
        assert (file.read(), index.read(1)) == (b"shared", b"other")
