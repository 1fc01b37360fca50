"""Ranks that talk over MPI. Only this package uses mpi4py, which it imports when first needed."""

from .communicator import connect
from .job import Job, launched_job

__all__ = ["Job", "connect", "launched_job"]
