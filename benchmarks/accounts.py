"""Keep the cloud drivers and the peers on loopback."""

import os

from tests.support.s3 import KEY, SECRET
from tests.support.servers import free_port


def isolate_from_accounts() -> None:
    """Nothing may find a real account, or ask the network for one.

    A request that has lost its endpoint goes to a port on which nothing listens.
    """
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GCSFS_"))]:
        del os.environ[name]
    closed = f"http://127.0.0.1:{free_port()}"
    os.environ.update(
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_REGION="us-east-1",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL=closed,
        STORAGE_EMULATOR_HOST=closed,
        NO_GCE_CHECK="true",
        GCSFS_NO_TELEMETRY="1",
    )
