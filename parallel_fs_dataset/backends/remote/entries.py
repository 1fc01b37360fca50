"""Turn the file information of any driver into packed entries."""

import calendar
import datetime
import email.utils
import errno
import re
from typing import Any, Callable, Dict, Iterable, Mapping, NamedTuple, Optional, Tuple

from ...packed import (
    BROKEN_LINK,
    DIRECTORY,
    FAILED,
    FILE,
    GONE,
    LINK,
    LINKED_DIRECTORY,
    OTHER,
    pack,
    pack_numbers,
    unpack,
)
from ...system.clock import SECOND
from ...system.heartbeat import Heartbeat
from ..lister import Entries
from ..reader import Version

_TIME_FIELDS = ["mtime", "LastModified", "last_modified", "updated", "modify", "Last-Modified"]
# ISO 8601, or FTP's form of it without punctuation.
_TIME = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)(?:\.(\d+))?(?:Z|([+-]\d\d):?(\d\d))?"
)


class Entry(NamedTuple):
    name: bytes
    kind: int
    size: Optional[int] = None
    mtime: Optional[int] = None

    @property
    def version(self) -> Version:
        return Version(self.size or 0, self.mtime or 0)


def nanoseconds(time: Any) -> Optional[int]:
    """Read a time in any of the usual forms. One without a zone is in UTC."""
    if isinstance(time, (int, float)):
        return round(time * 10**6) * 1000
    if isinstance(time, datetime.datetime):
        return calendar.timegm(time.utctimetuple()) * SECOND + time.microsecond * 1000
    if not isinstance(time, str):
        return None
    match = _TIME.fullmatch(time)
    if not match:
        fields = email.utils.parsedate_tz(time)
        return email.utils.mktime_tz(fields) * SECOND if fields else None
    *clock, fraction, hours, minutes = match.groups("0")
    ahead = int(hours) * 3600 + int(minutes) * (-60 if hours.startswith("-") else 60)
    seconds = calendar.timegm(tuple(map(int, clock))) - ahead
    return seconds * SECOND + int(fraction[:9].ljust(9, "0"))


def entry_from_info(name: bytes, info: Mapping[str, Any]) -> Entry:
    """Read one item of ``ls(detail=True)``."""
    type_name = str(info.get("type", "file")).lower()
    if type_name == "directory" or (type_name == "file" and str(info["name"]).endswith("/")):
        kind = DIRECTORY
    elif type_name == "file":
        kind = FILE
    else:
        kind = LINK if "link" in type_name or info.get("islink") else OTHER
    size = info.get("size")
    times = (info[field] for field in _TIME_FIELDS if info.get(field) is not None)
    time = next(times, info.get("created"))
    return Entry(name, kind, None if size is None else int(size), nanoseconds(time))


def pack_entries(directory: bytes, entries: Iterable[Entry]) -> Entries:
    """Pack entries. Sizes and times are kept only if every file has them."""
    entries = list(entries)
    files = [entry for entry in entries if entry.kind == FILE]
    sized = all(entry.size is not None for entry in files)
    timed = sized and all(entry.mtime is not None for entry in files)
    return Entries(
        directory,
        pack(entry.name for entry in entries),
        bytes(entry.kind for entry in entries),
        pack_numbers(entry.size or 0 for entry in entries) if sized else b"",
        pack_numbers(entry.mtime or 0 for entry in entries) if timed else b"",
    )


def described(
    run: Entries, stat: Callable[[bytes], Entry], heartbeat: Heartbeat
) -> Tuple[Entries, Dict[int, OSError]]:
    """Do the work of ``Lister.stat_entries``, given a ``stat`` that follows links."""
    entries, errors = [], {}
    for at, (name, kind) in enumerate(zip(unpack(run.names), run.kinds)):
        try:
            entry = stat(run.directory + name)._replace(name=name)
            if kind == LINK and entry.kind == DIRECTORY:
                entry = entry._replace(kind=LINKED_DIRECTORY)
        except OSError as error:
            if kind == LINK and error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                entry, errors[at] = Entry(name, BROKEN_LINK), error
            elif error.errno == errno.ENOENT:
                entry = Entry(name, GONE)
            else:
                entry, errors[at] = Entry(name, FAILED), error
        entries.append(entry)
        heartbeat.beat()
    return pack_entries(run.directory, entries), errors
