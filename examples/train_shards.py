"""Train from tar shards on 2 ranks, get killed, and resume on 3: python examples/train_shards.py

It makes its own shards, in WebDataset's layout, and starts its own ranks. In a real job, torchrun
starts them, and ``train`` is all that you need.
"""

import io
import multiprocessing
import os
import signal
import tarfile
import tempfile
from typing import Dict, List, Optional, Tuple

import torch
import torch.distributed as dist
from PIL import Image
from quickstart import decode
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import parallel_fs_dataset as pfs

COLOURS = ("red", "green", "blue")
BATCH_SIZE, SAVE_EVERY = 8, 6


def make_shards(folder: str) -> None:
    os.mkdir(folder)
    for shard in range(4):
        with tarfile.open(os.path.join(folder, f"{shard:03d}.tar"), "w") as tar:
            for number in range(60):
                image = io.BytesIO()
                Image.new("RGB", (32, 32), COLOURS[number % 3]).save(image, "JPEG")
                for field, data in [("jpg", image.getvalue()), ("cls", b"%d" % (number % 3))]:
                    member = tarfile.TarInfo(f"{number:04d}.{field}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def to_tensors(sample: Dict[str, bytes]) -> Tuple[torch.Tensor, int, bytes]:
    return decode(sample["jpg"]).flatten(), int(sample["cls"]), sample["__key__"]


def train(folder: str, killed_at_step: Optional[int]) -> None:
    # The ranks index the shards between them. After the restart, the cache spares them that.
    cache, checkpoint = os.path.join(folder, "shards.idx"), os.path.join(folder, "checkpoint.pt")
    index = pfs.list_files(folder + "/shards", archives=True, cache=cache, distributed=True)
    stream = pfs.IterableDataset(index.group(), to_tensors, shuffle=True, batch_size=BATCH_SIZE)

    model, consumed = torch.nn.Linear(3 * 32 * 32, len(COLOURS)), 0
    if os.path.exists(checkpoint):
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        consumed = saved["consumed"]
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

    stream.set_epoch(0, start=consumed)  # all that a checkpoint needs of the data is this count
    unsaved: List[str] = []
    for step, (images, labels, keys) in enumerate(DataLoader(stream, BATCH_SIZE), 1):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(parallel(images), labels).backward()
        optimizer.step()
        consumed += len(labels) * dist.get_world_size()
        unsaved += keys
        if step % SAVE_EVERY == 0:
            if dist.get_rank() == 0:
                torch.save({"model": model.state_dict(), "consumed": consumed}, checkpoint + ".new")
                os.replace(checkpoint + ".new", checkpoint)
            note_trained(folder, unsaved)
        if step == killed_at_step:
            dist.barrier()
            os.kill(os.getpid(), signal.SIGKILL)
    note_trained(folder, unsaved)


def note_trained(folder: str, keys: List[str]) -> None:
    """Move the keys into a log of the samples that the saved model has seen."""
    with open(os.path.join(folder, "trained.txt"), "a") as log:
        log.write("".join(key + "\n" for key in keys))
    keys.clear()


def be_rank(rank: int, ranks: int, folder: str, killed_at_step: Optional[int]) -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", f"file://{folder}/ranks-{ranks}", rank=rank, world_size=ranks)
    train(folder, killed_at_step)
    dist.destroy_process_group()


def run_job(ranks: int, folder: str, killed_at_step: Optional[int] = None) -> List[str]:
    """Return the keys of all the samples that have been trained on so far."""
    start = multiprocessing.get_context("fork").Process
    job = [start(target=be_rank, args=(n, ranks, folder, killed_at_step)) for n in range(ranks)]
    for process in job:
        process.start()
    for process in job:
        process.join()
    with open(os.path.join(folder, "trained.txt")) as log:
        return log.read().split()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_shards(folder + "/shards")
        keys = run_job(2, folder, killed_at_step=SAVE_EVERY + 2)
        print(f"2 ranks were killed, with {len(keys)} samples in their last checkpoint")
        keys = run_job(3, folder)
        print(f"3 ranks ended the epoch: {len(keys)} samples, {len(set(keys))} of them distinct")


if __name__ == "__main__":
    main()
