"""Tars and zips for tests, sound and otherwise, as bytes."""

import io
import struct
import tarfile
import zipfile
import zlib

import parallel_fs_dataset as pfs

from .trees import Link


class HardLink(str):
    """In an archive's description: a hard link to this path."""


def _pairs(members):
    return members.items() if isinstance(members, dict) else members


def tarred(members, format=tarfile.PAX_FORMAT, mode="w", mtime=0):
    """``members`` is a dict, or pairs, of a path and its contents, a Link or a HardLink."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode, format=format, encoding="utf-8") as tar:
        for path, content in _pairs(members):
            info = tarfile.TarInfo(path)
            info.mtime = mtime
            if isinstance(content, str):
                info.type = tarfile.SYMTYPE if isinstance(content, Link) else tarfile.LNKTYPE
                info.linkname = str(content)
            elif path.endswith("/"):
                info.type = tarfile.DIRTYPE
            else:
                info.size = len(content)
            tar.addfile(info, io.BytesIO(content) if info.size else None)
    return packed.getvalue()


def tar_header(path, size=0, format=tarfile.GNU_FORMAT, **fields):
    """The headers of one member, without its contents."""
    info = tarfile.TarInfo(path)
    info.size = size
    for name, value in fields.items():
        setattr(info, name, value)
    return info.tobuf(format, "utf-8", "surrogateescape")


def with_checksum(header):
    blank = header[:148] + b" " * 8 + header[156:]
    return header[:148] + b"%06o\0 " % sum(blank) + header[156:]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in _pairs(members):
            info = zipfile.ZipInfo(path, (2020, 1, 2, 3, 4, 6))
            if isinstance(content, Link):
                info.external_attr = 0o120777 << 16
            archive.writestr(info, content, method)
    return packed.getvalue()


def zip_entry(name, content=b"", extra=b"", flags=0, method=0, system=0, **stated):
    """For ``raw_zip``. The content is stored as given; ``size`` and ``offset`` may lie."""
    return name, content, extra, flags, method, system, stated


def raw_zip(*entries):
    """A zip with fields that ``zipfile`` will not write. System 0 is DOS and Windows."""
    body = directory = b""
    for name, content, extra, flags, method, system, stated in entries:
        numbers = (zlib.crc32(content), len(content), stated.get("size", len(content)))
        common = struct.pack("<5H3I2H", 20, flags, method, 0, 33, *numbers, len(name), len(extra))
        place = struct.pack("<3H2I", 0, 0, 0, 0, stated.get("offset", len(body)))
        directory += b"PK\1\2" + bytes([20, system]) + common + place + name + extra
        body += b"PK\3\4" + common + name + extra + content
    end = struct.pack("<4H2IH", 0, 0, len(entries), len(entries), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def unicode_field(stored_name, name):
    data = struct.pack("<BI", 1, zlib.crc32(stored_name)) + name.encode()
    return struct.pack("<2H", 0x7075, len(data)) + data


def listed(root, **options):
    return pfs.list_files(root, **{"archives": True, "walkers": 0, **options})


def contents(index):
    return {path: index.read(at) for at, path in enumerate(index.relpaths())}


def pairs(count, shard=0, size=8000):
    """WebDataset's layout. Each label is stored after its image, and sorts before it."""
    members = {}
    for key in (f"{shard:02d}{number:04d}" for number in range(count)):
        members[key + ".jpg"] = (key.encode() * size)[:size]
        members[key + ".cls"] = key.encode() * 10
    return members


def below(folder, members):
    return {f"{folder}/{path}": content for path, content in members.items()}
