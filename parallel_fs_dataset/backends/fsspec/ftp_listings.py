"""Parse the lines of an FTP listing. One that is not understood is an error, and never skipped."""

import errno
import re
from typing import Optional

from ...errors import Message
from ...packed import DIRECTORY, FILE, LINK, OTHER
from ..remote.base import to_bytes
from ..remote.entries import Entry, nanoseconds

# LIST has no standard form. These are those of ``ls -l`` and of DOS, which nearly all servers use.
_UNIX = re.compile(
    r"(?P<kind>[-bcdlps])[-rwxsStTlL]{9}\S*\s.*?(?P<size>\d+)\s+"
    r"(?:(?:[^\W\d]\S*\s+\d\d?|\d\d?\.?\s+[^\W\d]\S*)\s+(?:\d\d?:\d\d(?::\d\d)?|\d{4})"
    r"|\d{4}-\d\d-\d\d\s+\d\d:\d\d(?::\d\d)?) (?P<name>.+)"
)
_DOS = re.compile(
    r"\d\d-\d\d-\d{2,4}\s+\d\d:\d\d(?:[AP]M)?\s+(?:<DIR>\s+|(?P<size>\d+) )(?P<name>.+)"
)
_TOTAL = re.compile(r"total \S+")
_UNIX_KINDS = {"-": FILE, "d": DIRECTORY, "l": LINK}
_FACT_KINDS = {"file": FILE, "dir": DIRECTORY}


def _not_understood(line: str) -> OSError:
    cause = f"cannot parse the line {line[:200]!r} of the server's listing"
    return OSError(errno.EPROTO, Message(cause, "enable MLSD on the server, or use a manifest"))


def _entry(
    name: str, kind: int, size: Optional[str], time: Optional[str] = None
) -> Optional[Entry]:
    name = name.rstrip("/").rpartition("/")[2]  # some servers give whole paths
    if name in ("", ".", ".."):
        return None
    return Entry(to_bytes(name), kind, int(size) if size else None, nanoseconds(time))


def parse_mlsd(line: str) -> Optional[Entry]:
    """Read a line as RFC 3659 defines it. Return None for the folder itself and its parent."""
    text, _, name = line.partition(" ")
    facts = {key.lower(): value for key, _, value in (f.partition("=") for f in text.split(";"))}
    said = facts.get("type", "").lower()
    if not said or not name or not facts.get("size", "0").isdecimal():
        raise _not_understood(line)
    if said in ("cdir", "pdir"):
        return None
    kind = _FACT_KINDS.get(said, LINK if "link" in said else OTHER)
    return _entry(name, kind, facts.get("size"), facts.get("modify"))


def parse_list(line: str) -> Optional[Entry]:
    """Read a line of LIST. Its times have no zone, and often no year, so they are left out."""
    unix, dos = _UNIX.fullmatch(line), _DOS.fullmatch(line)
    if unix:
        kind = _UNIX_KINDS.get(unix["kind"], OTHER)
        name = unix["name"].partition(" -> ")[0] if kind == LINK else unix["name"]
        return _entry(name, kind, unix["size"])
    if dos:
        return _entry(dos["name"], FILE if dos["size"] else DIRECTORY, dos["size"])
    if _TOTAL.fullmatch(line):
        return None
    raise _not_understood(line)
