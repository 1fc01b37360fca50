"""Four ranks beside one, on slow storage.

Each rank may have the same few requests in flight, as a Lustre client may. A time runs from the
call until every rank has the index, so it includes connecting them.
"""

import functools
import importlib
import sys
from typing import Any, Callable, Dict, Optional, Tuple

import parallel_fs_dataset as pfs
from tests.support.s3 import slow_server
from tests.tools import ranks, slowfs

from .figures import Figure, Figures, ratio
from .listing import TITLES
from .settings import scaled
from .timing import race, require
from .trees import slow_mount, tree

SIZES = (4, 1)
CONCURRENCY = 4
MOUNT_MS, S3_MS = 5, 200

_groups: Dict[int, Any] = {}


def make_groups() -> None:
    importlib.import_module("parallel_fs_dataset.listing.distributed.run")  # not on the clock
    if "mpi4py.MPI" in sys.modules:
        world = sys.modules["mpi4py.MPI"].COMM_WORLD
        _groups.update({size: world.Split(world.rank < size) for size in SIZES})
    else:
        import torch.distributed as dist

        _groups.update({size: dist.new_group(list(range(size))) for size in SIZES})


def list_in_group(root: str, size: int, **options: Any) -> Tuple[int, int, str]:
    index = pfs.list_files(
        root, distributed=_groups[size], walkers=1, concurrency=CONCURRENCY, **options
    )
    return len(index), index.stats.directories, index[len(index) // 2]


def _listed(job: ranks.Job, root: str, size: int, **options: Any) -> Tuple[int, int, str]:
    answers = set(job.call(list_in_group, root, size, ranks=range(size), **options))
    agree = len(answers) == 1 and isinstance(next(iter(answers)), tuple)
    require(agree, f"the ranks answered {answers}")
    return answers.pop()


def _on_mount(job: ranks.Job, mount: slowfs.Mount, size: int) -> int:
    files, directories, _ = _listed(job, mount.path, size)
    opened = mount.requests()["opendir"]
    require(opened == directories, f"{size} rank(s) opened {opened} directories of {directories}")
    return files


def _compared(title: str, rival: Callable[[int], int], target: Optional[float]) -> Figure:
    rivals = {str(size): functools.partial(rival, size) for size in SIZES}
    seconds = race(rivals, rounds=3, once=["1"])
    return ratio(f"4 ranks, {title}", seconds["4"], "1 rank", seconds["1"], least=target)


def _mounts(job: ranks.Job, transport: str) -> Figures:
    job.call(make_groups)
    for name in ("wide", "lopsided"):
        with slow_mount(tree(name), MOUNT_MS) as mount:
            rival = functools.partial(_on_mount, job, mount)
            yield _compared(f"{transport}, {TITLES[name]}", rival, 3)


def mpi() -> Figures:
    with ranks.under_mpiexec(max(SIZES)) as job:
        yield from _mounts(job, "MPI")


def gloo() -> Figures:
    with ranks.under_torchrun(max(SIZES)) as job:
        yield from _mounts(job, "gloo")


def s3() -> Figures:
    with ranks.under_torchrun(max(SIZES)) as job, slow_server() as bucket:
        job.call(make_groups)
        in_bucket = functools.partial(_listed, job, bucket.url, storage_options=bucket.options)
        bucket.serve(f"{number // 50}/{number}" for number in range(500))
        in_bucket(max(SIZES))  # imports s3fs
        bucket.serve((f"{number:09d}.jpg" for number in range(scaled(200_000))), latency_ms=S3_MS)
        yield _compared("gloo, one S3 prefix", lambda size: in_bucket(size)[0], None)
