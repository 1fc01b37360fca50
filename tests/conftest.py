import gc
import os
import signal

import hypothesis
import pytest

pytest_plugins = [
    "tests.support.requirements",
    "tests.support.mounts",
    "tests.support.trees",
    "tests.support.reading",
    "tests.support.s3",
    "tests.support.clouds",
    "tests.support.places",
    "tests.support.daos",
]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests' programs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may find a real account, or ask the network for one.
CLOUD_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "GCSFS_", "HF_TOKEN", "STORAGE_EMULATOR_")
# Nor may it take itself for a rank of the job in which the suite runs.
JOB_VARIABLES = ("SLURM_", "PMI_", "PMIX_", "OMPI_COMM_", "MPI_LOCAL", "PALS_", "TORCHELASTIC_")
TORCH_VARIABLES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_")
FOREIGN_VARIABLES = CLOUD_VARIABLES + JOB_VARIABLES + TORCH_VARIABLES
for name in [name for name in os.environ if name.startswith(FOREIGN_VARIABLES)]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy-key",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)


def pytest_collection_finish():
    """Hundreds of tests collect garbage, and each would otherwise search all of torch for it."""
    if hasattr(gc, "freeze"):
        gc.freeze()


@pytest.fixture(params=["fork", "spawn", "forkserver"])
def start_method(request):
    return request.param
