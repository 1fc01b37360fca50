"""Say what a file is that was given as a saved index, and is none."""

import os
from typing import Optional, Union

from ...backends.remote_file import RemoteFile
from ...errors import Message
from ...system import kernel
from ...system.signatures import HEAD_SIZE, recognise
from . import frame


def what_else(path: Union[str, RemoteFile]) -> Optional[Message]:
    """Return what the file is, as the cause, and what to do. Return None if that does not show."""
    try:
        if isinstance(path, RemoteFile):
            head = path.start()
        elif os.path.isfile(kernel.path(path)):
            with frame.open_for_reading(path) as file:
                head = file.read(HEAD_SIZE)
        else:
            return None
    except (OSError, ValueError):
        return None
    return recognise(head) if head else Message("an empty file", "copy it again, or make it anew")
