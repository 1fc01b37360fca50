"""``align``."""

from typing import Tuple

from ..index.align import align as align_views
from .file_index import FileIndex, unwrap, wrap


def align(*indexes: FileIndex, missing: str = "raise") -> Tuple[FileIndex, ...]:
    """Return sub-indexes of equal length in which the files at one position belong together.

    Files belong together if their relative paths are equal but for the last extension:
    ``a/1.jpg`` and ``a/1.txt``. The order is the first index's, and its repeats are kept.

    Args:
        indexes: two or more.
        missing: ``"raise"`` a ValueError if a file lacks a partner in any index, or ``"drop"`` it.

    Raises:
        ValueError: also if two files of one index, such as ``1.jpg`` and ``1.png``, have the
            same partner.
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    for index in indexes:
        if not isinstance(index, FileIndex):
            raise TypeError(
                f"align takes FileIndexes, not a {type(index).__name__}; make each with list_files"
            )
    if len(indexes) < 2:
        raise TypeError(f"align takes two indexes or more, not {len(indexes)}")
    return tuple(map(wrap, align_views(list(map(unwrap, indexes)), missing)))
