"""Write to a local or mounted file system, for ``pfsd generate``."""

import os

from ... import scanner
from ...system import kernel
from ...system.heartbeat import Heartbeat
from ..base import Writer


class PosixWriter(Writer):
    def __init__(self, root: str) -> None:
        self._root = root

    def is_empty(self) -> bool:
        try:
            descriptor = kernel.opener(self._root, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            return True
        try:  # os.scandir makes an fstat, which libpil4dfs fails below a link to another container
            return next(scanner.pages(descriptor, Heartbeat(), 1), None) is None
        finally:
            os.close(descriptor)

    def make_directory(self, relative: str) -> None:
        kernel.call(os.makedirs, os.path.join(self._root, relative), exist_ok=True)

    def write(self, relative: str, data: bytes) -> None:
        with open(os.path.join(self._root, relative), "wb", opener=kernel.opener) as file:
            file.write(data)
