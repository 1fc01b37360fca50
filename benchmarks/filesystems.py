"""Count requests on real NFS and MooseFS. Each lister gets a new mount."""

from typing import Any, Dict, List

from tests.tools.filesystems import sandbox

from .figures import Figures, amount, ratio
from .settings import scaled
from .timing import require

_OPTIONS: Dict[str, Dict[str, Any]] = {
    "sizes": {"stat": True},
    "trust_extensions": {"extensions": "jpg", "trust_extensions": True},
}


def _counted(server: Any, name: str, mount: List[str]) -> Figures:
    def ours(root: str, files: int, **options: Any) -> int:
        server.mount(*mount)
        listing = server.list(f"$CLIENT/{root}", **options)
        require(len(listing.files) == files, f"listed {len(listing.files):,} of {files:,} files")
        return sum(listing.requests.values())

    def find(root: str) -> int:
        server.mount(*mount)
        return sum(server.cost(f"find $CLIENT/{root} -type f | wc -l")[1].values())

    flat = scaled(10_000)
    yield ratio(f"{name}, one folder", ours("flat", flat), "find", find("flat"), "", least=1)
    for label, options in _OPTIONS.items():
        yield amount(f"{name}, one folder, {label}", ours("flat", flat, **options), most=40)
    classes = ours("classes", 8 * scaled(1300))
    yield ratio(f"{name}, 8 folders", classes, "find", find("classes"), "", least=1)


def _served(kind: str, mounts: Dict[str, List[str]]) -> Figures:
    with sandbox.started(kind) as server:
        server.fill("flat", scaled(10_000))
        for number in range(8):
            server.fill(f"classes/{number}", scaled(1300))
        for name, mount in mounts.items():
            yield from _counted(server, f"requests on {name}", mount)


def nfs() -> Figures:
    return _served("Nfs", {f"NFS v{v}": [f"vers={v},actimeo=3600"] for v in ("3", "4.2")})


def moosefs() -> Figures:
    return _served("MooseFs", {"MooseFS": []})
