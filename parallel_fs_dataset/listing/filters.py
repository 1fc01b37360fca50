"""Decide from names and kinds alone what is wanted, so that nothing unwanted costs a request."""

import functools
import itertools
import re
from typing import Iterator, List, Optional

from ..backends.archives.naming import archives_among
from ..backends.lister import Entries
from ..packed import (
    ARCHIVE,
    BROKEN_LINK,
    DIRECTORY,
    FAILED,
    FILE,
    HIDDEN,
    LINK,
    LINKED_DIRECTORY,
    OTHER,
    PRUNED,
    REJECTED,
    UNKNOWN,
    NameRules,
    encode_path,
    pack,
    screen_names,
    unpack,
)
from . import globs
from .options import Selection

_NOT_A_FILE = re.compile(b"[^%c]" % FILE)
_FILE_IF_SET = bytes.maketrans(b"\0\1", bytes([REJECTED, FILE]))
_AS_FILES = bytes.maketrans(bytes([OTHER, BROKEN_LINK]), bytes([FILE, FILE]))
_TOO_DEEP = bytes.maketrans(bytes([DIRECTORY, LINKED_DIRECTORY]), bytes([PRUNED, PRUNED]))
_FOLDERS_AS_FILES = bytes.maketrans(
    bytes([DIRECTORY, LINKED_DIRECTORY, FILE]), bytes([FILE, FILE, REJECTED])
)


@functools.lru_cache(maxsize=None)
def table_for(*kinds: int) -> bytes:
    """Return the ``translate`` table that turns kinds into a mask of these."""
    return bytes(value in kinds for value in range(256))


@functools.lru_cache(maxsize=None)
def all_but(*kinds: int) -> bytes:
    return bytes(value for value in range(256) if value not in kinds)


def _casings(extension: str) -> Iterator[bytes]:
    """The scanner folds only ASCII, so give it each casing of the other letters."""
    choices = [{letter} if ord(letter) < 128 else {letter, letter.upper()} for letter in extension]
    for letters in itertools.product(*choices):
        yield "".join(letters).encode("utf-8", "surrogateescape").lower()


class Filters:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        # A C locale leaves bytes escaped, and their case untouched.
        extensions = [
            globs.as_text(extension.encode("utf-8", "surrogateescape")).lower()
            for extension in selection.extensions
        ]
        self._suffixes = tuple(sorted(itertools.chain.from_iterable(map(_casings, extensions))))
        self.rules = NameRules(
            selection.hidden,
            pack(self._suffixes),
            selection.trust_extensions,
            1 if selection.folders_as_files else selection.max_depth or 0,
        )
        self._only_folders = set(map(encode_path, selection.only_folders))
        self._matches = bool(selection.include or selection.exclude)
        # True where ``rules`` alone cannot decide. ``only_folders`` acts as a glob on the root.
        self.has_globs = self._matches or bool(self._only_folders) or selection.folders_as_files
        self.prunes = self.has_globs or selection.max_depth is not None
        if self._matches:
            self._excluded = globs.GlobSet(selection.exclude)
            self._included = globs.GlobSet(selection.include or ["*"])
            self._leads_to_included = globs.leading_to(selection.include or ["*"]).match

    def glob_program(self) -> Optional[bytes]:
        """Return the patterns for the fast walk, or None if it cannot apply these filters."""
        selection = self._selection
        if self._only_folders or selection.folders_as_files:
            return None
        if not self._matches:
            return b""
        from .glob_program import compile_globs

        return compile_globs(selection.include or ["*"], selection.exclude)

    def screen(self, entries: Entries) -> bytes:
        """Return the entries' kinds, with HIDDEN, REJECTED or PRUNED for what is not wanted."""
        if self._selection.archives:
            return self.screen_with_archives(entries, archives_among(entries.names, entries.kinds))
        return self._screen_and_choose_folders(entries)

    def screen_with_archives(self, entries: Entries, archives: List[int]) -> bytes:
        """Judge the files at these positions as directories. Those that pass become ARCHIVE."""
        if not archives:
            return self._screen_and_choose_folders(entries)
        kinds = bytearray(entries.kinds)
        for at in archives:
            kinds[at] = DIRECTORY
        kinds[:] = self._screen_and_choose_folders(entries._replace(kinds=bytes(kinds)))
        for at in archives:
            if kinds[at] == DIRECTORY:
                kinds[at] = ARCHIVE
        return bytes(kinds)

    def _screen_and_choose_folders(self, entries: Entries) -> bytes:
        kinds = self._screen(entries)
        if self._only_folders and not entries.directory:
            pairs = zip(unpack(entries.names), kinds)
            return bytes(kind if name in self._only_folders else PRUNED for name, kind in pairs)
        return kinds.translate(_FOLDERS_AS_FILES) if self._selection.folders_as_files else kinds

    def _screen(self, entries: Entries) -> bytes:
        kinds = (
            entries.kinds.translate(_AS_FILES)
            if self._selection.all_but_directories
            else entries.kinds
        )
        kinds = screen_names(entries.names, kinds, self.rules)
        if 0 < (self._selection.max_depth or 0) <= entries.directory.count(b"/") + 1:
            kinds = kinds.translate(_TOO_DEEP)
        if not self._matches and BROKEN_LINK not in kinds:
            return kinds
        directory = globs.as_text(entries.directory)
        names = globs.as_text(entries.names).split("\0")[:-1]
        judged = bytearray(self._judge_as_files(directory, names) if self._matches else kinds)
        for other in _NOT_A_FILE.finditer(kinds):
            at = other.start()
            judged[at] = self._judge(directory + names[at], kinds[at])
        return bytes(judged)

    def _judge_as_files(self, directory: str, names: List[str]) -> bytes:
        """Masks are combined as long integers, which takes no step of Python for each name."""
        included, excluded = (
            int.from_bytes(glob_set.among(directory, names), "big")
            for glob_set in (self._included, self._excluded)
        )
        return (included & ~excluded).to_bytes(len(names), "big").translate(_FILE_IF_SET)

    def _judge(self, path: str, kind: int) -> int:
        if kind in (DIRECTORY, LINKED_DIRECTORY):
            return kind if self._wants_directory(path + "/") else PRUNED
        if kind in (LINK, UNKNOWN, FAILED):
            return kind if self._wants_file(path) or self._wants_directory(path + "/") else REJECTED
        if kind == BROKEN_LINK:
            return kind if self._may_be_missed(path) else REJECTED
        return kind

    def _wants_file(self, path: str) -> bool:
        return not self._matches or bool(self._included.has(path) and not self._excluded.has(path))

    def _wants_directory(self, path: str) -> bool:
        if not self._matches:
            return True
        return bool(self._leads_to_included(path) and not self._excluded.has(path))

    def _may_be_missed(self, path: str) -> bool:
        """Tell whether a dangling link may have led to something wanted, such as a class."""
        name = path.rpartition("/")[2].encode("utf-8", "surrogateescape").lower()
        if self._suffixes and b"." in name[1:] and not name.endswith(self._suffixes):
            return False
        return not (self._matches and self._excluded.has(path + "/"))

    def walks(self, directory: bytes) -> bool:
        return self.judge_directory(directory) == DIRECTORY

    def judge_directory(self, directory: bytes) -> int:
        """Judge a directory that a flat scan reached directly: DIRECTORY, HIDDEN or PRUNED."""
        components = directory.replace(b"/", b"\0")
        kinds = bytes([DIRECTORY]) * components.count(0)
        if HIDDEN in screen_names(components, kinds, self.rules):
            return HIDDEN
        if 0 < self.rules.max_depth <= len(kinds):
            return PRUNED
        if self._only_folders and directory.partition(b"/")[0] not in self._only_folders:
            return PRUNED
        return self._judge(globs.as_text(directory[:-1]), DIRECTORY)
