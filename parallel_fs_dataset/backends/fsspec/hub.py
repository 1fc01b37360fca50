"""A repository on the Hugging Face Hub, within its quota of 500 to 1,000 API calls in 5 minutes.

One recursive call lists a thousand entries, where ``ls`` takes a call for each folder. Files are
fetched by their URLs, since the driver's ``open`` and ``info`` ask the API about each one, and
keep its answers for ever.
"""

from __future__ import generator_stop

import errno
import io
import itertools
import sys
from typing import Any, BinaryIO, Iterator, Optional, Tuple, Union

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    http_backoff,
)

from ...errors import system_error
from ...packed import DIRECTORY, FILE
from ..lister import Entries, Part, ScanRequest
from ..object_store.folders import Folders, folder_of
from ..reader import Progress, Range, Version, file_changed, no_progress
from ..remote.base import to_bytes, to_text
from ..remote.entries import Entry, pack_entries
from ..remote.ranged_file import FIRST_BLOCK, RANGE_NOT_SATISFIABLE, ranged_file
from .generic import FsspecStorage

_PIECE = 32 << 20  # of a large file, so that its read shows progress


class HubStorage(FsspecStorage):
    default_walkers = 1  # the listing is one chain of pages

    def _tree(self, request: ScanRequest) -> Iterator[Tuple[bytes, Entry]]:
        """Yield each entry below the root, with its folder."""
        root = self._fs.resolve_path(self._base)
        prefix = to_bytes(root.path_in_repo.strip("/") + "/").lstrip(b"/")
        items = self._fs._api.list_repo_tree(
            root.repo_id,
            root.path_in_repo.strip("/"),
            recursive=request.rules.max_depth != 1,
            revision=root.revision,
            repo_type=root.repo_type,
        )
        for item in items:
            request.heartbeat.beat()
            path, size = to_bytes(item.path), getattr(item, "size", None)
            if not path.startswith(prefix):  # the root's own entry
                if size is None:
                    continue
                raise system_error(errno.ENOTDIR)
            folder = folder_of(path[len(prefix) :])
            name = path[len(prefix) + len(folder) :]
            yield folder, Entry(name, DIRECTORY if size is None else FILE, size)

    def scan(
        self, directory: bytes, part: Any, request: ScanRequest
    ) -> Iterator[Union[Entries, Part]]:
        folders = Folders(b"", request.walks)
        with self._guard(directory):
            for folder, group in itertools.groupby(self._tree(request), lambda pair: pair[0]):
                if folders.pruned_at(folder) is not None:
                    continue
                entries = []
                for _, entry in group:
                    below = folder + entry.name + b"/"
                    if entry.kind == FILE or folders.pruned_at(below):  # the walker counts those
                        entries.append(entry)
                    else:
                        yield Entries(below, b"", b"")
                yield pack_entries(folder, entries)

    def _get(self, path: bytes, **headers: str) -> Any:
        root, file_system = self._fs.resolve_path(self._base), self._fs
        url = hf_hub_url(
            root.repo_id,
            f"{root.path_in_repo}/{to_text(path)}".strip("/"),
            repo_type=root.repo_type,
            revision=root.revision,
            endpoint=file_system.endpoint,
        )
        headers.update(build_hf_headers(token=file_system.token))
        reply = http_backoff("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        if reply.status_code != RANGE_NOT_SATISFIABLE:
            hf_raise_for_status(reply)
        return reply

    def version(self, path: bytes) -> Version:
        return Version(self._range(path, 0, 1)[1], 0)

    def _read_one(self, path: bytes, progress: Progress = no_progress) -> bytes:
        return self._read_between(path, 0, sys.maxsize, None, progress)

    def _read_range(self, wanted: Range, progress: Progress) -> bytes:
        path, start, length, version = wanted
        size = None if version is None else version.size
        contents = self._read_between(path, start, start + length, size, progress)
        if len(contents) != length:
            raise file_changed(self.path(path))
        return contents

    def _read_between(
        self, path: bytes, start: int, stop: int, size: Optional[int], progress: Progress
    ) -> bytes:
        """Read up to ``stop`` or the end. Every reply must state one size, ``size`` if given."""
        contents = io.BytesIO()
        while start < stop:
            piece, stated = self._range(path, start, min(_PIECE, stop - start))
            if size not in (None, stated) or (start < stated and not piece):
                raise file_changed(self.path(path))
            start, stop, size = start + contents.write(piece), min(stop, stated), stated
            progress()
        return contents.getvalue()

    def _range(self, path: bytes, offset: int, length: int) -> Tuple[bytes, int]:
        """Return the bytes, and the file's size."""
        with self._guard(path):
            wanted = {
                "Range": f"bytes={offset}-{offset + length - 1}",
                "Accept-Encoding": "identity",
            }
            reply = self._get(path, **wanted)
            if reply.status_code == 206:
                return reply.content, int(reply.headers["Content-Range"].rpartition("/")[2])
            whole = b"" if reply.status_code == RANGE_NOT_SATISFIABLE else reply.content
            return whole[offset : offset + length], len(whole)

    def open(self, path: bytes) -> BinaryIO:
        start, size = self._range(path, 0, FIRST_BLOCK)
        version = Version(size, 0)
        return ranged_file(
            self.path(path),
            size,
            lambda at, count: self.read(Range(path, at, count, version)),
            start,
        )
