"""Say how to install a feature whose library is optional.

The project is not on PyPI, so a command with its name would find nothing there, or a stranger's
package. The advice names the extra for those who have a clone, and its packages for those who
installed a wheel or a git URL.
"""

import contextlib
import sys
from typing import Iterator, NamedTuple, Tuple

from ..errors import Message


class Extra(NamedTuple):
    packages: str
    oldest_python: Tuple[int, int] = (3, 6)


# As in setup.py, which also has the versions.
EXTRAS = {
    "torch": Extra("torch"),
    "image": Extra("Pillow"),
    "pandas": Extra("pandas"),
    "parquet": Extra("pyarrow"),
    "mpi": Extra("mpi4py"),
    "s3": Extra("s3fs"),
    "gcs": Extra("gcsfs"),
    "azure": Extra("adlfs", (3, 8)),
    "hf": Extra("huggingface_hub", (3, 8)),
    "http": Extra("aiohttp requests"),
    "sftp": Extra("paramiko"),
    "smb": Extra("smbprotocol"),
    "zstd": Extra("zstandard"),
    "lz4": Extra("lz4"),
    "snappy": Extra("python-snappy"),
}


def how_to_install(name: str, more_advice: str = "") -> str:
    packages, oldest = EXTRAS[name]
    advice = (
        f"run pip install '.[{name}]' in the project's clone (elsewhere: pip install {packages})"
    )
    if sys.version_info < oldest:
        needed, running = ("%d.%d" % version[:2] for version in (oldest, sys.version_info))
        advice = (
            f"the {name} extra needs Python {needed} or newer, not {running}, so there {advice}"
        )
    return f"{advice}, {more_advice}" if more_advice else advice


def not_loaded(
    name: str, needed_by: str, error: BaseException, more_advice: str = ""
) -> ImportError:
    """Return the error for a library that is missing or broken. It quotes which of the two."""
    packages = EXTRAS[name].packages.replace(" ", " and ")
    first_line = str(error).partition("\n")[0]
    cause = f"{needed_by} needs {packages}, which did not load ({first_line})"
    kind = ModuleNotFoundError if isinstance(error, ModuleNotFoundError) else ImportError
    return kind(
        Message(cause, how_to_install(name, more_advice)), name=getattr(error, "name", None)
    )


@contextlib.contextmanager
def needing(name: str, needed_by: str, more_advice: str = "") -> Iterator[None]:
    """Explain an import that fails in the block."""
    try:
        yield
    except ImportError as error:
        raise not_loaded(name, needed_by, error, more_advice) from error
