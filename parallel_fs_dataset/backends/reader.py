"""What reading asks of a storage. An error names the file in its ``filename``."""

from abc import ABC, abstractmethod
from typing import BinaryIO, List, Optional, Sequence


class Reader(ABC):
    batches_reads = False  # True where ``read`` overlaps or groups the requests of a batch itself

    @abstractmethod
    def open(self, path: bytes) -> BinaryIO:
        """Return a seekable file."""

    @abstractmethod
    def read(self, paths: Sequence[bytes]) -> List[bytes]:
        """Return whole files."""

    def read_within(self, path: bytes, limit: float) -> Optional[bytes]:
        """Return a whole file, or None if it shows at no extra cost to be over ``limit`` bytes."""
        return self.read([path])[0]
