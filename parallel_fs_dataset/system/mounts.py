"""Which kind of file system an open file is on. Only Linux says; elsewhere it is unknown."""

import contextlib
import re
from typing import NamedTuple

# Only this machine changes these file systems. It stamps them from its own clock, and keeps a
# removed file for as long as it is mapped.
_LOCAL = {b"btrfs", b"ext2", b"ext3", b"ext4", b"f2fs", b"overlay", b"tmpfs", b"xfs", b"zfs"}


class Mount(NamedTuple):
    kind: bytes = b""
    source: bytes = b""  # unlike a device number, it is the same on every node that mounts it

    @property
    def is_local(self) -> bool:
        return self.kind in _LOCAL


def mount_of(descriptor: int) -> Mount:
    """Ask the kernel, and never the file system. Device numbers would miss btrfs subvolumes."""
    with contextlib.suppress(OSError):
        with open(f"/proc/self/fdinfo/{descriptor}", "rb") as file:
            number = re.search(rb"^mnt_id:\s*(\d+)", file.read(), re.MULTILINE)
        with open("/proc/self/mountinfo", "rb") as file:
            for line in file:
                if number and line.startswith(number.group(1) + b" "):
                    kind, source, options = line.partition(b" - ")[2].split(b" ", 2)
                    # An overlay's options name its layers, and a layer can change unseen.
                    return Mount(kind, options if kind == b"overlay" else source)
    return Mount()
