"""Keys are taken as they are, however the server writes them down."""

import pytest

from parallel_fs_dataset.backends import writer_for
from parallel_fs_dataset.packed import encode_path

from .listing import in_index_order, listed

pytestmark = pytest.mark.needs("s3fs")

ODD = [
    "/lead",
    "a//b",
    "a/./c",
    "a/../d",
    "a/..",
    "a b+c",
    "100%25",
    "&amp;<Key>",
    "é猫",
    "v?versionId=1",
]


def test_marker_is_dropped_and_an_empty_file_is_kept(s3_bucket):
    index = listed(s3_bucket({"d/": b"", "d/1.jpg": b"one", "d/empty": b"", "only-marker/": b""}))

    assert list(zip(index.relpaths(), index.sizes)) == [("d/1.jpg", 3), ("d/empty", 0)]


def test_empty_bucket_is_an_empty_index(s3_bucket):
    assert len(listed(s3_bucket())) == 0


@pytest.mark.parametrize("quirks", [[], ["no-url-encoding"]])
def test_odd_keys_are_listed_read_and_opened_verbatim(slow_s3, quirks):
    keys = in_index_order([*ODD, "a", "tab\tnew\nline"])
    index = listed(slow_s3(keys, quirks=quirks), hidden=True)

    assert [encode_path(key) for key in index.relpaths()] == [key.encode() for key in keys]
    for at, key in enumerate(keys):
        with index.open(at) as file:
            assert index.read(at) == file.read() == key.encode()


def test_root_is_literal(slow_s3):
    bucket = slow_s3(["a//1", "a/2", "[a]*::b/3"])

    assert list(listed(bucket, "/a//")) == ["s3://bucket/a//1"]
    assert listed(bucket, "/[a]*::b").read(0) == b"[a]*::b/3"


def test_plain_page_reaches_no_xml_parser_where_botocore_has_the_hook(slow_s3, monkeypatch):
    from xml.etree import ElementTree

    from botocore import handlers, parsers

    has_hook = any(entry[0].startswith("before-parse") for entry in handlers.BUILTIN_HANDLERS)
    tags = []

    class Builder(ElementTree.TreeBuilder):
        def start(self, tag, attributes):
            tags.append(tag.rpartition("}")[2])
            return super().start(tag, attributes)

    for module in (handlers, parsers):
        monkeypatch.setattr(module.ETree, "TreeBuilder", Builder)

    assert list(listed(slow_s3(["a b", "c&d"])).relpaths()) == ["a b", "c&d"]
    assert tags.count("Key") == (0 if has_hook else 2)


ROW = "<Contents><Size>7</Size><LastModified>1970-01-01T00:00:01.5Z</LastModified>%s</Contents>"
PAGE = "<ListBucketResult><IsTruncated>false</IsTruncated>%s</ListBucketResult>"


@pytest.mark.parametrize(
    "rows, name",
    [
        (ROW % "<Key>a+%41</Key>", "a+%41"),
        (ROW % "<Key>a+%41%2B</Key>" + "<EncodingType>url</EncodingType>", "a A+"),
        (ROW % "<Key>&#x41;&amp;lt;</Key>", "A&lt;"),
        (ROW % "<Key><![CDATA[<Key>b]]></Key>", "<Key>b"),
        (ROW % '<Key xml:space="preserve"> a </Key>', " a "),
        (ROW % "<Key>a</Key>" + "<!--" + ROW % "<Key>b</Key>" + "-->", "a"),
    ],
    ids=["unencoded", "encoded", "entities", "cdata", "attribute", "comment"],
)
def test_any_valid_xml_is_read_as_xml(slow_s3, rows, name):
    index = listed(slow_s3([], replies={"1": [200, PAGE % rows]}))

    assert (index.relpath(0), len(index)) == (name, 1)
    assert (index.sizes[0], index.mtimes[0]) == (7, 1_500_000_000)


def test_key_with_a_nul_is_refused_by_name(slow_s3):
    with pytest.raises(OSError, match=r"'a\\x00b' holds a NUL"):
        listed(slow_s3(["a\0b", "c"]))


def test_writer_fills_a_bucket_and_makes_none(s3_bucket):
    bucket = s3_bucket()
    writer = writer_for(bucket.url + "/new", bucket.options)
    elsewhere = writer_for("s3://missing-bucket/new", bucket.options)
    assert writer.is_empty()

    writer.make_directory("a")
    writer.write("a/1", b"one")
    elsewhere.make_directory("a")

    assert not writer.is_empty()
    assert listed(bucket, "/new").read(0) == b"one"
    with pytest.raises(FileNotFoundError, match="no such bucket"):
        elsewhere.write("a/1", b"one")
