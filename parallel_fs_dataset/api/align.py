"""``align``."""

from typing import Any, Optional, Sequence, Tuple, Union

from ..index.align import align as align_views
from ..index.gaps import WithGaps
from ..index.keys import KeyFunction, check_key_function
from .file_index import FileGroups, FileIndex
from .gaps import unwrap_any, wrap_any


def align(
    *indexes: Union[FileIndex, FileGroups],
    key: Union[KeyFunction, Sequence[Optional[KeyFunction]], None] = None,
    missing: str = "raise",
) -> Tuple[Any, ...]:
    """Return sub-indexes of equal length in which the files at one position belong together.

    Files belong together if their keys are equal. By default a file's key is its relative path
    without the last extension, so ``a/1.jpg`` pairs with ``a/1.txt``, and a group's is the one in
    ``FileGroups.keys``. The order is the first index's, and its repeats are kept.

    Args:
        indexes: two or more, each a ``FileIndex`` or ``FileGroups``.
        key: a function that is given a relative path, or a group's key, and returns the key to
            pair by. A list has one such function, or None, for each index.
        missing: what to do with a file that lacks a partner in some other index. ``"raise"``
            refuses it, and ``"drop"`` leaves it out. ``"keep"`` keeps every file of the first
            index, and gives None for each absent partner.

    Raises:
        ValueError: if a file lacks a partner under ``missing="raise"``, or if two files of one
            index, such as ``1.jpg`` and ``1.png``, have the same partner.
    """
    if missing not in ("raise", "drop", "keep"):
        raise ValueError(f"missing must be 'raise' or 'drop' or 'keep', not {missing!r}")
    views = []
    for index in indexes:
        if not isinstance(index, (FileIndex, FileGroups)):
            raise TypeError(
                f"align takes FileIndexes, not a {type(index).__name__}; make each with list_files"
            )
        view = unwrap_any(index)
        if isinstance(view, WithGaps):
            raise view.refusal()
        views.append(view)
    if len(indexes) < 2:
        raise TypeError(f"align takes two indexes or more, not {len(indexes)}")
    keys: Sequence[Any] = key if isinstance(key, (list, tuple)) else [key] * len(indexes)
    if len(keys) != len(indexes):
        raise ValueError(
            f"key must have a function for each index, not {len(keys)} for {len(views)}"
        )
    for function in keys:
        check_key_function(function)
    alignment = object()
    return tuple(wrap_any(view, alignment) for view in align_views(views, keys, missing))
