"""A DataLoader worker's memory, beside a plain list of paths: python -m benchmarks.loading

The other benchmarks of datasets share these rivals.
"""

import multiprocessing
import os
import zlib
from typing import Any, Callable, Dict, List, Tuple

from torch.utils.data import DataLoader, Dataset, IterableDataset

import parallel_fs_dataset as pfs

from .memory import _field
from .trees import tree

PLAIN = "plain list of paths"
BATCH_SIZE = 128


class PlainDataset(Dataset):
    """What people write by hand."""

    def __init__(self, root: str, transform: Callable[[Any], int], read: str) -> None:
        self.transform, self.read = transform, read
        self.samples = [
            (os.path.join(root, folder, name), target)
            for target, folder in enumerate(sorted(os.listdir(root)))
            for name in sorted(os.listdir(os.path.join(root, folder)))
        ]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, position: int) -> Tuple[int, int]:
        path, target = self.samples[position]
        if self.read == "path":
            return self.transform(path), target
        with open(path, "rb") as file:
            return self.transform(file.read()), target


RIVALS: Dict[str, Callable[..., Any]] = {
    "pfs.Dataset": lambda *given, read: pfs.Dataset(*given, read=read, target="folder"),
    "pfs.IterableDataset": lambda *given, read: pfs.IterableDataset(
        *given, read=read, target="folder", shuffle=True, batch_size=BATCH_SIZE
    ),
    PLAIN: PlainDataset,
}


def ends(contents: bytes) -> int:
    return zlib.crc32(contents[:16] + contents[-16:], len(contents))


def checksum(batch: List[Tuple[int, int]]) -> int:
    return sum(sample * (target + 1) for sample, target in batch)


def loader_of(dataset: Any, workers: int, **options: Any) -> DataLoader:
    if isinstance(dataset, IterableDataset):
        dataset.set_epoch(int.from_bytes(os.urandom(4), "big"))
    shuffle = not isinstance(dataset, IterableDataset)
    return DataLoader(dataset, BATCH_SIZE, shuffle, num_workers=workers, **options)


def private_bytes() -> int:
    return _field("/proc/self/smaps_rollup", "Private_Dirty")


class WithGrowth:
    """Collates a batch into its checksum, and now and then its worker's growth since it began."""

    def __init__(self) -> None:
        self._start = self._batches = 0

    def begin(self, worker: int) -> None:
        self._start = private_bytes()

    def __call__(self, batch: List[Tuple[int, int]]) -> Tuple[int, int]:
        self._batches += 1
        return checksum(batch), private_bytes() - self._start if self._batches % 100 == 0 else 0


def _epoch_of_paths(name: str, sender: Any) -> None:
    dataset, growth = RIVALS[name](tree("wide"), len, read="path"), WithGrowth()
    options = {"collate_fn": growth, "worker_init_fn": growth.begin}
    checksums, grown = zip(*loader_of(dataset, 2, multiprocessing_context="fork", **options))
    sender.send((sum(checksums), max(grown)))


def main() -> None:
    """Each rival gets a process of its own, so that none has the heap that another left."""
    context, checksums = multiprocessing.get_context("fork"), set()
    print("\na forked worker's private memory: growth in an epoch of 1,000,000 paths")
    for name in RIVALS:
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            child = context.Process(target=_epoch_of_paths, args=(name, sender))
            child.start()
        total, grown = receiver.recv()
        child.join()
        checksums.add(total)
        print(f"  {name:<22} {grown / 1e6:9.1f} MB", flush=True)
    if len(checksums) != 1:
        raise SystemExit("the samples differ")


if __name__ == "__main__":
    main()
