"""Find out from its first bytes what format an archive is in, and list its members."""

import errno
from typing import Tuple

from ...errors import system_error
from ...packed import numbers_in
from ...scanner.portable_tar import BLOCK
from ...system.heartbeat import Heartbeat
from ...system.signatures import recognise
from .compression import Decompressed, compression_of
from .limits import Limits
from .members import TAR, ZIP, Archive, Members, starts_wrongly, unsupported
from .naming import Hints
from .source import Source
from .tar import SMALLEST_WINDOW, is_tar_header, tar_members
from .zip import zip_members


def read_archive(
    source: Source, hints: Hints, limits: Limits, heartbeat: Heartbeat
) -> Tuple[Archive, Members]:
    size = source.end - source.start
    assert source.version is not None
    archive = Archive(source.path, source.version, source.start, size, TAR)
    # A remote tar's first window is wanted anyway.
    is_remote_tar = source.descriptor < 0 and not hints.is_zip
    head = source.read(source.start, SMALLEST_WINDOW if is_remote_tar else BLOCK)
    is_tar = is_tar_header(head)
    compression = "" if is_tar else hints.compression or compression_of(head)
    if compression:
        stream = Decompressed(source, compression)
        _refuse_second_layer(stream.read(0, BLOCK), compression)
        members = tar_members(stream, limits, heartbeat)
        archive = archive._replace(compression=compression, unpacked_size=stream.reached)
    elif not is_tar and (hints.is_zip or head.startswith(b"PK")):
        archive, members = archive._replace(format=ZIP), zip_members(source, hints.encoding)
    elif not is_tar and not hints.is_archive:
        raise system_error(errno.ENOTDIR)
    elif not is_tar and head.strip(b"\0"):
        raise starts_wrongly(TAR, "it has no header at its start, but", head)
    else:
        members = tar_members(source, limits, heartbeat)
    if source.is_fetched_whole and not compression:
        archive = archive._replace(unpacked_size=source.version.size)
    if members.lengths:  # deflated or sparse members are larger than what is stored
        limits.check_unpacked(sum(numbers_in(members.sizes)))
    return archive, members


def _refuse_second_layer(head: bytes, compression: str) -> None:
    """Some web servers compress an archive again, and it is then saved under its old name."""
    found = None if is_tar_header(head) else recognise(head)
    if found:
        cause = f"what {compression} unpacks from it is {found.cause}, and no tar"
        raise unsupported(cause, f"decompress it once with {compression}, and list the result")
