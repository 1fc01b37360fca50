"""A DataLoader worker's memory, and the rivals that the other benchmarks of datasets share."""

import os
import zlib
from typing import Any, Callable, Dict, List, Tuple

from torch.utils.data import DataLoader, Dataset, IterableDataset

import parallel_fs_dataset as pfs

from .figures import Figures, amount
from .processes import in_new_process, private_bytes
from .timing import require
from .trees import tree

PLAIN = "open().read()"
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
    "Dataset": lambda *given, read: pfs.Dataset(*given, read=read, target="folder"),
    "stream": lambda *given, read: pfs.IterableDataset(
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


class WithGrowth:
    """Collates a batch into its checksum, and now and then its worker's growth since it began."""

    def __init__(self) -> None:
        self._start = self._batches = 0

    def begin(self, worker: int) -> None:
        self._start = private_bytes()

    def __call__(self, batch: List[Tuple[int, int]]) -> Tuple[int, int]:
        self._batches += 1
        return checksum(batch), private_bytes() - self._start if self._batches % 100 == 0 else 0


def epoch_of_paths(name: str, root: str) -> Tuple[int, int]:
    dataset, growth = RIVALS[name](root, len, read="path"), WithGrowth()
    options = {"collate_fn": growth, "worker_init_fn": growth.begin}
    checksums, grown = zip(*loader_of(dataset, 2, multiprocessing_context="fork", **options))
    return sum(checksums), max(grown)


def worker_growth() -> Figures:
    """Each rival gets a process of its own, so that none has the heap that another left."""
    checksums = set()
    for name in RIVALS:
        total, grown = in_new_process(epoch_of_paths, name, tree("wide"), interval=60).result
        checksums.add(total)
        label, most = ("a list of paths", None) if name == PLAIN else (name, 5)
        yield amount(f"worker's growth, {label}", grown / 1e6, "MB", most=most)
    require(len(checksums) == 1, "the samples differ")
