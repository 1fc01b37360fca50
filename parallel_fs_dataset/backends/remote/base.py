"""What the back ends for URLs share: naming paths, and encoding names."""

from ..base import Storage
from ..lister import Lister
from .address import Address


def to_text(path: bytes) -> str:
    """Remote names are UTF-8, whatever this process's locale is."""
    return path.decode("utf-8", "surrogateescape")


def to_bytes(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


class UrlStorage(Storage, Lister):
    def __init__(self, address: Address) -> None:
        self._address = address
        self.root = address.root
        self.suffix = address.suffix

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.root!r}>"

    @property
    def prefix(self) -> str:
        return self._address.prefix

    @property
    def location(self) -> str:
        return self._address.location()

    @property
    def lister(self) -> Lister:
        return self
