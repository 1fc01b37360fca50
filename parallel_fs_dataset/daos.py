"""Drop-ins for ``pydaos.torch.Dataset`` and ``pydaos.torch.IterableDataset``."""

from .datasets.compat.pydaos import Dataset, IterableDataset

__all__ = ["Dataset", "IterableDataset"]
