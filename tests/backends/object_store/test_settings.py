"""Each setting of the drivers keeps its effect, on the fast path or through the driver."""

import datetime
import json
import logging
import sys
import traceback

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.backends import storage_for, writer_for
from tests.support import clouds
from tests.support.clouds import AZURE, AZURE_MOCK, GCS, S3, on
from tests.support.programs import run
from tests.tools.slow_s3 import refusal

pytestmark = pytest.mark.once

KEYS = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def log(caplog):
    caplog.set_level(logging.INFO, "parallel_fs_dataset")
    return caplog


def read_all(bucket, **options):
    reader = storage_for(bucket.url, {**bucket.options, **options}).reader
    assert [reader.read(key.encode()).decode() for key in KEYS] == KEYS
    return reader


def headers_seen(bucket, name):
    return [headers.get(name, "") for _, _, headers, _ in bucket.requests()]


def test_plain_settings_take_the_fast_path(cloud, gateway, log):
    bucket = gateway(cloud(KEYS))

    read_all(bucket)

    assert headers_seen(bucket, "accept")[1:] == ["", ""]  # aiohttp would send this header
    assert "slower" not in log.text


def test_proxy_carries_every_request_and_the_log_says_that_the_driver_reads(
    cloud, gateway, proxy, log
):
    bucket = cloud(KEYS)
    front = gateway(bucket)
    proxy(bucket, front)

    read_all(bucket)

    assert [target.startswith(bucket.endpoint) for _, target, *_ in front.requests()] == [True] * 3
    assert log.text.count("which is slower: a proxy is set") == 1


@pytest.mark.needs("s3fs")
def test_s3_options_reach_every_read(slow_s3, gateway):
    bucket = gateway(slow_s3(KEYS, quirks=["requester-pays"]))
    extra = {"ExpectedBucketOwner": "123456789012"}

    read_all(bucket, requester_pays=True, token="dummy-token", s3_additional_kwargs=extra)

    for _, _, headers, _ in bucket.requests():
        assert headers["x-amz-expected-bucket-owner"] == "123456789012"
        assert headers["x-amz-security-token"] == "dummy-token"
        assert "x-amz-request-payer;" in headers["authorization"]
    read_all(bucket, requester_pays=True, anon=True)
    assert headers_seen(bucket, "authorization") == [""] * 3


@pytest.mark.needs("s3fs")
def test_profile_whose_keys_expire_in_mid_epoch_is_renewed(slow_s3, gateway, tmp_path, monkeypatch):
    def issue(key):
        soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=5)
        keys = {"AccessKeyId": key, "SecretAccessKey": "dummy", "Expiration": soon.isoformat()}
        (tmp_path / "keys").write_text(json.dumps({"Version": 1, **keys}))

    (tmp_path / "config").write_text(f"[profile role]\ncredential_process = cat {tmp_path}/keys\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    bucket = gateway(slow_s3(KEYS))
    issue("first")
    reader = read_all(bucket, key=None, secret=None, profile="role")
    issue("second")

    assert reader.read(b"a") == b"a"
    used = [text.split("=")[1].split("/")[0] for text in headers_seen(bucket, "authorization")]
    assert used == ["first"] * 3 + ["second"]


@pytest.mark.needs("s3fs")
@pytest.mark.parametrize("number, regions", [("1", "ueee"), ("2", "uuuee")])
def test_redirect_to_another_region_is_followed_once(slow_s3, gateway, number, regions):
    if not hasattr(pytest.importorskip("botocore.utils"), "S3RegionRedirectorv2"):
        pytest.skip("this botocore would leave the endpoint for AWS's own")
    moved = [*refusal(301, "PermanentRedirect"), {"x-amz-bucket-region": "eu-west-1"}]
    faults = {"1": moved} if number == "1" else {"2": moved, "3": moved}
    bucket = gateway(slow_s3(KEYS), faults=faults)

    read_all(bucket)

    assert (
        "".join(text.split("/")[2][0] for text in headers_seen(bucket, "authorization")) == regions
    )


@pytest.mark.needs("s3fs")
def test_other_kind_of_signature_is_left_to_the_driver(slow_s3, gateway, log):
    bucket = gateway(slow_s3(KEYS))

    read_all(bucket, config_kwargs={"signature_version": "s3"})

    assert [text[:14] for text in headers_seen(bucket, "authorization")] == ["AWS dummy-key:"] * 3
    assert "through s3fs, which is slower" in log.text


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    certificate = clouds.certificate_in(tmp_path_factory.mktemp("tls"))
    with clouds.gateway_server(certificate) as through:
        yield through, certificate


@on(S3)
def test_s3_trusts_the_certificates_that_it_is_told_to(cloud, secure, impatient, log):
    through, certificate = secure
    bucket = through(cloud(KEYS))

    for verify in (certificate, False):
        read_all(bucket, client_kwargs={**bucket.options["client_kwargs"], "verify": verify})
    assert "slower" not in log.text
    reader = storage_for(bucket.url, {**bucket.options, **impatient}).reader
    for _ in range(2):
        with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
            reader.read(b"a")


@on(GCS)
@pytest.mark.parametrize("cached", [False, True])
def test_gs_over_https_is_read_in_the_parent_and_then_in_forks(cloud, secure, cached):
    through, certificate = secure
    bucket = through(cloud(KEYS))
    url = "simplecache::" * cached + bucket.url
    source = f"""
import multiprocessing, parallel_fs_dataset as pfs
index = pfs.list_files({url!r}, storage_options={{"gs": {bucket.options!r}}}, walkers=0)
print(index.read(0))
def read(at):
    return index.read(at)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(read, [1, 2]), index.read(1))
"""

    done = run([sys.executable, "-c", source], env={"SSL_CERT_FILE": certificate})

    assert done.stdout.decode().splitlines() == ["b'a'", "[b'b', b'c'] b'b'"]


@on(GCS)
def test_gcs_token_is_renewed_and_the_project_is_billed(cloud, gateway):
    from google.auth.credentials import Credentials

    class Renewable(Credentials):
        renewals = 0

        def refresh(self, request):
            self.renewals += 1
            self.token = f"dummy-token-{self.renewals}"

    bucket, credentials = gateway(cloud(KEYS, quirks=["requester-pays"])), Renewable()
    with pytest.raises(OSError, match="set requester_pays"):
        read_all(bucket)
    bucket.requests()
    reader = read_all(bucket, token=credentials, requester_pays="project")
    credentials.token = None

    assert reader.read(b"a") == b"a"
    assert [text[-1] for text in headers_seen(bucket, "authorization")] == list("1112")


@on(GCS)
def test_gcs_session_settings_are_left_to_the_driver(cloud, gateway, log):
    bucket = gateway(cloud(KEYS))

    read_all(bucket, session_kwargs={"headers": {"x-team": "vision"}})

    assert headers_seen(bucket, "x-team") == ["vision"] * 3
    assert "through gcsfs, which is slower: session_kwargs" in log.text


@on(AZURE)
def test_azure_shared_access_signature_is_used_and_never_shown(cloud):
    from azure.storage.blob import generate_container_sas

    def signed_in(permission):
        expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
        signature = generate_container_sas(
            "account", bucket.name, clouds.AZURE_KEY, permission=permission, expiry=expiry
        )
        string = f"BlobEndpoint={bucket.endpoint}/account;SharedAccessSignature={signature}"
        return pfs.list_files(bucket.url, storage_options={"connection_string": string}, walkers=0)

    bucket = cloud(KEYS)

    assert signed_in("rl").read(1) == b"b"
    with pytest.raises(PermissionError, match="Storage Blob Data Reader") as caught:
        signed_in("l").read(1)
    assert "sig=" not in "".join(traceback.format_exception(caught.type, caught.value, None))


@on(AZURE_MOCK)
def test_azure_token_credential_is_asked_for_each_read(cloud, secure):
    through, certificate = secure
    bucket = through(cloud(KEYS))
    source = f"""
import functools, itertools, time, parallel_fs_dataset as pfs
from azure.storage.blob.aio import BlobServiceClient as Service
from azure.core.credentials import AccessToken
class Expiring:
    numbers = itertools.count()
    async def get_token(self, *scopes, **options):
        return AccessToken("dummy-token-%d" % next(self.numbers), int(time.time()) + 60)
connect = Service.from_connection_string
Service.from_connection_string = functools.partial(connect, credential=Expiring())
index = pfs.list_files({bucket.url!r}, storage_options={bucket.options!r}, walkers=0)
print(index.read(0), index.read(1))
"""

    done = run([sys.executable, "-c", source], env={"SSL_CERT_FILE": certificate})

    assert done.stdout == b"b'a' b'b'\n"
    assert headers_seen(bucket, "authorization") == [f"Bearer dummy-token-{n}" for n in range(3)]


@on(S3, GCS)
def test_open_file_keeps_to_its_version_where_the_driver_is_version_aware(cloud, request):
    bucket, old = cloud(), bytes(300_000)
    if bucket.url.startswith("s3"):
        request.getfixturevalue("s3_client").put_bucket_versioning(
            Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"}
        )
    writer = writer_for(bucket.url, bucket.options)
    writer.write("a", old)
    reader = storage_for(bucket.url, {**bucket.options, "version_aware": True}).reader

    with reader.open(b"a") as file:
        writer.write("a", b"new")
        assert (file.read(), reader.read(b"a")) == (old, b"new")


@on(GCS)
def test_path_may_name_a_generation_where_the_driver_is_version_aware(cloud):
    bucket = cloud({"a": b"old"})
    writer_for(bucket.url, bucket.options).write("a", b"new")
    options = {**bucket.options, "version_aware": True}

    index = pfs.FileIndex.from_paths(["a#1", "a"], bucket.url, storage_options=options)

    assert [index.read(0), index.read(1)] == [b"old", b"new"]
