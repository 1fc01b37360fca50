"""List and read the loopback mocks of GCS and S3, through a gateway that spoils requests."""

import contextlib
import functools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Dict, Iterator

import botocore.session
import gcsfs  # noqa: F401 - imported once, before the runners are forked
import s3fs  # noqa: F401
from fsspec.asyn import get_loop

import parallel_fs_dataset as pfs
from tests.support.archives import below
from tests.support.clouds import gateway_server, mock_server
from tests.support.s3 import slow_server
from tests.tools.gateway import RANDOM_FAULTS

from .archives import FORMATS, shuffled
from .epochs import epoch, made_up_files
from .reading import SHORT_TIMEOUT
from .runner import Round

_LOOP_THREADS = 4
_PASSING = [*RANDOM_FAULTS, "chunked", "no-ranges"]
# With these options, a request that has stalled is given up and made again after a second.
_QUICK_TO_RETRY: Dict[str, Dict[str, Any]] = {
    "s3": {"config_kwargs": {"read_timeout": 1}},
    "gs": {"requests_timeout": 1},
}


def _passing_faults(chance: random.Random, requests: int) -> Dict[str, str]:
    return {str(chance.randint(1, requests)): chance.choice(_PASSING) for _ in range(3)}


def _round(
    on_gcs: Callable[..., Any],
    on_s3: Callable[..., Any],
    gateway: Callable[..., Any],
    chance: random.Random,
    folder: str,
) -> str:
    """S3 has few rounds, because making its client takes as long as several other rounds."""
    files, page_size = made_up_files(chance, most=16), chance.randint(2, 20)
    kind = chance.choices(["s3", "objects", "archive"], [1, 5, 4])[0]
    if kind == "s3":
        files = {key: key.encode() for key in files}
        stored = on_s3(files, page_size=page_size)
    elif kind == "objects":
        stored = on_gcs(files, name="bucket", page_size=page_size)
    else:
        name = chance.choice(list(FORMATS))
        stored = on_gcs({name: FORMATS[name](shuffled(files, chance))}, name="bucket")
        files = below(name, files)

    faults, is_refused = _passing_faults(chance, 8), chance.random() < 0.1
    if is_refused:
        faults[f"{chance.randint(1, 3)}+"] = "403"
    bucket = gateway(stored, faults=faults)
    try:
        index = pfs.list_files(
            bucket.url,
            storage_options={**bucket.options, **_QUICK_TO_RETRY[bucket.protocol]},
            archives=kind == "archive",
            walkers=chance.choices([0, 1], [9, 1])[0],
            stat=chance.random() < 0.5,
        )
    except PermissionError as error:
        assert is_refused and error.filename.startswith(bucket.url)
        return type(error).__name__
    assert list(index.relpaths()) == list(files)

    gateway(stored, faults=_passing_faults(chance, len(files)))
    options = {"local_cache": folder} if chance.random() < 0.2 else {}
    if chance.random() < 0.6:
        return epoch(index, chance, files, **options)
    lasting = chance.choice(["403", "404", *RANDOM_FAULTS])
    go_down = functools.partial(gateway, stored, faults={f"{chance.randint(1, 4)}+": lasting})
    try:
        return epoch(index, chance, files, files, go_down, read_timeout=SHORT_TIMEOUT, **options)
    finally:
        gateway(stored)  # A thread that has been given up ends when its request does.


def _start_event_loop() -> None:
    """fsspec's loop and its executor last as long as the process, so they are no round's leak."""
    executor, all_started = ThreadPoolExecutor(_LOOP_THREADS), threading.Barrier(_LOOP_THREADS)
    list(executor.map(all_started.wait, [None] * _LOOP_THREADS))
    get_loop().set_default_executor(executor)


@contextlib.contextmanager
def prepared(home: str) -> Iterator[Round]:
    # Otherwise each S3 client would spend 0.3 s reading botocore's JSON.
    botocore.session.create_loader = functools.lru_cache(None)(botocore.session.create_loader)
    with mock_server("gs") as on_gcs, slow_server() as s3, gateway_server() as gateway:
        _start_event_loop()
        yield functools.partial(_round, on_gcs, s3.serve, gateway)
