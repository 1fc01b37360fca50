"""Find this process's rank and worker number, and catch set-ups that would lose data."""

import sys
from multiprocessing import context
from types import FrameType
from typing import Any, Optional

from ..system.launchers import launch, torch_launch
from ..system.user_warnings import warn
from .order import Partition
from .pytorch import torch


def rank_in_group() -> Optional[Partition]:
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return Partition(distributed.get_rank(), distributed.get_world_size())
    return None


def worker_in_loader() -> Partition:
    worker = torch.utils.data.get_worker_info()
    return Partition() if worker is None else Partition(worker.id, worker.num_workers)


def pickle_stays_in_rank() -> bool:
    """Tell whether what is being pickled is for a child that is starting, or is a worker's own."""
    return (
        context.get_spawning_popen() is not None or torch.utils.data.get_worker_info() is not None
    )


def warn_if_launched_as_a_rank() -> None:
    place = next((each for each in (launch(), torch_launch()) if each and each.has_company), None)
    if place is not None:
        size = place.size or "MPI.COMM_WORLD.size"
        warn(
            f"{place}, but there is no process group, so each rank gets all files;"
            f" pass rank={place.rank}, world_size={size} (world_size=1 for no sharding),"
            " or call init_process_group first"
        )


def refuse_second_sharding() -> None:
    """Raise if the caller is one of Accelerate's two wrappers that split an iterable by rank.

    Each calls ``set_epoch`` on every rank as a pass begins, and leaves no other trace.
    """
    frame: Optional[FrameType] = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            wrapper: Any = frame.f_locals.get("self")
            splits = type(wrapper).__name__ in ("IterableDatasetShard", "DataLoaderDispatcher")
            if splits and getattr(getattr(wrapper, "state", wrapper), "num_processes", 1) > 1:
                raise RuntimeError(
                    "Accelerate's prepare() would shard this IterableDataset a second time and lose"
                    " samples; leave its DataLoader unprepared, pass world_size=1, or use Dataset"
                )
        frame = frame.f_back
