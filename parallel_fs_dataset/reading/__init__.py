"""Read an index's files at the storage's own speed, in order, with a deadline.

    engine      splits the files into chunks, and reads ahead within a budget of bytes
    sources     turns a chunk into requests, through the local cache if there is one
    attempts    times the requests out, and repeats those that fail for a passing cause
    lanes       runs them for a reader that blocks, takes batches or is asynchronous
    threads     the threads that all datasets of a process share

The calling thread never waits for a storage, only for other threads, so it can always give up. A
failure is returned in its file's place, so it costs no other file and surfaces in order.
"""

from ..backends.reader import DEFAULT_TIMEOUT, Contents
from .engine import FileReader, PathReader
from .in_order import InOrder
from .options import READ_ARGUMENTS, Folder, ReadOptions, Size, read_options
from .pending import timed_out

__all__ = [
    "DEFAULT_TIMEOUT",
    "READ_ARGUMENTS",
    "Contents",
    "FileReader",
    "Folder",
    "InOrder",
    "PathReader",
    "ReadOptions",
    "Size",
    "read_options",
    "timed_out",
]
