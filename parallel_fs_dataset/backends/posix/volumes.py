"""What each kind of file system needs from a listing. See docs/guides/filesystems.rst."""

import struct
import zlib
from typing import NamedTuple

from ...system.clock import SECOND
from ...system.mounts import mount_of

TICKS = SECOND // 50  # the kernel's file clock advances at least every 10 ms
_ANOTHER_CLOCK = 300 * SECOND  # how far a server, or another client, may be behind

# Traits. scanner.h has the same values.
LOCAL = 1
HASHED_COOKIES = 2  # a directory can be read in ranges
READDIRPLUS = 4  # the client sends types only while entries are being stat'ed
RENAME_MOVES = 8  # an entry that is replaced by a rename changes its place in the directory
SHARED_INODE_NUMBERS = 16  # only a file handle tells two directories apart
WHOLE_SECONDS = 32  # times have no fractions
MAY_SHOW_IMAGE = 64  # the files may be those of a squashfs or erofs
MERGES_LAYERS = 128  # a directory with one link is merged, and has only the top layer's times
DAEMON_CACHES_STATS = 256  # for the thread that has the directory open

_NFS = READDIRPLUS | SHARED_INODE_NUMBERS | MAY_SHOW_IMAGE
_TRAITS = {
    b"btrfs": RENAME_MOVES | SHARED_INODE_NUMBERS,
    b"ext2": HASHED_COOKIES,
    b"ext3": HASHED_COOKIES,
    b"ext4": HASHED_COOKIES,
    b"lustre": WHOLE_SECONDS,
    b"nfs": _NFS,
    b"nfs4": _NFS,
    b"overlay": RENAME_MOVES | MAY_SHOW_IMAGE | MERGES_LAYERS,
    b"tmpfs": RENAME_MOVES | SHARED_INODE_NUMBERS,
}
_MOOSEFS_SOURCE = b"mfs\\043"  # "mfs#", as mountinfo escapes it


class Volume(NamedTuple):
    """One device's file system. ``struct volume`` in scanner.h is the same layout."""

    device: int
    salt: int  # tells its inode numbers from another's, in the same way on every node
    margin: int  # how old a stamp must be, in nanoseconds; 0 where none is trusted
    traits: int

    def packed(self) -> bytes:
        return struct.pack("=QQqq", *self)


def volume_of(descriptor: int, device: int) -> Volume:
    mount = mount_of(descriptor)
    traits = _TRAITS.get(mount.kind, 0) | LOCAL * mount.is_local
    if mount.source.startswith(_MOOSEFS_SOURCE):
        traits |= DAEMON_CACHES_STATS
    margin = TICKS if mount.is_local else _ANOTHER_CLOCK if mount.kind in _TRAITS else 0
    return Volume(device, zlib.crc32(mount.kind + b" " + mount.source) << 32, margin, traits)
