"""SMB, where fsspec's ``mv`` refuses to replace a file."""

from .generic import FsspecStorage


class SmbStorage(FsspecStorage):
    def _rename(self, old: str, new: str) -> None:
        import smbclient

        paths = (f"//{self._fs.host}{name}".replace("/", "\\") for name in (old, new))
        smbclient.replace(*paths, port=self._fs.port or 445)
