"""The structures of DAOS's public headers, for 64-bit Linux, which is all that DAOS supports.

They are the same in 2.6 and 2.8. Each docstring gives the name in C.
"""

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

ANCHOR_END = 3
DIRENT_SIZE = 280
DIRENT_NAME_AT = 19


class Anchor(ctypes.Structure):
    """``daos_anchor_t``"""

    _fields_ = (
        ("type", c_uint16),
        ("shard", c_uint16),
        ("flags", c_uint32),
        ("pointer", c_uint64),  # set for erasure-coded objects
        ("opaque", ctypes.c_uint8 * 104),
    )


class Status(ctypes.Structure):
    """``struct stat``. These fields have the same offsets on x86-64, arm64 and POWER."""

    _fields_ = (
        ("before", ctypes.c_int64 * 6),
        ("size", ctypes.c_int64),
        ("between", ctypes.c_int64 * 4),
        ("mtime", ctypes.c_int64 * 2),
        ("ctime", ctypes.c_int64 * 2),
        ("after", ctypes.c_int64 * 3),
    )


def nanoseconds(time: Any) -> int:
    return int(time[0] * 1_000_000_000 + time[1])


class ObjectId(ctypes.Structure):
    """``daos_obj_id_t``"""

    _fields_ = (("low", c_uint64), ("high", c_uint64))


class Vector(ctypes.Structure):
    """``d_iov_t``"""

    _fields_ = (("buffer", c_void_p), ("capacity", c_size_t), ("length", c_size_t))


class Key(ctypes.Structure):
    """``daos_key_t``. It keeps the bytes that it is given alive."""

    _fields_ = (("text", c_char_p), ("capacity", c_size_t), ("length", c_size_t))


class Vectors(ctypes.Structure):
    """``d_sg_list_t``"""

    _fields_ = (("count", c_uint32), ("filled", c_uint32), ("first", ctypes.POINTER(Vector)))


class Event(ctypes.Structure):
    """``daos_event_t``"""

    _fields_ = (("error", c_int), ("private", c_uint64 * 21))


class Extent(ctypes.Structure):
    """``daos_recx_t``"""

    _fields_ = (("start", c_uint64), ("length", c_uint64))


class Descriptor(ctypes.Structure):
    """``daos_iod_t``"""

    _fields_ = (
        ("akey", Key),
        ("type", c_int),
        ("record_size", c_uint64),
        ("flags", c_uint64),
        ("count", c_uint32),
        ("extents", c_void_p),
    )


class ExtentMap(ctypes.Structure):
    """``daos_iom_t``"""

    _fields_ = (
        ("type", c_int),
        ("capacity", c_uint32),
        ("count", c_uint32),
        ("flags", c_uint32),
        ("record_size", c_uint64),
        ("lowest", Extent),
        ("highest", Extent),
        ("extents", c_void_p),
    )


class ArrayRange(ctypes.Structure):
    """``daos_range_t``"""

    _fields_ = (("start", c_uint64), ("length", c_uint64))


class ArrayDescriptor(ctypes.Structure):
    """``daos_array_iod_t``"""

    _fields_ = (
        ("count", c_uint64),
        ("ranges", ctypes.POINTER(ArrayRange)),
        ("missing", c_uint64),
        ("found", c_uint64),
    )


class ArrayStatus(ctypes.Structure):
    """``daos_array_stbuf_t``"""

    _fields_ = (("size", c_uint64), ("epoch", c_uint64))


class MountAttributes(ctypes.Structure):
    """The start of ``dfs_attr_t``, and room for the rest to grow."""

    _fields_ = (("id", c_uint64), ("chunk_size", c_uint64), ("rest", c_uint64 * 126))
