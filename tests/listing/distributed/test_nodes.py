"""Real torchrun on two nodes, each with its own network namespace and host name."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess

import pytest

import parallel_fs_dataset as pfs
from tests.tools import ranks
from tests.tools.synthetic import Synthetic

from .orders import (
    CLASSES,
    Watched,
    large_index,
    once_all_news_is_in,
    the_one,
    together,
    with_short_silences,
)

pytest.importorskip("torch")
pytestmark = pytest.mark.once

NODES = [f"pfsd-{os.getpid()}-{number}" for number in range(2)]
ADDRESSES = ["192.0.2.1", "192.0.2.2"]  # reserved for documentation; no route leaves the pair


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def set_cable(node, state):
    ip("-n", node, "link", "set", "cable", state)


def on_node(number, size):
    inside = ["ip", "netns", "exec", NODES[number], "unshare", "--uts"]
    naming = ["sh", "-c", 'hostname "$0" && GLOO_SOCKET_IFNAME=cable exec "$@"', NODES[number]]
    launcher = ranks.torchrun(size, address=ADDRESSES[0], port=29500, nodes=2, node=number)
    return inside + naming + launcher


@pytest.fixture(scope="module")
def cluster():
    """Rank 0 on one node, and ranks 1 and 2 on the other. The last test leaves one dead."""
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    with contextlib.ExitStack() as stack:
        for node in NODES:
            ip("netns", "add", node)
            stack.callback(ip, "netns", "delete", node)
        ip(
            "-n",
            NODES[0],
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "cable",
            "netns",
            NODES[1],
        )
        for node, address in zip(NODES, ADDRESSES):
            ip("-n", node, "address", "add", f"{address}/24", "dev", "cable")
            set_cable(node, "up")
            ip("-n", node, "link", "set", "lo", "up")
        yield stack.enter_context(ranks.launched(3, [on_node(0, 1), on_node(1, 2)]))


def test_each_node_holds_one_copy_of_the_same_index(cluster):
    fingerprints, memories = zip(*cluster.call(large_index))

    assert set(fingerprints) == {pfs.list_files(Synthetic(400, 1000)).fingerprint}
    assert memories[0] != memories[1] == memories[2]


def test_cut_cable_is_raised_on_both_sides_and_listing_works_once_it_is_back(cluster, tree):
    storage = Watched(tree(CLASSES), faults={1: functools.partial(set_cable, NODES[1], "down")})

    errors = cluster.call(with_short_silences, os.getpid(), storage)
    set_cable(NODES[1], "up")

    assert [type(error) for error in errors] == [pfs.ListingStalledError] * 3
    assert errors[0].strerror.startswith(("rank 1: no sign of life", "rank 2: no sign of life"))
    assert the_one(errors[1:]).strerror.startswith("rank 0: no sign of life")
    assert cluster.call(together, storage.root) == [pfs.list_files(storage.root)] * 3


def test_rank_killed_midway_is_named_on_both_nodes(cluster, tree):
    kill = functools.partial(os.kill, cluster.pids[1], signal.SIGKILL)
    storage = Watched(tree(CLASSES), faults={1: once_all_news_is_in(kill)})

    answers = cluster.call(together, storage, concurrency=1, stall_timeout=None)

    assert answers.pop(1) == ranks.DIED
    error = the_one(answers)
    assert type(error) is pfs.WorkerDiedError
    assert error.strerror.startswith("rank 1: died")
    assert error.filename.startswith(storage.root + "/class")
