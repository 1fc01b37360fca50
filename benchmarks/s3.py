"""Time S3 against its peers: python -m benchmarks.s3 [CASE ...]

S3 is tests/tools/slow_s3.py on loopback. Each line gives the median seconds, and how many times
longer that is than ours. A peer that lists serially takes half a minute or more, and runs once.
"""

import argparse
import json
import os
import random
import sys
from typing import Callable, Dict, List

from tests.support.s3 import KEY, SECRET, SlowBucket, slow_server

from .peers import program
from .timing import count_lines, print_ratios, race

OURS = "parallel_fs_dataset"
KEYS = 200_000
PEERS = ["s5cmd", "rclone", "rclone-parallel", "s3fs"]
FIND = """
import json, s3fs, sys
print(*s3fs.S3FileSystem(**json.loads(sys.argv[1])).find("bucket"), sep="\\n")
"""


def keys_in(folders: int, count: int = KEYS) -> List[str]:
    names = random.Random(0)
    return [f"n{n % folders:08d}/img_{names.getrandbits(48):012x}.jpg" for n in range(count)]


class Cases:
    def __init__(self, bucket: SlowBucket, rounds: int, peers: List[str]) -> None:
        self._bucket, self._rounds, self._peers = bucket, rounds, peers

    def one_prefix(self) -> None:
        self._list("200,000 keys under one prefix", keys_in(1), self._peers)

    def many_prefixes(self) -> None:
        self._list("200,000 keys under 200 prefixes", keys_in(200), self._peers)

    def shapes(self) -> None:
        self._list("500 keys", keys_in(10, 500), [])
        self._list("200,000 keys in 50,000 folders", keys_in(50_000), [])
        numbered = [f"class_{n // 1000:03d}/{n % 1000:06d}.jpg" for n in range(KEYS)]
        self._list("200,000 numbered keys under 200 prefixes", numbered, [])
        deep = [f"m/a/long/way/down/part-{n:09d}" for n in range(KEYS - 2000)]
        self._list("200,000 keys, 99% in one folder", keys_in(1000, 2000) + deep, [])

    def _command(self, name: str) -> List[str]:
        endpoint, options = self._bucket.endpoint, json.dumps(self._bucket.options)
        if name == OURS:
            return [sys.executable, "-m", OURS, "list", "s3://bucket", "--storage-options", options]
        if name == "s3fs":
            return [sys.executable, "-c", FIND, options]
        if name == "s5cmd":
            return [program("s5cmd"), "--endpoint-url", endpoint, "ls", "s3://bucket/*"]
        remote = f":s3,provider=Other,env_auth,list_version=2,endpoint='{endpoint}':bucket"
        by_folder = ["--disable", "ListR", "--checkers", "64"] * (name == "rclone-parallel")
        return [program("rclone"), "--config=", "lsf", "-R", "--files-only", *by_folder, remote]

    def _list(self, title: str, keys: List[str], peers: List[str]) -> None:
        """Time whole commands, from their start to the last name printed."""
        self._bucket.serve(keys, latency_ms=100)
        requests: Dict[str, int] = {}

        def rival(name: str) -> Callable[[], int]:
            def run() -> int:
                count = count_lines(self._command(name))
                made = sum(self._bucket.requests().values())
                requests[name] = max(made, requests.get(name, 0))
                if count != len(keys):
                    raise SystemExit(f"{name} listed {count:,} of {len(keys):,} keys")
                return count

            return run

        seconds = race({name: rival(name) for name in [OURS, *peers]}, self._rounds, once=peers)
        print_ratios(f"{title}, 100 ms a page", seconds, OURS)
        print(f"  most requests: {requests}; serially {-(-len(keys) // 1000)}", flush=True)


def isolate_from_accounts() -> None:
    """No peer may find a real account, or ask the network for one."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_REGION="us-east-1",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
    )


def main() -> None:
    known = [name for name in vars(Cases) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    arguments = parser.parse_args()
    if set(arguments.cases) - set(known):
        parser.error(f"the cases are {', '.join(known)}")
    isolate_from_accounts()
    with slow_server() as bucket:
        cases = Cases(bucket, arguments.rounds, arguments.peers)
        for name in arguments.cases or known:
            getattr(cases, name)()


if __name__ == "__main__":
    main()
