"""What each storage can do. Nothing outside this package knows which one it is talking to."""

import os
import re
from typing import Any, Mapping, Optional, Union

from .base import Storage
from .posix.storage import PosixStorage

Root = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

URL_START = r"([A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]*://"


def is_url(text: str) -> bool:
    return bool(re.match(URL_START, text))


def storage_for(
    root: Union[Root, Storage], storage_options: Optional[Mapping[str, Any]] = None
) -> Storage:
    """Choose the back end for a root, without touching the storage."""
    if isinstance(root, Storage):
        return root
    if not isinstance(root, (str, bytes, os.PathLike)):
        raise TypeError(f"root must be a path or a URL, not {type(root).__name__}")
    text = os.fsdecode(root)
    if not text or "\0" in text:
        raise ValueError(f"root {text!r} is not a path; use '.' for the current folder")
    if text.lower().startswith("daos:/"):
        from .daos import storage_for_url as daos_storage

        return daos_storage(text, storage_options or {})
    if is_url(text):
        from .urls import storage_for_url

        return storage_for_url(text, storage_options or {})
    return PosixStorage(text)
