"""Decode images with Pillow, which is optional."""

import functools
import os
from typing import Any, FrozenSet

from ..backends import Root
from ..errors import Message
from ..system.extras import needing
from ..system.signatures import HEAD_SIZE, recognise
from .failures import naming

_ADVICE = 'mend or remove the file, or pass on_sample_error="replace"'


def pillow(needed_by: str, otherwise: str) -> Any:
    with needing("image", needed_by, f"or {otherwise}"):
        import PIL.Image
    return PIL.Image


def decode(file: Any, path: Root) -> Any:
    """Return an RGB image. An error names the path."""
    module = pillow("ImageFolder's default loader", "pass loader=")
    try:
        return module.open(file).convert("RGB")
    except Exception as error:
        name = os.fsdecode(path)
        if isinstance(error, OSError) and error.errno is None:  # Pillow's own, and no storage's
            error.args = (_why_not_decoded(error, file, name),)
        raise naming(error, name)  # noqa: B904 (nearly always the same error)


def _why_not_decoded(error: OSError, file: Any, name: str) -> Message:
    file.seek(0)
    head = file.read(HEAD_SIZE)
    found = recognise(head) if head else Message("empty", _ADVICE)
    if found is None:
        return Message(f"{str(error).replace(' ' + repr(file), '')}: {name!r}", _ADVICE)
    return Message(f"cannot identify image file {name!r}, which is {found.cause}", found.advice)


def may_be_image(relpath: bytes) -> bool:
    """Say whether a file has no extension, or that of a type of image which Pillow reads."""
    extension = os.path.splitext(relpath)[1].lower()
    return not extension or extension in _extensions()


@functools.lru_cache(maxsize=None)
def _extensions() -> FrozenSet[bytes]:
    # Pillow also registers HDF5, PDF, MPEG and others that it cannot decode. Their types differ.
    import PIL.Image as module

    return frozenset(
        extension.encode()
        for extension, name in module.registered_extensions().items()
        if name in module.OPEN and module.MIME.get(name, "").startswith("image/")
    )
