"""The way to a bucket: a client in each process, and blocking calls on it that are tried again."""

import errno
import os
import time
from typing import Awaitable, Callable, Optional, Type, TypeVar

from fsspec.asyn import sync

from ...system.per_process import PerProcess
from ...system.retry import Retries
from ..reader import TRANSIENT
from ..remote.address import Address
from ..remote.connection import detach_from_parent
from ..remote.errors import Guard
from .client import Client

T = TypeVar("T")

PAUSES = tuple(0.05 * 2**attempt for attempt in range(9))  # 25 s in all


class Connection:
    def __init__(self, address: Address, cloud: Type[Client]) -> None:
        self._address, self._cloud = address, cloud
        self._clients: PerProcess[Client] = PerProcess(cloud.close)

    def url(self, path: bytes) -> str:
        name = os.fsdecode(path[:-1] if path.endswith(b"/") else path)
        return self._address.prefix + name if path else self._address.root

    def close(self) -> None:
        self._clients.drop()

    def guard(self, path: bytes) -> Guard:
        return Guard(self.url(path), self._address.secrets, self._cloud.diagnose)

    def client(self) -> Client:
        """Return this process's client. The first call blocks, so it must not run on the loop."""
        return self._clients.get(self._connect)

    def client_if_connected(self) -> Optional[Client]:
        return self._clients.peek()

    def _connect(self) -> Client:
        detach_from_parent()
        client = self._cloud(self._address.connect(), self._address)
        sync(client.loop, client.start)
        return client

    def is_transient(self, error: Exception) -> bool:
        """An endpoint that has never answered is more likely to be wrong than to be restarting."""
        code, client = getattr(error, "errno", None), self.client_if_connected()
        has_answered = client is not None and client.has_answered
        return code in TRANSIENT or (code == errno.EHOSTUNREACH and has_answered)

    def run(self, path: bytes, call: Callable[[Client], Awaitable[T]], retry: bool = True) -> T:
        """Wait for a call about one path, trying it again after a transient error."""
        retries = Retries(PAUSES * retry, self.is_transient)
        while True:
            with retries, self.guard(path):
                client = self.client()
                result: T = sync(client.loop, call, client)
                return result
            time.sleep(retries.pause)
