"""Which mounted file systems keep directory times that can be trusted, and from when.

A change in the same clock tick as the one before leaves the times as they were. So the times can
be trusted only if they were older than a margin when the directory was read.
"""

import os
import zlib
from typing import NamedTuple, Optional

from ...system.clock import SECOND
from ...system.mounts import mount_of
from ..lister import DirectoryStatus

_TICKS = SECOND // 50  # the kernel's file clock advances at least every 10 ms
_WHOLE_SECONDS = 2 * SECOND  # for a file system that keeps no fractions
_ANOTHER_CLOCK = 300 * SECOND  # how far a server, or another client, may be behind
_SERVERS = {b"lustre", b"nfs", b"nfs4"}


class Volume(NamedTuple):
    """A mounted file system whose times can be trusted."""

    device: int
    salt: int  # tells its inode numbers from another's, in the same way on every node
    margin: int  # in nanoseconds
    fewest_links: int  # a directory with fewer is not trusted


def volume_of(descriptor: int, device: int) -> Optional[Volume]:
    mount = mount_of(descriptor)
    if not (mount.is_local or mount.kind in _SERVERS):
        return None
    salt = zlib.crc32(mount.kind + b" " + mount.source) << 32
    # An overlay gives a directory that is merged from layers one link, and the top layer's times.
    fewest_links = 2 if mount.kind == b"overlay" else 0
    return Volume(device, salt, _TICKS if mount.is_local else _ANOTHER_CLOCK, fewest_links)


def status_of(status: os.stat_result, volume: Optional[Volume]) -> DirectoryStatus:
    identity = status.st_dev, status.st_ino
    if volume is None:
        return DirectoryStatus(identity, None)
    margin = volume.margin
    if status.st_nlink < volume.fewest_links:
        return DirectoryStatus(identity, (0, 0))  # never matches, though its neighbours' may
    if status.st_ctime_ns % SECOND == 0:
        margin = max(margin, _WHOLE_SECONDS)
    stamp = status.st_mtime_ns, status.st_ctime_ns
    return DirectoryStatus(identity, stamp, margin, volume.salt ^ status.st_ino)
