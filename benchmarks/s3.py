"""Whole commands that list S3, which is tests/tools/slow_s3.py on loopback at 100 ms a page."""

import json
import random
import sys
from typing import Dict, List, Mapping, Optional

from tests.support.s3 import SlowBucket, slow_server

from .command import PFSD_LIST
from .figures import OURS, Figures, amount, beside_each
from .peers import program
from .settings import scaled
from .timing import Rival, count_lines, race, require

_FIND = """
import json, s3fs, sys
print(*s3fs.S3FileSystem(**json.loads(sys.argv[1])).find("bucket"), sep="\\n")
"""


def keys_in(folders: int, count: int = 200_000) -> List[str]:
    names = random.Random(0)
    return [
        f"n{n % folders:08d}/img_{names.getrandbits(48):012x}.jpg" for n in range(scaled(count))
    ]


def _commands(bucket: SlowBucket) -> Dict[str, List[str]]:
    endpoint, options = bucket.endpoint, json.dumps(bucket.options)
    remote = f":s3,provider=Other,env_auth,list_version=2,endpoint='{endpoint}':bucket"
    rclone = ["rclone", "--config=", "lsf", "-R", "--files-only", remote]
    return {
        OURS: [*PFSD_LIST, bucket.url, "--storage-options", options],
        "s3fs": [sys.executable, "-c", _FIND, options],
        "s5cmd": ["s5cmd", "--endpoint-url", endpoint, "ls", bucket.url + "/*"],
        "rclone": rclone,
        "rclone by folder": [*rclone, "--disable", "ListR", "--checkers", "64"],
    }


def _listed(title: str, keys: List[str], targets: Mapping[str, Optional[float]]) -> Figures:
    """``targets`` names the peers. They list serially and take half a minute, so they run once."""
    requests: Dict[str, int] = {}

    def rival(name: str) -> Rival:
        def run() -> int:
            count = count_lines(commands[name])
            requests[name] = max(sum(bucket.requests().values()), requests.get(name, 0))
            require(count == len(keys), f"{name} listed {count:,} of {len(keys):,} keys")
            return count

        return run

    with slow_server() as bucket:
        commands = _commands(bucket.serve(keys, latency_ms=100))
        peers = [name for name in targets if program(commands[name][0])]
        seconds = race({name: rival(name) for name in [OURS, *peers]}, 3, once=peers)
    title = "list S3, " + title
    yield from (
        beside_each(title, seconds, targets) if peers else [amount(title, seconds[OURS], "s")]
    )
    pages = -(-len(keys) // 1000)
    yield amount(f"{title}: requests", requests[OURS], most=2 * pages)


def one_prefix() -> Figures:
    return _listed("one prefix", keys_in(1), {"s5cmd": 5, "rclone": 5})


def many_prefixes() -> Figures:
    return _listed("200 prefixes", keys_in(200), {"s5cmd": 5, "rclone by folder": None})


def shapes() -> Figures:
    yield from _listed("500 keys", keys_in(10, 500), {"s5cmd": None})
    yield from _listed("50,000 prefixes", keys_in(50_000), {})


def beside_s3fs() -> Figures:
    return _listed("beside s3fs", keys_in(1), {"s3fs": 10})
