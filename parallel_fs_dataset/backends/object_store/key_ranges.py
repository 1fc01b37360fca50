"""List a directory's keys by range, one page a scan.

A listing starts as one range over the whole subtree. A page that comes back full may split the rest
of its range in two. Only a range's last page is partly wasted, so the requests are at most twice
those of a serial listing, and a small listing takes one.

A range skips over the folders that filters rule out. A directory is listed by folder instead, with
a delimiter, where that costs less, or where the server can do nothing else.
"""

from __future__ import generator_stop

import bisect
import errno
from typing import Callable, Iterator, List, NamedTuple, Optional, Tuple, Union

from ...errors import Message
from ..lister import Entries, Part, ScanRequest
from .folders import Folders, entries_of, folder_of
from .pages import Page, SeekRefused, bad_listing, in_order, without_high_characters
from .splitting import guess_split

_LAST_CHARACTER = "\U0010ffff".encode()
_AVOID_RANGES = "register a subclass of the driver with fsspec, which is listed folder by folder"
_FEW_FOLDERS = 32  # so few are requested in parallel, within one round trip
_MOST_FOLDERS_PER_PAGE = 8  # with more, a request for each costs more than a serial listing


class KeyRange(NamedTuple):
    """The keys in ``(after, end]``, relative to the directory. It means the same on any machine."""

    by_folder: bool = False
    after: Optional[bytes] = None
    end: Optional[bytes] = None
    token: Optional[str] = None  # the server's continuation token for the page after ``last``
    last: bytes = b""
    first_key: bytes = b""  # of the whole directory
    is_sorted: bool = True  # as the clouds promise of most buckets
    seeks: bool = True  # False where the server ignores, refuses or mishandles a key to start after
    seek_is_certain: bool = True  # False until a seek has worked, where servers often ignore it


# Its arguments are whether to list by folder, the key to start after, and the continuation token.
GetPage = Callable[[bool, bytes, str], Page]


class Scan:
    def __init__(self, get_page: GetPage, directory: bytes, request: ScanRequest) -> None:
        self._get_page = get_page
        self._directory = directory
        self._request = request

    def begin(
        self, is_sorted: bool, seek_is_certain: bool
    ) -> Optional[Iterator[Union[Entries, Part]]]:
        """Return None if the directory has no key at all, not even a marker."""
        span, page = self._first_page(
            KeyRange(is_sorted=is_sorted, seek_is_certain=seek_is_certain)
        )
        if not page.keys and not page.folders:
            return None
        span = span._replace(first_key=page.first)
        return self._results(span._replace(is_sorted=span.is_sorted and page.is_sorted), page)

    def resume(self, span: KeyRange) -> Iterator[Union[Entries, Part]]:
        span, page = self._next_page(span)
        floor = span.last if span.token else span.after if span.seeks else None
        goes_back = floor and page.keys and not in_order([floor, page.keys[0]])
        if span.is_sorted and (goes_back or not page.is_sorted):
            cause = "the server sent keys out of order, so ranges could miss some"
            raise OSError(errno.EPROTO, Message(cause, _AVOID_RANGES))
        return self._results(span, page)

    def _next_page(self, span: KeyRange) -> Tuple[KeyRange, Page]:
        """Return the range's next page, and the range with what that showed about seeking.

        Where seeking is in doubt, the second page is sought although there is a token for it. If
        that fails the token is used, so finding out costs one request.
        """
        if not (span.seeks and span.is_sorted) or (span.token and span.seek_is_certain):
            return span, self._page(span)
        seeking = span._replace(token=None, seek_is_certain=True)
        span = span._replace(seeks=False)
        try:
            page = self._page(seeking)
        except SeekRefused:
            return span, self._page(span)
        if page.first != span.first_key:
            return seeking, page
        return span, self._page(span) if span.token else page  # the server ignored the key

    def _page(self, span: KeyRange) -> Page:
        """Return the next page that is not empty, or the last page."""
        token = span.token
        while True:
            after = span.after if span.seeks and not token else None
            page = self._get_page(span.by_folder, after or b"", token or "")
            self._request.heartbeat.beat()
            if token and page.token == token:
                raise bad_listing("the same page twice")
            if page.keys or page.folders or not page.token:
                return page
            token = page.token

    def _first_page(self, flat: KeyRange) -> Tuple[KeyRange, Page]:
        by_folder = flat._replace(by_folder=True)
        if 0 < self._request.rules.max_depth <= self._directory.count(b"/") + 1:
            return by_folder, self._page(by_folder)
        try:
            page = self._page(flat)
        except PermissionError:  # a policy may allow one folder at a time, and no more
            return by_folder, self._page(by_folder)
        if not page.token:
            return flat, page
        if not (flat.is_sorted and page.is_sorted) or not page.seeks_flat:
            tops = {key.partition(b"/")[0] for key in page.keys if b"/" in key}
            if len(tops) > _MOST_FOLDERS_PER_PAGE and not self._pruned_at(page.last):
                return flat._replace(seeks=False), page
            by_folder = by_folder._replace(is_sorted=flat.is_sorted and page.is_sorted)
            return by_folder, self._page(by_folder)
        if self._request.prunes and self._pruned_at(page.last):
            # A flat listing pays a request for each large pruned folder, a walk for each kept one.
            top = self._page(by_folder)
            kept = sum(not self._pruned_at(folder) for folder in top.folders)
            if kept <= max(_FEW_FOLDERS, len(top.folders) - kept):
                return by_folder, top
        return flat, page

    def _pruned_at(self, path: bytes) -> Optional[bytes]:
        return Folders(self._directory, self._request.walks).pruned_at(folder_of(path))

    def _results(self, span: KeyRange, page: Page) -> Iterator[Union[Entries, Part]]:
        folders = Folders(self._directory, self._request.walks)
        yield from entries_of(page, span.after, span.end, folders)
        if not page.token:
            return
        if not span.is_sorted:
            yield Part(span._replace(token=page.token))
            return
        if span.end is not None and span.end <= page.last:
            return
        listed = max(without_high_characters(page.last), span.after or b"")
        rest = span._replace(after=listed, token=page.token, last=page.last)
        ends: List[Optional[bytes]] = [*self._splits(span, page), span.end]
        for end in ends:
            piece = self._past_pruned(rest._replace(end=end))
            if end is None or (piece.after or b"") < end:
                yield Part(piece)
            rest = rest._replace(after=end, token=None, last=b"")

    def _past_pruned(self, span: KeyRange) -> KeyRange:
        after = span.after or b""
        pruned = None if span.by_folder else self._pruned_at(after)
        if (
            not pruned
            or not (span.seeks and span.seek_is_certain)
            or pruned + _LAST_CHARACTER <= after
        ):
            return span
        return span._replace(after=pruned + _LAST_CHARACTER, token=None, last=b"")

    def _splits(self, span: KeyRange, page: Page) -> List[bytes]:
        if not (span.seeks and span.seek_is_certain):
            return []
        split_hints = [] if span.by_folder else self._split_hints(page.last, span.end)
        if split_hints:
            # Split only once until seeking is known to work. If the server ignores it, every
            # range reads the listing from the start.
            return split_hints if span.after and not span.token else split_hints[:1]
        if not self._request.others_idle or (not span.by_folder and self._pruned_at(page.last)):
            return []
        names = sorted(page.keys + page.folders)
        cut = guess_split(names, span.after or b"", span.end, span.first_key)
        if cut and span.by_folder:
            cut = cut.partition(b"/")[0]
        cut = without_high_characters(cut or b"")
        return [cut] if page.last < cut else []

    def _split_hints(self, after: bytes, end: Optional[bytes]) -> List[bytes]:
        split_hints, directory = self._request.split_hints, self._directory
        start = bisect.bisect_right(split_hints, directory + after)
        stop = bisect.bisect_left(split_hints, directory + (b"\xff" if end is None else end))
        keys = (path[len(directory) :] for path in split_hints[start:stop])
        return [key for key in keys if key == without_high_characters(key)]
