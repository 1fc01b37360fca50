import pytest

from tests.tools import ranks

from .orders import OVER_MPI


@pytest.fixture(scope="package")
def gloo_job():
    with ranks.under_torchrun(4, fork=True) as running:
        yield running


@pytest.fixture(scope="package")
def mpi_job():
    with ranks.under_mpiexec(4) as running:
        yield running


@pytest.fixture(
    params=[
        pytest.param("gloo", marks=pytest.mark.needs("torch")),
        pytest.param("mpi", marks=OVER_MPI),
    ]
)
def job(request):
    """Four ranks on each transport, shared by the tests that leave them all alive."""
    return request.getfixturevalue(f"{request.param}_job")
