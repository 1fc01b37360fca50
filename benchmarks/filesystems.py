"""Count requests on real NFS and MooseFS: python -m benchmarks.filesystems [Nfs] [MooseFs]

Each lister gets a new mount. Needs root, and the programs in .ci/programs.txt.
"""

import sys
from typing import Any, Dict

from tests.tools.filesystems import sandbox

MOUNTS = {"Nfs": [["vers=3,actimeo=3600"], ["vers=4.2,actimeo=3600"]], "MooseFs": [[]]}
TREES = {"flat": "1 folder of 10,000 files", "classes": "8 folders of 1,300 files"}
OURS: Dict[str, Dict[str, Any]] = {
    "list_files": {},
    "list_files, sizes": {"stat": True},
    "list_files, trust_extensions": {"extensions": "jpg", "trust_extensions": True},
}
PEERS = {"find": "-type f", "find, sizes": "-type f -size -9G"}


def count(server: Any, mount: Any, root: str) -> None:
    for name in [*OURS, *PEERS]:
        server.mount(*mount)
        if name in OURS:
            listing = server.list(root, **OURS[name])
            files, requests = len(listing.files), listing.requests
        else:
            printed, requests = server.cost(f"find {root} {PEERS[name]} | wc -l")
            files = int(printed)
        total = sum(requests.values())
        print(f"  {name:<30} {files:,} files {total:7,} requests {dict(requests)}", flush=True)


def main() -> None:
    for kind in sys.argv[1:] or list(MOUNTS):
        obstacle = sandbox.obstacle(kind)
        if obstacle:
            raise SystemExit(obstacle)
        with sandbox.started(kind) as server:
            server.fill("flat", 10_000)
            for number in range(8):
                server.fill(f"classes/{number}", 1300)
            for tree, title in TREES.items():
                for mount in MOUNTS[kind]:
                    print(f"\n{kind} {mount}, Linux {server.shell('uname -r').strip()}: {title}")
                    count(server, mount, f"$CLIENT/{tree}")


if __name__ == "__main__":
    main()
