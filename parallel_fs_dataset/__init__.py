"""Turn a folder, a bucket or a DAOS container into a PyTorch dataset, fast.

The names in ``__all__``, and ``parallel_fs_dataset.daos``, are the public interface. Every other
module is private and may change in any release.
"""

import importlib
import sys
import types
from typing import TYPE_CHECKING, Any, List

from .api import FileGroups, FileIndex
from .api.list_files import list_files
from .errors import IndexFormatError, ListingStalledError, WorkerDiedError
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .api.align import align
    from .datasets.compat.torchvision import DatasetFolder, ImageFolder
    from .datasets.iterable import IterableDataset
    from .datasets.map_style import Dataset


__all__ = [
    "Dataset",
    "DatasetFolder",
    "FileGroups",
    "FileIndex",
    "ImageFolder",
    "IndexFormatError",
    "IterableDataset",
    "ListingStalledError",
    "WorkerDiedError",
    "align",
    "list_files",
]

# These import torch or numpy, which take longer than most listings.
_IMPORTED_ON_USE = {
    "Dataset": ".datasets.map_style",
    "DatasetFolder": ".datasets.compat.torchvision",
    "ImageFolder": ".datasets.compat.torchvision",
    "IterableDataset": ".datasets.iterable",
    "align": ".api.align",
}


class _Package(types.ModuleType):
    """Stands in for a module-level ``__getattr__``, which Python 3.6 lacks."""

    def __getattr__(self, name: str) -> Any:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_IMPORTED_ON_USE[name], __name__), name)

    def __dir__(self) -> List[str]:
        """``help`` fetches each of these names, so without torch the datasets are left out."""
        from importlib.util import find_spec

        datasets = {name for name, module in _IMPORTED_ON_USE.items() if ".datasets" in module}
        return sorted({*vars(self), *__all__} - (set() if find_spec("torch") else datasets))


sys.modules[__name__].__class__ = _Package
