"""Write to a local or mounted file system, for ``pfsd generate``."""

import os

from ..base import Writer


class PosixWriter(Writer):
    def __init__(self, root: str) -> None:
        self._root = root

    def is_empty(self) -> bool:
        try:
            with os.scandir(self._root) as entries:
                return next(entries, None) is None
        except FileNotFoundError:
            return True

    def make_directory(self, relative: str) -> None:
        os.makedirs(os.path.join(self._root, relative), exist_ok=True)

    def write(self, relative: str, data: bytes) -> None:
        with open(os.path.join(self._root, relative), "wb") as file:
            file.write(data)
