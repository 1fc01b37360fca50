"""Load mpi4py, and check that it can serve a listing."""

from typing import Any

from .....errors import Message
from .....system.extras import not_loaded


def load() -> Any:
    """Return ``mpi4py.MPI``. The first call starts MPI, unless the program has."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter if it finds no MPI library
        raise not_loaded("mpi", "a listing over MPI", error, "and load the site's MPI") from error
    if not MPI.Is_initialized() or MPI.Is_finalized():
        advice = "list between MPI.Init_thread() and MPI.Finalize()"
        raise RuntimeError(Message("MPI is not running in this process", advice))
    if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
        cause = "MPI was started for the main thread alone, and a listing calls it from another"
        advice = 'leave mpi4py.rc.thread_level at "multiple", or set it to "serialized"'
        raise RuntimeError(Message(cause, advice))
    return MPI
