import functools
import json
import pickle

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for
from parallel_fs_dataset.backends.lister import Part, ScanRequest
from parallel_fs_dataset.packed import DIRECTORY, NameRules, unpack
from parallel_fs_dataset.system.heartbeat import Heartbeat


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


def scan_in_rounds(bucket, split_hints=()):
    """List as idle ranks would, all parts at once. Return the keys, and the round trips taken."""
    storage = connected(bucket)
    rules = NameRules(True, b"", False, 0)
    request = ScanRequest(Heartbeat(), rules, False, True, False, 2, split_hints)
    keys, waiting, rounds = [], [(b"", None)], 0
    while waiting:
        tasks, waiting, rounds = waiting, [], rounds + 1
        for directory, part in tasks:
            for item in storage.lister.scan(directory, part, request):
                if isinstance(item, Part):
                    waiting.append((directory, pickle.loads(pickle.dumps(item.token))))
                elif DIRECTORY in item.kinds:
                    waiting += [(directory + name + b"/", None) for name in unpack(item.names)]
                else:
                    keys += [(item.directory + name).decode() for name in unpack(item.names)]
    return sorted(keys), rounds
