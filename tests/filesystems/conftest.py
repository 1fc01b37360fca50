import contextlib

import pytest

from tests.tools.filesystems import sandbox


@contextlib.contextmanager
def running(server):
    obstacle = sandbox.obstacle(server)
    if obstacle:
        pytest.skip(obstacle)
    with sandbox.started(server) as proxy:
        proxy.fill("flat", 10_000)
        yield proxy


@pytest.fixture(scope="session")
def nfs():
    with running("Nfs") as server:
        yield server


@pytest.fixture(scope="session")
def moosefs():
    with running("MooseFs") as server:
        yield server
