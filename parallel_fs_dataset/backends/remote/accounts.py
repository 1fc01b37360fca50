"""Settings outside the URL and its plain options that decide which data a URL names.

Two accounts or endpoints may each have a bucket of one name, so a cache must tell them apart. A
setting that is absent adds nothing, and none that is returned is a secret.
"""

from __future__ import generator_stop

import os
from typing import Any, Iterator, List, Mapping, Optional, Tuple

S3 = ("s3", "s3a")
GCS = ("gs", "gcs")
AZURE = ("az", "abfs", "abfss")

_OF_CONNECTION_STRING = (
    "accountname",
    "blobendpoint",
    "developmentstorageproxyuri",
    "endpointsuffix",
    "usedevelopmentstorage",
)


def aliases(protocol: str) -> Tuple[str, ...]:
    """Return all the names of a protocol, the usual one first."""
    return next((names for names in (S3, GCS, AZURE) if protocol in names), (protocol,))


def _variables(*names: str) -> List[Optional[str]]:
    return [os.environ.get(name) for name in names]


def _aws_config_endpoints(options: Mapping[str, Any]) -> Iterator[Optional[str]]:
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session(profile=options.get("profile"))
    try:
        profile = session.get_scoped_config()
    except BotoCoreError:  # connecting will report it
        return
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    yield from (profile.get("endpoint_url"), services.get("s3", {}).get("endpoint_url"))


def _azure_account(options: Mapping[str, Any]) -> Iterator[Optional[str]]:
    string = options.get("connection_string") or os.environ.get("AZURE_STORAGE_CONNECTION_STRING")
    for name, _, value in sorted(field.partition("=") for field in (string or "").split(";")):
        if name.strip().lower() in _OF_CONNECTION_STRING:
            yield value
    if not string and not options.get("account_name"):
        yield os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")


def account_settings(protocol: str, options: Mapping[str, Any]) -> List[str]:
    found: List[Optional[str]] = []
    if protocol in S3:
        found = _variables("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE")
        found += _aws_config_endpoints(options)
    elif protocol in GCS and not options.get("endpoint_url"):
        found = _variables("STORAGE_EMULATOR_HOST", "GOOGLE_CLOUD_UNIVERSE_DOMAIN")
    elif protocol in AZURE:
        found += _azure_account(options)
    elif protocol == "hf" and not options.get("endpoint"):
        found = _variables("HF_ENDPOINT")
    return [setting for setting in found if setting]
