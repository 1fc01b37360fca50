"""What each storage can do. Nothing outside this package knows which one it is talking to."""

import os
import re
from typing import Any, Mapping, Optional, Union

from .base import Storage, Writer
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
    if storage_options and "zip://" not in text.lower():
        # This one is for the zips that archives=True opens, and a driver would refuse it.
        storage_options = {k: v for k, v in storage_options.items() if k != "metadata_encoding"}
    if text.lower().startswith("daos:/"):
        from .daos.storage import storage_for_url as daos_storage

        return daos_storage(text, storage_options or {})
    if is_url(text):
        from .urls import storage_for_url

        return storage_for_url(text, storage_options or {})
    return PosixStorage(text)


def writer_for(
    root: Root, options: Optional[Mapping[str, Any]] = None, directory_class: Optional[str] = None
) -> Writer:
    """``directory_class`` is DAOS's object class for directories."""
    storage = storage_for(root, options)
    if storage.root.startswith("daos:"):
        from .daos.writing import writer_for_url

        return writer_for_url(storage.root, options or {}, directory_class)
    if directory_class is not None:
        raise ValueError(f"{storage.root}: only DAOS has directory classes; leave the option out")
    return storage.writer()
