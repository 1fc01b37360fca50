"""Every benchmark that needs no special server, and what each one needs of the machine.

A benchmark is named MODULE.FUNCTION, and the function yields figures.
"""

import importlib.util
import os
from typing import List, Optional

from tests.tools import slowfs
from tests.tools.filesystems import sandbox

from . import settings
from .peers import program

# A benchmark can run without the needs that end in "?". Those without torch come first: torch is
# imported only once, and makes every later fork slower.
NEEDS = {
    "listing.wide": "cc fsspec fd? bfs?",
    "listing.shapes": "fd? bfs?",
    "listing.options": "fd bfs?",
    "listing.pure_python": "fd? bfs?",
    "listing.mount": "fd mount",
    "refresh.shapes": "fd",
    "command.whole_process": "fd? bfs?",
    "memory.while_listing": "",
    "filesystems.nfs": "Nfs",
    "filesystems.moosefs": "MooseFs",
    "s3.one_prefix": "s3fs s5cmd? rclone?",
    "s3.many_prefixes": "s3fs s5cmd? rclone?",
    "s3.shapes": "s3fs s5cmd?",
    "s3.beside_s3fs": "s3fs",
    "clouds.gcs": "gcsfs",
    "clouds.gcs_past_the_cap": "gcsfs",
    "shards.index": "",
    "shards.zips": "fsspec release?",
    "shards.requests": "gcsfs",
    "samples.grouping": "numpy",
    "samples.lookups": "numpy release?",
    "samples.tenfold": "numpy",
    "manifests.ten_million": "numpy",
    "manifests.forms": "numpy",
    "ranks.mpi": "mpi4py mpiexec mount",
    "scale.streamed": "",
    "listing.cold": "fd root",
    "listing.large_parent": "torch fd? bfs?",
    "ranks.gloo": "torch mount",
    "ranks.s3": "torch s3fs",
    "scale.one_process": "torch",
    "scale.two_nodes": "torch",
    "scale.long_names": "torch",
    "reading.warm": "torch cc",
    "reading.cold": "torch cc",
    "reading.mount": "torch mount",
    "reading.local_cache": "torch mount",
    "reading.long_epoch": "torch",
    "loading.worker_growth": "torch",
    "samples.memory": "torch",
    "shards.epoch": "torch webdataset",
    "shards.compressed": "torch",
    "clouds.shuffled": "torch s3fs obstore",
    "clouds.stream": "torch s3fs obstore",
    "imagefolder.build": "torch torchvision",
    "imagefolder.memory": "torch torchvision",
    "imagefolder.on_disk": "torch torchvision",
    "imagefolder.on_mount": "torch torchvision mount",
}
_PROGRAMS = ("bfs", "cc", "fd", "mpiexec", "rclone", "s5cmd")


def _obstacle(need: str) -> Optional[str]:
    if need == "root":
        return "it needs root" if os.geteuid() else None
    if need == "mount":
        return slowfs.obstacle()
    if need == "release":
        return None if settings.release else "no --release was given"
    if need in ("Nfs", "MooseFs"):
        return sandbox.obstacle(need)
    found = program(need) if need in _PROGRAMS else importlib.util.find_spec(need)
    return None if found else f"{need} is not installed"


def obstacles(name: str, optional: bool = False) -> List[str]:
    """Say why the benchmark cannot run or, with ``optional``, why it lacks a peer."""
    needs = [need for need in NEEDS[name].split() if need.endswith("?") == optional]
    return list(filter(None, (_obstacle(need.rstrip("?")) for need in needs)))
