"""Time 1, 2 and 4 ranks on slow storage: python -m benchmarks.ranks [mpi] [gloo] [s3]

It needs root for the mount, mpi4py and MPICH for mpi, torch for gloo, and torch and s3fs for s3.
Each rank may have the same few requests in flight, as a Lustre client may. A time runs from the
call until every rank has the index, so it includes connecting them.
"""

import functools
import importlib
import os
import sys
import tempfile
from typing import Any, Callable, Dict, Tuple

import parallel_fs_dataset as pfs
from tests.support.s3 import slow_server
from tests.tools import ranks, slowfs

from .timing import print_ratios, race
from .trees import tree

SIZES = (4, 2, 1)
CONCURRENCY = 4
MOUNT_MS, S3_MS = 5, 200
S3_KEYS = 200_000
LAUNCHERS = {"mpi": ranks.under_mpiexec, "gloo": ranks.under_torchrun, "s3": ranks.under_torchrun}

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


def listed(job: ranks.Job, root: str, size: int, **options: Any) -> Tuple[int, int, str]:
    answers = set(job.call(list_in_group, root, size, ranks=range(size), **options))
    if len(answers) != 1 or not isinstance(next(iter(answers)), tuple):
        raise SystemExit(f"the ranks answered {answers}")
    return answers.pop()


def on_mount(job: ranks.Job, mount: slowfs.Mount, size: int) -> int:
    files, directories, _ = listed(job, mount.path, size)
    opened = mount.requests()["opendir"]
    if opened != directories:
        raise SystemExit(f"{size} rank(s) opened {opened:,} directories of {directories:,}")
    return files


def compare(title: str, rival: Callable[[int], int]) -> None:
    rivals = {f"{size} rank(s)": functools.partial(rival, size) for size in SIZES}
    print_ratios(title, race(rivals, rounds=1), "4 rank(s)")


def time_mounts(job: ranks.Job, transport: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = slowfs.build(folder)
        for name in ("wide", "lopsided"):
            with slowfs.mounted(program, tree(name), MOUNT_MS) as mount:
                title = f"{transport}: {name}, {MOUNT_MS} ms a request, each directory opened once"
                compare(title, functools.partial(on_mount, job, mount))


def time_s3(job: ranks.Job) -> None:
    with slow_server() as bucket:
        in_bucket = functools.partial(listed, job, bucket.url, storage_options=bucket.options)
        bucket.serve(f"{number // 50}/{number}" for number in range(500))
        in_bucket(max(SIZES))  # imports s3fs
        bucket.serve((f"{number:09d}.jpg" for number in range(S3_KEYS)), latency_ms=S3_MS)
        title = f"gloo: one S3 prefix of {S3_KEYS:,} keys, {S3_MS} ms a request"
        compare(title, lambda size: in_bucket(size)[0])


def main() -> None:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for part in sys.argv[1:] or LAUNCHERS:
        with LAUNCHERS[part](max(SIZES)) as job:
            job.call(make_groups)
            if part == "s3":
                time_s3(job)
            else:
                time_mounts(job, part)


if __name__ == "__main__":
    from benchmarks import ranks as importable  # the ranks cannot find a function of __main__

    importable.main()
