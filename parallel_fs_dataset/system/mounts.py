"""Which kind of file system a file is on. Only Linux says; elsewhere it is unknown."""

import contextlib
import os
import re
import sys
from typing import NamedTuple, Set

# Opening with this flag asks a server nothing. A Python built against old headers lacks its name.
O_PATH: int = getattr(os, "O_PATH", 0o10000000 if sys.platform == "linux" else os.O_RDONLY)

# Only this machine changes these file systems. It stamps them from its own clock, and keeps a
# removed file for as long as it is mapped.
_LOCAL = {b"btrfs", b"ext2", b"ext3", b"ext4", b"f2fs", b"overlay", b"tmpfs", b"xfs", b"zfs"}
_MOST_LINKS = 40  # in one path, as the kernel has it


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


def _fuse_mount_points() -> Set[bytes]:
    with contextlib.suppress(OSError), open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split(b" ")[4] for line in file if b" - fuse" in line]
        return {
            re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code.group(1), 8)]), point)
            for point in escaped
        }
    return set()


def leads_into_fuse(path: str) -> bool:
    """Follow the path as the kernel would, and stop before anything is asked of a FUSE daemon."""
    points = _fuse_mount_points()
    if not points:
        return False
    whole = os.fsencode(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
    rest, reached, links = whole.split(b"/")[::-1], b"/", 0
    while rest and reached not in points and links <= _MOST_LINKS:
        step = os.path.normpath(os.path.join(reached, rest.pop()))
        if step not in points and os.path.islink(step):
            target, links = os.readlink(step), links + 1
            rest += target.split(b"/")[::-1]
            step = b"/" if target.startswith(b"/") else reached
        reached = step
    return reached in points
