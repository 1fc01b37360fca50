"""``local_cache``: copies of what was read, on the node's own disk.

    FOLDER/pfsd-UID/ab/cdef...   a file's contents and its seal, named by a hash of where it lies
    FOLDER/pfsd-UID/ledger       how many bytes the copies take

Only its user can enter ``pfsd-UID``. A seal binds a copy to its contents and to the file's version,
so one that is cut short, damaged or out of date is a miss. Nothing is evicted: under a shuffle,
keeping a fixed part of the files gives the most hits. Any trouble costs only speed.
"""

import hashlib
import os
import time
import weakref
from binascii import hexlify
from typing import Any, Callable, List, MutableMapping, Optional, Sequence, Tuple

from ..backends.posix.seals import SealedReader
from ..backends.posix.storage import absolute
from ..backends.reader import Outcome
from ..errors import message_of
from ..system.per_process import PerProcess
from ..system.shared_memory import SharedBytes
from ..system.user_warnings import warn
from .attempts import call
from .cache_writer import CacheWriter, Copy
from .lanes import start_in_lane
from .pending import Deadline, Finished, Gathered, Mapped, Pending
from .versions import UNKNOWN

_WARNED, _WRITTEN = range(2)  # flags that workers share with their parent
_REST_SECONDS = 10  # without writing, after a write has failed or found no room

_caches: "MutableMapping[Tuple[str, Optional[int]], LocalCache]" = weakref.WeakValueDictionary()


def cache_in(folder: str, size: Optional[int]) -> "LocalCache":
    """Datasets that name one cache share it, and so its one warning."""
    key = absolute(folder), size
    return _caches.get(key) or _caches.setdefault(key, LocalCache(*key, SharedBytes.zeros(2)))


class LocalCache:
    def __init__(self, folder: str, size: Optional[int], flags: SharedBytes) -> None:
        self._folder, self._size, self._flags = folder, size, flags
        self._own_folder = os.path.join(folder, f"pfsd-{os.geteuid()}")
        self._reader = SealedReader(self._own_folder + "/")
        self._writer: PerProcess[CacheWriter] = PerProcess()
        self._stalled = False
        self._rests_until = 0.0

    def __reduce__(self) -> Tuple[Any, ...]:
        return LocalCache, (self._folder, self._size, self._flags)

    def start(
        self,
        location: str,
        paths: List[bytes],
        tags: List[int],
        fetch: Callable[[Sequence[int]], Pending],
        limit: float,
        timeout: float,
    ) -> Pending:
        """Read the copies now, and start ``fetch`` for the slots that have none."""
        if self._stalled:
            return fetch(range(len(paths)))
        names = _names(location, paths)
        reads = self._reader.start_sealed(names, tags, limit) or start_in_lane(
            self._reader, self._reader.requests(names, tags), limit
        )
        if reads.complete:
            return Finished(reads.finish())
        if not Deadline(timeout).wait(reads.wait, reads.progress):
            reads.give_up()
            self._stall(timeout)
            return fetch(range(len(paths)))
        outcomes = reads.finish()
        missing = [at for at, outcome in enumerate(outcomes) if isinstance(outcome, Exception)]
        if not missing:
            return Finished(outcomes)

        def store(fetched: List[Outcome]) -> List[Outcome]:
            copies = [
                Copy(names[at], contents, tags[at])
                for at, contents in zip(missing, fetched)
                if isinstance(contents, bytes) and tags[at] != UNKNOWN
            ]
            if copies and not self._stalled and time.monotonic() >= self._rests_until:
                self._write(copies, timeout)
            return fetched

        return Gathered(outcomes, [(missing, Mapped(fetch(missing), store))])

    def _write(self, copies: List[Copy], timeout: float) -> None:
        writer = self._writer.get(lambda: CacheWriter(os.fsencode(self._own_folder), self._size))
        flags = self._flags.memory

        def write() -> Tuple[bool, bool]:
            return writer.exists(), writer.write(copies)

        try:
            was_there, all_fit = call(write, self._folder, timeout, is_transient=lambda _: False)
        except TimeoutError:
            self._stall(timeout)
            return
        except OSError as error:
            self._rests_until = time.monotonic() + _REST_SECONDS
            self._warn(f"cannot be written ({message_of(error).cause})", "check the folder")
            return
        if flags[_WRITTEN] and not was_there:
            self._warn("was removed while in use", "it is being filled again")
        flags[_WRITTEN] = True
        if not all_fit:
            self._rests_until = time.monotonic() + _REST_SECONDS
            room = "free some of its disk" if self._size is None else "raise local_cache_size="
            self._warn("is full", f"{room} to keep more")

    def _stall(self, timeout: float) -> None:
        self._stalled = True
        self._warn(f"gave no answer for {timeout:g} s", "check its disk")

    def _warn(self, trouble: str, advice: str) -> None:
        if not self._flags.memory[_WARNED]:
            self._flags.memory[_WARNED] = True
            warn(
                f"local_cache {self._folder!r} {trouble}, so files that it lacks are read from"
                f" the storage; {advice}"
            )


def _names(location: str, paths: List[bytes]) -> List[bytes]:
    """Write 16 bytes of each hash in hex. A slash and a NUL take the place of two of the digits."""
    place, blake2s = os.fsencode(location) + b"\0", hashlib.blake2s
    names = bytearray(hexlify(b"".join([blake2s(place + path).digest()[:16] for path in paths])))
    names[2::32], names[31::32] = b"/" * len(paths), b"\0" * len(paths)
    return bytes(names[:-1]).split(b"\0")
