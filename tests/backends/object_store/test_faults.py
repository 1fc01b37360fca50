"""Each way that S3 can fail has its own error, and none gives a short list."""

import errno
import logging
import pickle
import socket
import traceback

import pytest

import parallel_fs_dataset as pfs
from tests.support.s3 import KEY, SECRET, options_for
from tests.tools.slow_s3 import refusal

from .listing import listed

pytestmark = pytest.mark.needs("s3fs")

KEYS = [f"{number:02d}.jpg" for number in range(30)]
PAGE = "<ListBucketResult><IsTruncated>true</IsTruncated>%s</ListBucketResult>"
TOKEN = "<NextContinuationToken>10</NextContinuationToken>"
ROW = "<Contents><Key>%s</Key><Size>1</Size></Contents>"


def test_503_on_the_second_page_is_tried_again(slow_s3):
    bucket = slow_s3(KEYS, page_size=10, replies={"2": refusal(503, "SlowDown")})

    assert list(listed(bucket, concurrency=1).relpaths()) == KEYS
    assert bucket.requests() == {"list": 4}


@pytest.mark.parametrize(
    "reply, code, words",
    [
        (refusal(503, "SlowDown"), errno.EBUSY, "still throttled"),
        (refusal(403, "AccessDenied"), errno.EACCES, "s3:ListBucket"),
        (refusal(400, "ExpiredToken"), errno.EACCES, "have expired"),
        (refusal(403, "InvalidAccessKeyId"), errno.EACCES, "does not know the access key"),
        (refusal(403, "SignatureDoesNotMatch"), errno.EACCES, "secret key is wrong"),
        (refusal(500, "InternalError", "disk on fire"), errno.EIO, "500: disk on fire"),
        (refusal(200, "InternalError"), None, "check"),
        ([200, "<html><body>Sign in</body></html>"], errno.EPROTO, "speaks S3"),
        ([200, ""], errno.EPROTO, "speaks S3"),
        ([200, (PAGE % (ROW % "99"))[:-10]], None, "check"),
        ([200, PAGE % (ROW % "99")], errno.EPROTO, "no way to ask for the rest"),
        ([200, PAGE % TOKEN], errno.EPROTO, "the same page twice"),
        ([200, PAGE % (ROW % "00" + TOKEN.replace("10", "20"))], errno.EPROTO, "out of order"),
    ],
)
def test_lasting_fault_after_the_first_page_raises_even_when_skipping(
    slow_s3, impatient, reply, code, words
):
    bucket = slow_s3(KEYS, page_size=10, replies={"2+": reply})

    with pytest.raises(OSError, match=words) as caught:
        listed(bucket, storage_options=impatient, concurrency=1, on_list_error="skip")

    assert caught.value.filename == bucket.url
    assert caught.value.errno in ([code] if code else [errno.EIO, errno.EPROTO])


def test_missing_bucket_is_named_by_a_real_server(s3_bucket):
    with pytest.raises(FileNotFoundError, match="no such bucket") as caught:
        pfs.list_files("s3://missing-bucket/data", storage_options=s3_bucket().options, walkers=1)

    assert caught.value.filename == "s3://missing-bucket/data"


def test_root_that_names_no_folder_says_what_it_is(slow_s3):
    bucket = slow_s3(["data/1.jpg"])

    with pytest.raises(NotADirectoryError):
        listed(bucket, "/data/1.jpg")
    with pytest.raises(FileNotFoundError, match="no key starts with"):
        listed(bucket, "/dat")
    with pytest.raises(FileNotFoundError, match="never a glob"):
        listed(bucket, "/data/*.jpg")
    with pytest.raises(ValueError, match="names no bucket"):
        pfs.list_files("s3://", storage_options=bucket.options)
    with pytest.raises(OSError, match="Invalid bucket name"):
        pfs.list_files("s3://a b/c", storage_options=bucket.options, walkers=0)


def test_missing_credentials_say_where_to_put_them(slow_s3, monkeypatch):
    async def finds_none(self):
        return None

    monkeypatch.setattr("aiobotocore.session.AioSession.get_credentials", finds_none)
    bucket, unnamed = slow_s3(KEYS), {"key": None, "secret": None}

    with pytest.raises(PermissionError, match=r"no credentials found; .* anon=True"):
        listed(bucket, storage_options=unnamed)
    assert len(listed(bucket, storage_options={**unnamed, "anon": True})) == len(KEYS)


def test_endpoint_that_does_not_listen_is_named(impatient):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = "http://127.0.0.1:%d" % deaf.getsockname()[1]
        options = {**options_for(endpoint), **impatient}

        with pytest.raises(OSError, match=f"cannot reach {endpoint}") as caught:
            pfs.list_files("s3://bucket", storage_options=options, walkers=0)

    assert caught.value.errno == errno.EHOSTUNREACH


def test_denied_folder_raises_or_is_skipped_where_the_policy_goes_by_folder(slow_s3):
    bucket = slow_s3(["a/1", "b/1"], deny="b/", quirks=["needs-delimiter"])

    with pytest.raises(PermissionError) as caught:
        listed(bucket)
    with pytest.warns(UserWarning, match="skipped 1 path"):
        index = listed(bucket, on_list_error="skip")

    assert caught.value.filename == index.errors[0].filename == "s3://bucket/b"
    assert list(index.relpaths()) == ["a/1"]


def test_requester_pays_reaches_listing_and_reading(slow_s3):
    bucket = slow_s3(KEYS, quirks=["requester-pays"])

    with pytest.raises(PermissionError, match="requester_pays=True"):
        listed(bucket)
    assert listed(bucket, storage_options={"requester_pays": True}).read(0) == b"00.jpg"


def test_no_secret_shows_even_if_the_server_repeats_it(slow_s3, caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "parallel_fs_dataset")
    bucket = slow_s3(KEYS, replies={"2+": refusal(400, "Odd", f"{KEY} {SECRET} dummy-token")})
    url, options = f"s3://{KEY}:{SECRET}@bucket", {"client_kwargs": bucket.options["client_kwargs"]}
    options["token"] = "dummy-token"
    index = pfs.list_files(url, storage_options=options, walkers=0)
    index.save(tmp_path / "index")

    with pytest.raises(OSError, match=r"\*\*\* \*\*\* \*\*\*") as reading:
        index.read(0)
    with pytest.raises(OSError, match=r"\*\*\* \*\*\* \*\*\*") as listing:
        pfs.list_files(url, storage_options=options, walkers=1)

    shown = [repr(index), index[0], caplog.text, repr((tmp_path / "index").read_bytes())]
    for caught in (reading, listing):
        shown += traceback.format_exception(caught.type, caught.value, caught.tb.tb_next)
        shown.append(repr(pickle.dumps(caught.value)))
    assert "dummy-" not in "".join(shown)
