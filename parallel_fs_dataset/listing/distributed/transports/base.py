"""All that sharing a listing needs from a group of ranks."""

from typing import Callable, Sequence

from ....errors import option, text

SAME_CALL = text(
    "with {}, every rank must make the same call: if one is only late, raise {}",
    option("distributed"),
    option("stall_timeout"),
)


class IncompleteError(Exception):
    """Says which ranks have not joined a listing."""


class Communicator:
    """Ordered delivery of bytes between ranks, private to one listing. For any thread.

    A call that waits does so without a limit, and raises ConnectionError if the peer's
    connection ends or ``close`` is called.
    """

    rank: int
    # What users call each rank: in a subgroup, its rank in the whole job.
    job_ranks: Sequence[int]

    def start_sending(self, peer: int, channel: int, data: bytearray) -> Callable[[], None]:
        """Return at once, with a function that waits until the data has left. It must be called."""
        raise NotImplementedError

    def receive(self, peer: int, channel: int, into: bytearray) -> None:
        """Wait for the peer's next data on the channel, which must be of this very size."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def name_ranks(ranks: Sequence[int]) -> str:
    most = 8
    shown = ", ".join(f"rank {rank}" for rank in ranks[:most])
    return shown if len(ranks) <= most else f"{shown} and {len(ranks) - most:,} more"
