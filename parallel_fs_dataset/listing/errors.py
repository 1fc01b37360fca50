"""Give each listing error its path, its cause and a next step."""

import errno
import os
import re

from ..backends.archives.naming import has_archive_name
from ..errors import Message, Text, explain, message_of, option, text
from ..index import IndexView

TRANSIENT = (errno.ESTALE, errno.EINTR, errno.EAGAIN)

_OR_SKIP = Text('exclude it, or pass on_list_error="skip"', "exclude it, or pass --skip-errors")
_CHECK_THE_PATH = "check the path, and that its storage is mounted"
_ADVICE = {
    errno.EACCES: "fix its permissions",
    errno.EPERM: "fix its permissions",
    errno.ENOENT: "it went missing during the listing, so list again",
    errno.ENAMETOOLONG: "shorten the path",
    errno.ELOOP: "use fewer links in the path",
    errno.EMFILE: text("raise ulimit -n, lower {}", option("concurrency")),
    errno.ENFILE: text("lower {}", option("concurrency")),
}
_NO_FOLDER = Text(
    "the root must be a folder; FileIndex.load opens a saved index, and from_manifest a list",
    "the root must be a folder",
)
_ADVICE_AT_ROOT = {errno.ENOENT: _CHECK_THE_PATH, errno.ENOTDIR: _NO_FOLDER}
ARCHIVE_ADVICE = text("to list an archive as a folder, pass {}", option("archives", True))
_NO_GLOB = text("a root is never a glob: give its folder, and the pattern as {}", option("include"))
LOST = Message(
    "its folder lists it, but it cannot be found",
    text("check the file system for lost objects, {}", _OR_SKIP),
)


def explain_failure(error: OSError, path: str, at_root: bool, dangling: bool) -> OSError:
    """Complete a walker's error in place."""
    code = explain(error, path).errno or errno.EIO
    advice = _ADVICE.get(code, "check the storage")
    if dangling:
        error.strerror = f"link that leads nowhere ({message_of(error).cause})"
        advice = "repair or remove it"
    if not at_root:
        return explain(error, path, text("{}, {}", advice, _OR_SKIP))
    if code == errno.ENOTDIR and has_archive_name(os.fsencode(path)):
        return explain(error, path, ARCHIVE_ADVICE)
    if code == errno.ENOTDIR and any(map(has_archive_name, os.fsencode(path).split(b"/"))):
        return explain(
            error, path, "give a folder in an archive as zip://FOLDER::ARCHIVE, or tar://"
        )
    is_glob = code == errno.ENOENT and re.search(r"[*?\[{]", path)
    return explain(error, path, _NO_GLOB if is_glob else _ADVICE_AT_ROOT.get(code, advice))


def nothing_found(index: IndexView) -> FileNotFoundError:
    """Say what an empty index's listing saw, and what it filtered out."""
    left_out, stats = index.left_out, index.stats
    example = f" (such as {os.fsdecode(left_out.example)!r})" if left_out.example else ""
    globs = text("{} or {} rule out", option("include"), option("exclude"))
    links = Text("follow_symlinks=True follows", "--no-follow-symlinks leaves out")
    cause, advice = Text(f"no file found in {stats.directories:,} folder(s)"), _CHECK_THE_PATH
    lead = "leaving out "
    for count, reason in [
        (left_out.files, text("file(s) that {}, {}{}", option("extensions"), globs, example)),
        (left_out.directories, text("folder(s) that {}, {}", option("max_depth"), globs)),
        (stats.hidden, text("hidden name(s), which {} lists", option("hidden", True))),
        (left_out.links, text("link(s), which {}", links)),
        (len(index.errors), "path(s) skipped after an error"),
    ]:
        if count:
            cause = text("{}, {}{} {}", cause, lead, f"{count:,}", reason)
            lead, advice = "", "loosen those options"
    if has_archive_name(left_out.example):
        advice = ARCHIVE_ADVICE
    return FileNotFoundError(errno.ENOENT, Message(cause, advice), index.root)
