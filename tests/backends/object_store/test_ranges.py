"""Wherever the cuts fall, ranges give the serial listing, in few requests."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parallel_fs_dataset as pfs

from .listing import in_index_order, listed, scan_in_rounds

pytestmark = pytest.mark.needs("s3fs")

PIECES = [
    "/",
    "/",
    "a/",
    "0",
    "1",
    "9",
    "a",
    "z",
    ".",
    "-",
    " ",
    "+",
    "%41",
    "&",
    "<",
    "é",
    "猫",
    "\U0010ffff",
]
NUMBERED = [f"{folder}/{number:03d}.jpg" for folder in ("a", "a-b", "b/c") for number in range(20)]


def folders_of(keys):
    return {key[: at + 1] for key in keys for at in range(len(key)) if key[at] == "/"} | {""}


@st.composite
def key_sets(draw):
    random = draw(st.randoms(use_true_random=True))

    def text(most):
        return "".join(random.choice(PIECES) for _ in range(random.randint(1, most)))

    stems = [text(5) for _ in range(random.randint(1, 6))]
    return {random.choice(stems) + text(4) for _ in range(random.randint(1, 50))}


@settings(max_examples=30)
@given(key_sets(), st.integers(2, 9), st.sampled_from([None, None, 1, 2, 3]), st.booleans())
@pytest.mark.once
def test_random_keys_and_page_sizes_give_the_serial_listing(slow_s3, keys, size, depth, hidden):
    bucket = slow_s3(
        [f"data/{key}" for key in keys] + ["data", "data0"], page_size=size, latency_ms=4
    )

    index = listed(bucket, "/data", hidden=hidden, max_depth=depth)

    def is_kept(path):
        return path.count("/") < (depth or 99) and (hidden or "/." not in "/" + path)

    expected = list(filter(is_kept, in_index_order(keys)))
    assert list(index.relpaths()) == expected
    assert index.stats.directories_read == index.stats.directories
    assert index.stats.directories == len(list(filter(is_kept, folders_of(keys))))
    if expected:
        assert index.sizes.tolist() == [len(f"data/{key}".encode()) for key in expected]
    if depth is None:
        assert bucket.requests()["list"] <= 2 * -(-len(keys) // size)


def digest(number):
    return hashlib.sha1(b"%d" % number).hexdigest()


@pytest.mark.parametrize(
    "key",
    [
        lambda number: f"img_{number:08d}.jpg",
        lambda number: f"class_{number // 100:03d}/{number % 100}.jpg",
        lambda number: "".join(chr(0x4E00 + int(digest(number)[at:][:3], 16)) for at in (0, 3, 6)),
        lambda number: f"m/deep/down/{digest(number)}" if number % 50 else digest(number),
    ],
    ids=["numbered", "classes", "chinese", "skewed"],
)
def test_forty_pages_take_few_round_trips_and_at_most_twice_the_requests(slow_s3, key):
    keys = sorted(map(key, range(2000)))
    bucket = slow_s3(keys, page_size=50)

    found, rounds = scan_in_rounds(bucket)

    assert found == keys
    assert rounds <= 16
    assert bucket.requests()["list"] <= 80


def test_landmarks_split_at_once_and_may_be_out_of_date(slow_s3):
    keys = [f"{number:04d}" for number in range(400)]
    split_hints = tuple(b"%04d" % number for number in range(19, 500, 20))

    assert scan_in_rounds(slow_s3(keys, page_size=25), split_hints) == (keys, 3)


def test_500_keys_take_one_request_and_bring_sizes_and_times(slow_s3):
    bucket = slow_s3(f"{number % 100}/{number}" for number in range(500))

    index = listed(bucket, walkers=2)

    assert bucket.requests() == {"list": 1}
    assert index.sizes.tolist() == [len(key) for key in index.relpaths()]
    assert index.mtimes.tolist() == [1_704_067_200 * 10**9] * 500


@pytest.mark.parametrize(
    "options", [{}, {"include": "*.jpg"}, {"max_depth": 2}, {"exclude": "0000"}]
)
def test_tiny_folders_cost_no_request_each(slow_s3, options):
    bucket = slow_s3([f"{number // 2:04d}/{number}.jpg" for number in range(1200)], page_size=400)

    assert len(listed(bucket, **options)) == 1200 - 2 * ("exclude" in options)
    assert bucket.requests()["list"] <= 6


@pytest.mark.parametrize(
    "name, options, most",
    [
        (".git/{}", {}, 2),
        ("a/b/{}", {"exclude": "b"}, 5),
        ("a/{}/1", {"max_depth": 2}, 9),
        ("a{}/1", {"include": "/z"}, 9),
    ],
)
def test_what_is_ruled_out_is_not_paged_through(slow_s3, name, options, most):
    numbers = range(400) if "{}/" in name else range(2000)
    junk = [
        name.format(number) + f"-{copy}"
        for number in numbers
        for copy in range(2000 // len(numbers))
    ]
    bucket = slow_s3([*junk, "z/1"], page_size=100)

    index = listed(bucket, **options)

    assert list(index.relpaths()) == ["z/1"]
    assert index.stats.hidden == name.startswith(".")
    assert bucket.requests()["list"] <= most


@pytest.mark.parametrize(
    "quirk",
    [
        "empty-pages",
        "ignores-start-after",
        "refuses-start-after",
        "unordered",
        "seaweed",
        "needs-delimiter",
    ],
)
def test_server_with_a_quirk_gives_the_whole_listing(slow_s3, quirk):
    keys = ["data/", *(f"data/{key}" for key in NUMBERED), *(f"data/.x/{n}" for n in range(30))]
    bucket = slow_s3(keys, page_size=8, latency_ms=4, quirks=[quirk])

    assert list(listed(bucket, "/data").relpaths()) == in_index_order(NUMBERED)


def test_small_folders_on_an_unordered_server_cost_no_request_each(slow_s3):
    keys = [f"{number // 2:03d}/{number}" for number in range(100)]
    bucket = slow_s3(keys, page_size=25, quirks=["unordered"])

    index = listed(bucket)

    assert (list(index.relpaths()), index.stats.directories) == (in_index_order(keys), 51)
    assert bucket.requests() == {"list": 4}


def test_directory_bucket_is_walked_by_folder_without_start_after(slow_s3, monkeypatch):
    bucket = slow_s3(NUMBERED[:20], page_size=5)
    # Or else botocore would open a session, which this server does not offer.
    monkeypatch.setenv("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true")
    options = {**bucket.options, "config_kwargs": {"s3": {"addressing_style": "path"}}}

    index = pfs.list_files("s3://data--usw2-az1--x-s3", storage_options=options, walkers=0)

    assert list(index.relpaths()) == NUMBERED[:20]
    assert bucket.requests() == {"list": 2 + 1 + 4}  # each folder is first tried flat


def test_real_server_gives_the_serial_listing_in_ranges(s3_bucket, monkeypatch):
    """MinIO, asked for the keys after one in "a/", counts those in "a-b/" and reports the end."""
    import s3fs

    names = ["%41", "&<>", "x+y", *map(str, range(9))]
    keys = [f"{folder}/{name}" for folder in ("a-b", "a", "a/b", "猫 é") for name in names]
    bucket, asked, call = s3_bucket(keys), [], s3fs.S3FileSystem._call_s3

    def in_small_pages(self, method, **arguments):
        asked.append(arguments)
        return call(self, method, MaxKeys=3, **arguments)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", in_small_pages)

    assert scan_in_rounds(bucket)[0] == sorted(keys)
    assert sum("StartAfter" in arguments for arguments in asked) >= 3
