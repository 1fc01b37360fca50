import pytest

from tests.tools import ranks


@pytest.fixture(scope="package")
def job():
    """Four ranks under torchrun, shared by the tests that leave them all alive."""
    with ranks.under_torchrun(4, fork=True) as running:
        yield running
