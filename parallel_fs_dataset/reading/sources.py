"""Turn a chunk of files into requests to their storage, or to the local cache."""

import abc
import bisect
import functools
from typing import (
    TYPE_CHECKING,
    BinaryIO,
    Callable,
    Dict,
    Generic,
    Hashable,
    Iterable,
    Iterator,
    List,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
    cast,
)

from ..backends.base import Storage
from ..backends.reader import Outcome
from ..index.view import IndexView
from ..packed import numbers_in
from ..system.shared_memory import SharedBytes
from .attempts import call, start_reads
from .pending import Gathered, Mapped, Pending, timed_out
from .versions import UNKNOWN, ask_tags, tag_of, tags_of

if TYPE_CHECKING:
    from .cache import LocalCache
    from .members import Fetch, MemberReader

Key = TypeVar("Key")
Kind = TypeVar("Kind", bound=Hashable)


def member_reader(view: IndexView) -> "Optional[MemberReader]":
    """Return the reader for a view that has members of archives."""
    storage = view.storage
    lists_itself = cast(object, storage.lister) is storage
    # A cache in front of zip:// or tar:// keeps members by their paths, so it must be given those.
    if not view.table.archive_count or (storage.container and not lists_itself):
        return None
    from .members import MemberReader

    return MemberReader(storage, view.table)


def _take(numbers: Sequence[int], places: List[int]) -> List[int]:
    return [numbers[at] for at in places]


def _slots_by(kinds: Iterable[Kind]) -> Dict[Kind, List[int]]:
    slots: Dict[Kind, List[int]] = {}
    for at, kind in enumerate(kinds):
        slots.setdefault(kind, []).append(at)
    return slots


class Source(abc.ABC, Generic[Key]):
    storages: List[Storage]

    @abc.abstractmethod
    def path(self, key: Key) -> str: ...

    @abc.abstractmethod
    def start(self, keys: List[Key], limit: float, timeout: float) -> Pending: ...

    @abc.abstractmethod
    def open(self, key: Key, timeout: float) -> BinaryIO: ...

    def read_at_once(self, key: Key) -> Optional[bytes]:
        """A short cut for one file in the page cache, where a chunk's set-up would cost more."""
        return None

    def sizes(self, keys: List[Key]) -> Optional[List[int]]:
        """Return the files' sizes, if the index has them all."""
        return None

    def close(self, disconnects: Callable[[Storage], bool]) -> None:
        for storage in self.storages:
            storage.reader.stop_threads()
            if disconnects(storage):
                storage.close()


class _OneStorage(Source[Key]):
    def __init__(self, storage: Storage, cache: "Optional[LocalCache]") -> None:
        self.storages = [storage]
        self._storage = storage
        self._cache = cache
        self._location = storage.location if cache else ""

    @abc.abstractmethod
    def _relatives(self, keys: List[Key]) -> List[bytes]: ...

    def path(self, key: Key) -> str:
        return self._storage.path(self._relatives([key])[0])

    def open(self, key: Key, timeout: float) -> BinaryIO:
        reader, (relative,) = self._storage.reader, self._relatives([key])
        if reader.opens_at_once(relative):
            return reader.open(relative)
        return call(lambda: reader.open(relative), self.path(key), timeout, reader.is_transient)

    def start(self, keys: List[Key], limit: float, timeout: float) -> Pending:
        if self._cache is None:
            return self._start_uncached(keys, limit, timeout)
        relatives = self._relatives(keys)
        tags = self._known_tags(keys)
        if UNKNOWN in tags:
            failed = ask_tags(self._storage.reader, relatives, tags, timeout)
            self._keep_tags(keys, tags)
            if failed:
                return failed

        def fetch(slots: Sequence[int]) -> Pending:
            return self._start_uncached([keys[at] for at in slots], limit, timeout)

        return self._cache.start(self._location, relatives, tags, fetch, limit, timeout)

    def _start_uncached(self, keys: List[Key], limit: float, timeout: float) -> Pending:
        return start_reads(self._storage.reader, self._relatives(keys), limit, timeout)

    def _known_tags(self, keys: List[Key]) -> List[int]:
        return [UNKNOWN] * len(keys)

    def _keep_tags(self, keys: List[Key], tags: List[int]) -> None:
        pass


class PathSource(_OneStorage[bytes]):
    def _relatives(self, keys: List[bytes]) -> List[bytes]:
        return keys


class ViewSource(_OneStorage[int]):
    """Its keys are positions."""

    def __init__(self, view: IndexView, cache: "Optional[LocalCache]") -> None:
        super().__init__(view.storage, cache)
        self._view = view
        self._members = member_reader(view)
        self._rows_are_keys = isinstance(view.selection, range) and view.rows == range(len(view))
        # What the storage says of a file's version is shared with workers, so it is asked once.
        self._asked: Optional[SharedBytes] = None
        if cache is not None and None in map(view.table.column, ("sizes", "mtimes")) and len(view):
            self._asked = SharedBytes.zeros(8 * len(view))

    def read_at_once(self, key: int) -> Optional[bytes]:
        if self._cache is not None or self._members is not None:
            return None
        return self._storage.reader.read_at_once(self._relatives([key])[0])

    def _rows(self, keys: List[int]) -> List[int]:
        return keys if self._rows_are_keys else _take(self._view.rows, keys)

    def _column(self, name: str, rows: List[int]) -> Optional[List[int]]:
        column = self._view.table.column(name)
        return None if column is None else _take(numbers_in(column), rows)

    def _relatives(self, keys: List[int]) -> List[bytes]:
        return self._view.table.packed_paths_at(self._rows(keys))[:-1].split(b"\0")

    def sizes(self, keys: List[int]) -> Optional[List[int]]:
        if self._view.table.column("sizes") is None:
            return None
        sizes = self._column("sizes", self._rows(keys))
        return sizes if sizes and min(sizes) >= 0 else None

    def open(self, key: int, timeout: float) -> BinaryIO:
        if self._members is None:
            return super().open(key, timeout)
        opener = functools.partial(self._members.open_row, self._view.rows[key])
        return call(opener, self.path(key), timeout, self._storage.reader.is_transient)

    def close(self, disconnects: Callable[[Storage], bool]) -> None:
        if self._members is not None:
            self._members.close()
        super().close(disconnects)

    def _start_uncached(self, keys: List[int], limit: float, timeout: float) -> Pending:
        if self._members is None:
            return super()._start_uncached(keys, limit, timeout)
        fetches = self._members.plan(self._rows(keys))
        parts = [
            (slots, start_reads(reader, [fetches[at].request for at in slots], limit, timeout))
            for reader, slots in _slots_by(fetch.reader for fetch in fetches).items()
        ]
        fetched = parts[0][1] if len(parts) == 1 else Gathered([None] * len(fetches), parts)
        return Mapped(fetched, functools.partial(_unpacked, fetches))

    def _known_tags(self, keys: List[int]) -> List[int]:
        rows = self._rows(keys)
        if self._asked is None:
            tags = tags_of(self._column("sizes", rows) or [], self._column("mtimes", rows) or [])
        else:
            with memoryview(self._asked.memory).cast("Q") as asked:
                tags = [asked[key] for key in keys]
        if self._members is None:
            return tags
        versions = map(self._members.version_of, rows)
        return [own if held is None else tag_of(held) for own, held in zip(tags, versions)]

    def _keep_tags(self, keys: List[int], tags: List[int]) -> None:
        if self._asked is not None:
            with memoryview(self._asked.memory).cast("Q") as asked:
                for key, tag in zip(keys, tags):
                    asked[key] = tag


def _unpacked(fetches: "List[Fetch]", fetched: List[Outcome]) -> List[Outcome]:
    outcomes: List[Outcome] = []
    for fetch, outcome in zip(fetches, fetched):
        if isinstance(outcome, bytes) and fetch.unpack is not None:
            outcomes += fetch.unpack(outcome)
        else:  # files that shared a failed request are asked for singly, to find whose error it is
            outcomes.append(outcome if fetch.files == 1 or timed_out(outcome) else None)
            outcomes += [None] * (fetch.files - 1)
    return outcomes


class JoinedSource(Source[int]):
    """Several sources end to end."""

    def __init__(self, sources: Sequence[ViewSource], starts: Sequence[int]) -> None:
        self.storages = list({id(one): one for s in sources for one in s.storages}.values())
        self._sources = sources
        self._starts = starts

    def _number_of(self, key: int) -> int:
        return bisect.bisect_right(self._starts, key) - 1

    def path(self, key: int) -> str:
        number = self._number_of(key)
        return self._sources[number].path(key - self._starts[number])

    def open(self, key: int, timeout: float) -> BinaryIO:
        number = self._number_of(key)
        return self._sources[number].open(key - self._starts[number], timeout)

    def read_at_once(self, key: int) -> Optional[bytes]:
        number = self._number_of(key)
        return self._sources[number].read_at_once(key - self._starts[number])

    def _parts(self, keys: List[int]) -> Iterator[Tuple[ViewSource, List[int], List[int]]]:
        for number, slots in _slots_by(map(self._number_of, keys)).items():
            yield self._sources[number], slots, [keys[at] - self._starts[number] for at in slots]

    def sizes(self, keys: List[int]) -> Optional[List[int]]:
        sizes = [0] * len(keys)
        for source, slots, positions in self._parts(keys):
            known = source.sizes(positions)
            if known is None:
                return None
            for at, size in zip(slots, known):
                sizes[at] = size
        return sizes

    def start(self, keys: List[int], limit: float, timeout: float) -> Pending:
        parts = [
            (slots, source.start(positions, limit, timeout))
            for source, slots, positions in self._parts(keys)
        ]
        return Gathered([None] * len(keys), parts)

    def close(self, disconnects: Callable[[Storage], bool]) -> None:
        for source in self._sources:
            source.close(disconnects)
