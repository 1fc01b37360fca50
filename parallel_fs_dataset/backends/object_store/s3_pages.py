"""One reply to ListObjectsV2.

botocore spends 145 us on each key, which is more than the network does. So a plain page is read
here, before botocore sees it. Anything else is left to botocore: an error, a cut or foreign body,
an entity in a key, and every page where its ``before-parse`` event is missing.
"""

import base64
import errno
import re
from typing import Any, Dict, List, Mapping, NamedTuple, Optional
from urllib.parse import unquote_to_bytes

from ...errors import Message
from ...packed import pack, pack_numbers, unpack
from ..remote.base import to_bytes, to_text
from ..remote.entries import nanoseconds

_FIELD = "ParsedPage"
_NOTHING = b"<ListBucketResult></ListBucketResult>"

_WHOLE = re.compile(rb"""(<\?xml [^<>]*["'](?i:utf-8)["'][^<>]*>)?\s*<ListBucketResult[ >]""")
_TAGS = b"Key Size LastModified NextContinuationToken IsTruncated EncodingType".split()
_FOLDER = re.compile(rb"<CommonPrefixes>\s*<Prefix>([^<]*)</")


class Page(NamedTuple):
    keys: List[bytes]
    sizes: bytes  # packed, as are the times
    mtimes: bytes
    folders: List[bytes]  # common prefixes, each with its slash
    token: Optional[str]  # None on the last page
    server: str = ""

    @property
    def first(self) -> bytes:
        return min([*self.keys[:1], *self.folders[:1]], default=b"\0")  # which is no key

    @property
    def last(self) -> bytes:
        return max([b"", *self.keys[-1:], *self.folders[-1:]])

    @property
    def is_sorted(self) -> bool:
        """Tell whether the server keeps to byte order, as far as this page can show."""
        if self.server.startswith("SeaweedFS"):  # it walks a tree, so "a/" comes before "a-b/"
            return False
        return self.keys == sorted(self.keys) and self.folders == sorted(self.folders)


def _texts(tag: bytes, body: bytes) -> List[bytes]:
    opening, closing = b"<%s>" % tag, b"</%s>" % tag
    # A plain search is many times faster than the pattern, which stops at every tag.
    start, end = body.find(opening), body.rfind(closing) + len(closing)
    return re.compile(opening + b"([^<]*)</").findall(body, start, end) if start >= 0 else []


def _decoded(names: List[bytes]) -> List[bytes]:
    packed = pack(names)
    if b"%" not in packed and b"+" not in packed:
        return names
    return unpack(unquote_to_bytes(packed.replace(b"+", b" ")))


def parse_plain(body: bytes) -> Optional[Page]:
    """Return the page, or None unless there is just one way to read it."""
    whole = _WHOLE.match(body) and body.rstrip().endswith(b"</ListBucketResult>")
    if not whole or b"<!" in body or b"\r" in body:  # XML turns a CR into a line feed
        return None
    keys, sizes, times, tokens, truncated, encoding = (_texts(tag, body) for tag in _TAGS)
    folder_count = body.count(b"<CommonPrefixes")
    folders = _FOLDER.findall(body) if folder_count else []
    if b"&" in b"".join(keys + folders + tokens) or not all(map(bytes.isdigit, sizes)):
        return None
    if encoding == [b"url"]:
        keys, folders = _decoded(keys), _decoded(folders)
    elif b"<EncodingType" in body:
        return None
    moments: Dict[bytes, Any] = {time: nanoseconds(to_text(time)) for time in set(times)}
    goes_on = truncated == [b"true"] and len(tokens) == 1 and all(tokens)
    if (
        not len(keys) == len(sizes) == len(times) == body.count(b"<Contents")
        or len(folders) != folder_count
        or None in moments.values()
        or not (goes_on or truncated == [b"false"])
    ):
        return None
    return Page(
        keys,
        pack_numbers(map(int, sizes)),
        pack_numbers(map(moments.__getitem__, times)),
        folders,
        to_text(tokens[0]) if goes_on else None,
    )


def _before_parse(response_dict: Dict[str, Any], **event: Any) -> None:
    if response_dict["status_code"] == 200 and "customized_response_dict" in event:
        page = parse_plain(response_dict["body"])
        if page is not None:
            event["customized_response_dict"][_FIELD] = page
            response_dict["body"] = _NOTHING


def parse_early(client: Any) -> None:
    """From now on this client's listings can be read by ``page_of`` alone."""
    # The star puts this ahead of botocore's own handler, which parses each body to find errors.
    client.meta.events.register("before-parse.*.ListObjectsV2", _before_parse, unique_id=_FIELD)


def is_from_minio(token: str) -> bool:
    """Tell by a continuation token, since a proxy may replace the Server header."""
    try:
        return b"[minio_cache:" in base64.b64decode(token)
    except ValueError:
        return False


def not_s3(what: str) -> OSError:
    return OSError(
        errno.EPROTO, Message(f"the server sent {what}", "check that the endpoint speaks S3")
    )


def _from_botocore(reply: Mapping[str, Any]) -> Page:
    # botocore makes an empty reply of any XML, even an error's, that comes with status 200.
    if "IsTruncated" not in reply:
        raise not_s3("something other than a listing")
    if reply["IsTruncated"] and not reply.get("NextContinuationToken"):
        raise not_s3("part of a listing, and no way to ask for the rest")
    objects = reply.get("Contents", [])
    sizes = [item["Size"] for item in objects if "Size" in item]
    times = [nanoseconds(item["LastModified"]) or 0 for item in objects if "LastModified" in item]
    return Page(
        [to_bytes(item["Key"]) for item in objects],
        pack_numbers(sizes) if len(sizes) == len(objects) else b"",
        pack_numbers(times) if len(times) == len(sizes) == len(objects) else b"",
        [to_bytes(item["Prefix"]) for item in reply.get("CommonPrefixes", [])],
        reply["NextContinuationToken"] if reply["IsTruncated"] else None,
    )


def _below(prefix: bytes, names: List[bytes]) -> List[bytes]:
    if 0 in b"".join(names):
        name = to_text(next(name for name in names if 0 in name))
        raise OSError(
            errno.EILSEQ, Message(f"the key {name!r} holds a NUL, as no path may", "rename it")
        )
    if names and not (min(names).startswith(prefix) and max(names).startswith(prefix)):
        raise not_s3("keys from outside the prefix")
    return [name[len(prefix) :] for name in names]


def page_of(reply: Mapping[str, Any], prefix: bytes) -> Page:
    """Return the reply's page, with names relative to the prefix."""
    page: Page = reply.get(_FIELD) or _from_botocore(reply)
    return page._replace(
        keys=_below(prefix, page.keys),
        folders=_below(prefix, page.folders),
        server=reply["ResponseMetadata"]["HTTPHeaders"].get("server", ""),
    )
