"""Identify a directory, and decide whether its times say anything about its entries.

They do only if a running kernel set them from its clock. An image has whatever times its builder
wrote, so two images may have the same times and different files. scanner/refresh.c has the same
rules.
"""

from ... import scanner
from ...scanner.forms import Status
from ...system.clock import SECOND
from ..lister import DirectoryStatus
from .volumes import MAY_SHOW_IMAGE, MERGES_LAYERS, SHARED_INODE_NUMBERS, WHOLE_SECONDS, Volume


def status_of(descriptor: int, status: Status, volume: Volume) -> DirectoryStatus:
    handle = scanner.handle_hash(descriptor) if volume.traits & SHARED_INODE_NUMBERS else 0
    identity = status.device, status.inode, handle
    lasting_identity = volume.salt ^ status.inode ^ handle
    if not volume.margin:
        return DirectoryStatus(identity, None, lasting_identity=lasting_identity)
    # A stamp of zeros never matches, though those of other directories on the volume may.
    stamp = (status.mtime, status.ctime) if _is_trusted(status, volume.traits) else (0, 0)
    return DirectoryStatus(identity, stamp, volume.margin, lasting_identity)


def _is_trusted(status: Status, traits: int) -> bool:
    # squashfs and erofs keep one time for each file, and no time of birth.
    has_one_time = status.atime == status.mtime == status.ctime and not status.has_birth_time
    return not (
        status.is_encrypted  # unlocking it changes every name and no time
        or (status.ctime % SECOND == 0 and not traits & WHOLE_SECONDS)  # as image builders write
        or (has_one_time and traits & MAY_SHOW_IMAGE)
        or (status.links < 2 and traits & MERGES_LAYERS)
    )
