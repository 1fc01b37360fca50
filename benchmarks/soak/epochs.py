"""Read an index in one of the ways that users do, and check every sample and every error."""

import collections
import contextlib
import itertools
import os
import random
from typing import Any, Callable, Collection, Dict, Iterator, List, Mapping, Tuple, Union

from torch.utils.data import DataLoader

import parallel_fs_dataset as pfs
from parallel_fs_dataset import Dataset, IterableDataset

# Each way yields the position that it asked for and what it got. It ends at an error, or yields it.
Reads = Iterator[Tuple[int, Union[bytes, OSError]]]
Files = Dict[str, bytes]


def made_up_files(chance: random.Random, most: int = 48) -> Files:
    """Return paths in index order, with contents that differ. A few are empty or large."""
    files = {}
    for number in range(chance.randint(2, most)):
        largest = chance.choices([0, 100, 5000, 300_000], [2, 75, 22.7, 0.3])[0]
        size = chance.randint(largest // 2, largest)
        contents = chance.getrandbits(8 * size + 8).to_bytes(size + 1, "big")[:size]
        files[f"{number // 20}/{number:03d}.bin"] = contents
    return files


def write(root: str, files: Mapping[str, bytes]) -> str:
    for path, contents in files.items():
        os.makedirs(os.path.dirname(f"{root}/{path}"), exist_ok=True)
        with open(f"{root}/{path}", "wb") as file:
            file.write(contents)
    return root


def _order(index: pfs.FileIndex, chance: random.Random) -> List[int]:
    positions = range(len(index))
    return chance.choice([list(positions), chance.sample(positions, len(positions))])


def _read_many(index: pfs.FileIndex, chance: random.Random, **options: Any) -> Reads:
    order = _order(index, chance)
    contents = index.read_many(order, **options)
    for position in order:
        try:
            yield position, next(contents)
        except OSError as error:
            yield position, error


def _one_by_one(index: pfs.FileIndex, chance: random.Random, **options: Any) -> Reads:
    dataset = Dataset(index, **options)
    for position in _order(index, chance):
        try:
            yield position, dataset[position]
        except OSError as error:
            yield position, error


def _from_loader(dataset: Any, chance: random.Random, size: int, **options: Any) -> Reads:
    workers = chance.choices([0, 1, 2], [10, 1, 1])[0]
    for batch in DataLoader(dataset, size, num_workers=workers, collate_fn=list, **options):
        for contents, position in batch:
            yield int(position), contents


def _batches(index: pfs.FileIndex, chance: random.Random, **options: Any) -> Reads:
    dataset = Dataset(index, target=range(len(index)), **options)
    return _from_loader(dataset, chance, chance.randint(1, 32), sampler=_order(index, chance))


def _stream(index: pfs.FileIndex, chance: random.Random, **options: Any) -> Reads:
    size = chance.randint(1, 32)
    options.update(shuffle=chance.random() < 0.5, seed=chance.randrange(100), batch_size=size)
    dataset = IterableDataset(index, target=range(len(index)), **options)
    return _from_loader(dataset, chance, size)


def epoch(
    index: pfs.FileIndex,
    chance: random.Random,
    expected: Mapping[str, bytes],
    may_fail: Collection[str] = (),
    fault: Callable[[], None] = lambda: None,
    **options: Any,
) -> str:
    """Return "right", "abandoned" or the name of an error, and raise if anything was wrong.

    ``fault`` is called once, at a random point. Only the files in ``may_fail`` may then raise, and
    an error must name its file or the archive of that file. ``options`` are those of a dataset.
    """
    ways = [_one_by_one, _batches, _stream] + [_read_many] * ("local_cache" not in options)
    paths = list(index.relpaths())
    fault_at = chance.choice([0, chance.randrange(len(paths))])
    wanted = chance.choices([len(paths) + 1, chance.randint(fault_at + 1, len(paths))], [5, 1])[0]
    seen, outcome = collections.Counter(), "right" if wanted > len(paths) else "abandoned"

    def check(error: OSError, suspects: Collection[str]) -> str:
        # A DataLoader keeps only the text of a worker's error.
        text = str(error.filename or error)
        archives = [path.rpartition("/")[0].rpartition("/")[0] for path in suspects]
        if not any(name and name in text for name in [*suspects, *archives]):
            raise AssertionError("this error has no cause, or names the wrong file") from error
        return type(error).__name__

    if fault_at == 0:
        fault()
    reads = chance.choice(ways)(index, chance, **options)
    with contextlib.closing(reads):
        try:
            for count, (position, got) in enumerate(itertools.islice(reads, wanted), 1):
                path = paths[position]
                seen[path] += 1
                if isinstance(got, OSError):
                    outcome = check(got, [path] if path in may_fail else [])
                    if isinstance(got, TimeoutError):
                        return outcome  # Each further file might take as long.
                else:
                    assert got == expected[path], f"{path} has the wrong contents"
                if count == fault_at:
                    fault()
        except OSError as error:
            return check(error, may_fail)
    assert max(seen.values()) == 1, "a file came twice"
    assert len(seen) == min(wanted, len(paths)), "files are missing"
    return outcome
