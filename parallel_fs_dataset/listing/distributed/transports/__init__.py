"""How ranks find each other and exchange bytes."""

from typing import Any, Optional

from ...options import is_mpi
from . import gloo, mpi
from .base import Communicator


def connect(choice: Any, timeout: float, root: str) -> Optional[Communicator]:
    """Connect the ranks that a checked ``distributed`` option names. None for one rank."""
    return (mpi.connect if is_mpi(choice) else gloo.connect)(choice, timeout, root)
