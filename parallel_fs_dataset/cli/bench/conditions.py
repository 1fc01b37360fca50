"""What a run was made with, so that two reports can be compared."""

import contextlib
import os
import platform
import sys
from typing import Any, Dict, Optional

from ...backends.base import Storage
from ...listing.options import CHECKS, Options
from ...system import kernel
from ...system.mounts import O_PATH, mount_of

_LIBRARIES = ("numpy", "fsspec", "torch", "s3fs", "gcsfs", "adlfs", "aiohttp", "mpi4py")
_OPTIONS = ("concurrency", "stall_timeout", "start_method")


def versions() -> Dict[str, Optional[str]]:
    """Of the kernel, and of the libraries that the run has used."""
    used = (name for name in _LIBRARIES if sys.modules.get(name))
    found = {name: getattr(sys.modules[name], "__version__", None) for name in used}
    if sys.modules.get("mpi4py.MPI"):
        library = sys.modules["mpi4py.MPI"].Get_library_version()
        found["mpi"] = " ".join(library.strip("\0").partition("\n")[0].split())
    return {"kernel": platform.release(), **found}


def driver_of(storage: Storage) -> str:
    """Name the code that talks to the storage. DAOS has a choice of two."""
    driver: type = getattr(storage, "driver_type", None) or type(storage.lister)
    return driver.__module__.partition(".backends.")[2] or driver.__name__


def file_system_of(storage: Storage) -> Optional[str]:
    """Return the mount's type, such as "lustre", or None for a URL."""
    with contextlib.suppress(OSError):
        descriptor = kernel.opener(storage.root, O_PATH)
        try:
            return mount_of(descriptor).kind.decode() or None
        finally:
            os.close(descriptor)
    return None


def settings_of(options: Options) -> Dict[str, Any]:
    """Give the storage options by name alone, since their values may be secrets."""
    return {
        **{name: getattr(options, name) for name in _OPTIONS},
        **{name: value for name, value in options.selection._asdict().items() if name in CHECKS},
        "storage_options": sorted(options.storage_options or ()),
    }
