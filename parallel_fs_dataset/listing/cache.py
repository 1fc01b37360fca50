"""Keep a listing in a file, and start the next one from it.

A cache is never the reason for a wrong index or a lost file. One that was listed in another way
is not used, one that is damaged is made anew, and a file that is not ours is not replaced. It is
written last and atomically, so it needs no lock. It may be on a mount that has died, so it is
touched only under the watchdog.
"""

import contextlib
import errno
import json
import logging
import os
import time
from typing import Callable, Optional, TypeVar

from ..backends.base import Storage
from ..backends.remote_file import RemoteFile
from ..errors import IndexFormatError, ListingStalledError, Message, message_of
from ..index import IndexView
from ..index.file_format import frame
from ..index.file_format.loading import IndexFile, NotAnIndexError, is_index_file
from ..index.file_format.saving import save
from ..system import kernel
from ..system.user_warnings import warn
from .cache_place import is_listed, would_list
from .options import Options, Selection

logger = logging.getLogger("parallel_fs_dataset")

# Lower than for other index files, which people copy over one another. A cache is written by this
# package, which never does so in place.
_MAP_FROM = 1 << 23

T = TypeVar("T")


class CacheNotWrittenWarning(UserWarning):
    """The listing is whole, and the next one cannot start from it."""


def through_cache(
    storage: Storage, options: Options, walk: Callable[[Optional[IndexView]], IndexView]
) -> IndexView:
    """Give ``walk`` the cached listing, if there is one, and keep the listing that it returns."""
    started = time.monotonic()
    cache = _Cache(storage, options)
    index = cache.load()
    if index is None or options.refresh != "never":
        cache.check_place()
        index = walk(index)
        cache.store(index)
    return index.replace(stats=index.stats._replace(seconds=time.monotonic() - started))


def key_for(storage: Storage, selection: Selection) -> str:
    """Digest all that decides what a listing holds.

    Options at their defaults are left out, so that adding an option invalidates no cache.
    """
    import hashlib

    defaults = Selection()._asdict()
    chosen = {name: value for name, value in selection._asdict().items() if value != defaults[name]}
    text = json.dumps([storage.location, chosen], sort_keys=True, ensure_ascii=False)
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()


class _Cache:
    def __init__(self, storage: Storage, options: Options) -> None:
        self._storage = storage
        self._options = options
        self._key = key_for(storage, options.selection)
        given = options.cache if isinstance(options.cache, str) else _own_path(self._key)
        self._file = frame.file_at(given, options.storage_options or storage.options, storage.root)
        self._path = str(self._file)
        self._name = f"{options.cache_noun} {self._path!r}"
        self._loaded: Optional[IndexView] = None
        self._foreign: Optional[IndexFile] = None  # what ``save`` left at the path
        self._real_paths = {self._path}
        self._may_write = True

    def load(self) -> Optional[IndexView]:
        """Return the previous listing, if there is one of this kind and ``refresh`` allows it."""
        saved = self._read()
        if saved is None:
            return None
        if saved.cache_key is None:
            self._foreign = saved
        if saved.cache_key != self._key:
            logger.info("%r is of another root or other options; listing anew", self._path)
            return None
        if self._options.refresh == "all":
            return None
        self._loaded = index = saved.index(self._storage)
        return index.replace(stats=index.stats._replace(directories_read=0, seconds=0.0))

    def check_place(self) -> None:
        if would_list(self._storage, self._options, self._real_paths):
            raise self._inside_dataset()

    def _inside_dataset(self) -> ValueError:
        cause = f"{self._name} would be one of the dataset's files"
        return ValueError(Message(cause, "keep it outside the root, or exclude it"))

    def store(self, index: IndexView) -> None:
        if self._loaded is not None and _alike(self._loaded, index):
            return
        if is_listed(index, self._path, self._options.stall_timeout):
            raise self._inside_dataset()
        if not self._may_write or (self._foreign and not self._may_replace(self._foreign, index)):
            return
        try:
            self._watched(lambda beat: self._write(index, beat))
        except (OSError, ValueError) as error:
            self._warn_unwritten("write", error)

    def _may_replace(self, file: IndexFile, index: IndexView) -> bool:
        """A saved index may be a selection that took work, so it goes only if nothing is lost."""
        saved = file.index(self._storage)
        holds_more = saved.columns or saved.table.sections.keys() - index.table.sections.keys() - {
            "stamps"
        }
        cause = f"{self._path!r} is a saved index and not a cache"
        if not holds_more and (file.root, saved.fingerprint()) == (index.root, index.fingerprint()):
            warn(Message(cause, "a new listing of the same files replaces it"))
            return True
        cause += ", and it differs from this listing, so it is kept and the listing is not"
        advice = f"name another file for {self._options.cache_noun}, or remove this one"
        warn(Message(cause, advice), CacheNotWrittenWarning)
        return False

    def _read(self) -> Optional[IndexFile]:
        try:
            return self._watched(self._open)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except NotAnIndexError:
            raise NotAnIndexError(
                f"{self._path!r} is not a saved index, so it will not be overwritten;"
                f" name another file for {self._options.cache_noun}, or remove this one"
            ) from None
        except IsADirectoryError:
            cause = Message("a cache is a file and not a folder", "name a file in it")
            raise IsADirectoryError(errno.EISDIR, cause, self._path) from None
        except (frame.NewerFormatError, ListingStalledError):
            raise
        except IndexFormatError as error:
            warn(Message(message_of(error).cause, "listing anew to rebuild it"))
        except OSError as error:
            self._may_write = False  # it could be anybody's file
            self._warn_unwritten("read", error)
        return None

    def _open(self, beat: frame.Beat) -> IndexFile:
        is_local = isinstance(self._file, str)
        if is_local:
            self._real_paths = {os.path.abspath(self._path), os.path.realpath(self._path)}
        if self._path.endswith("/"):
            raise IsADirectoryError
        path = kernel.path(self._path)
        if is_local and os.path.isfile(path) and not os.path.getsize(path):
            raise IndexFormatError(Message(f"{self._name} is empty", "make it anew"))
        return IndexFile(self._file, _MAP_FROM, beat)

    def _write(self, index: IndexView, beat: frame.Beat) -> None:
        path = kernel.path(self._path)
        if isinstance(self._file, RemoteFile):
            with contextlib.suppress(FileNotFoundError):
                if not frame.starts_with_magic(self._file.start()):
                    raise FileExistsError(errno.EEXIST, "another file has taken its place")
        elif not os.path.exists(path):
            private = self._options.cache is True
            os.makedirs(os.path.dirname(path) or ".", 0o700 if private else 0o777, exist_ok=True)
        elif os.path.getsize(path) and not is_index_file(path):
            raise FileExistsError(errno.EEXIST, "another file has taken its place")
        save(index, self._file, self._key, beat)

    def _warn_unwritten(self, action: str, error: Exception) -> None:
        cause = message_of(error).cause
        warn(
            f"cannot {action} {self._name}: {cause}; the listing is not kept,"
            " so put that right, or name another file",
            CacheNotWrittenWarning,
        )

    def _watched(self, action: Callable[[frame.Beat], T]) -> T:
        return frame.watching(self._file, self._options.stall_timeout, action)


def _own_path(key: str) -> str:
    folder = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(folder):
        folder = "~/.cache"
    # The name is the same for every format, so that caches of earlier releases are still found.
    return os.path.join(folder, "parallel_fs_dataset", f"{key[:32]}.v1.pfsidx")


def _alike(old: IndexView, new: IndexView) -> bool:
    """Tell whether the two listings are equal, so that saving the new one is needless."""
    notes = [
        (index.stats.hidden, index.left_out._replace(example=b""), list(map(str, index.errors)))
        for index in (old, new)
    ]
    if notes[0] != notes[1]:
        return False
    ours, theirs = old.table.sections, new.table.sections
    sizes = {name: len(data) for name, data in ours.items()}
    return ours is theirs or (
        sizes == {name: len(data) for name, data in theirs.items()}
        and all(
            one.tobytes() == other.tobytes()
            for name in sorted(sizes, key=sizes.__getitem__)
            for one, other in zip(frame.chunks(ours[name]), frame.chunks(theirs[name]))
        )
    )
