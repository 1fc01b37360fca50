import functools
import json

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for


@functools.lru_cache(maxsize=None)
def _storage(url, options):
    return storage_for(url, json.loads(options))


def connected(bucket, below="", storage_options=None):
    """A back end that tests share, since making a client takes a tenth of a second."""
    return _storage(bucket.url + below, json.dumps({**bucket.options, **(storage_options or {})}))


def listed(bucket, below="", storage_options=None, walkers=0, **options):
    return pfs.list_files(connected(bucket, below, storage_options), walkers=walkers, **options)


def in_index_order(keys):
    """What a serial listing of these keys gives, with hidden ones."""

    def place(key):
        *folders, name = key.encode().split(b"/")
        return folders, name

    return sorted((key for key in set(keys) if not key.endswith("/")), key=place)
