"""One reply to ListObjectsV2.

botocore spends 145 us on each key, which is more than the network does. So a plain page is read
here, before botocore sees it. Anything else is left to botocore: an error, a truncated or odd body,
an entity in a key, and every page where its ``before-parse`` event is missing.
"""

import base64
import re
from typing import Any, Dict, List, Mapping, Optional
from urllib.parse import unquote_to_bytes

from ...packed import pack, pack_numbers, unpack
from ..remote.base import to_bytes, to_text
from ..remote.entries import nanoseconds
from .pages import Page, bad_listing, pack_times

_FIELD = "ParsedPage"
_NOTHING = b"<ListBucketResult></ListBucketResult>"

_WHOLE = re.compile(rb"""(<\?xml [^<>]*["'](?i:utf-8)["'][^<>]*>)?\s*<ListBucketResult[ >]""")
_TAGS = b"Key Size LastModified NextContinuationToken IsTruncated EncodingType".split()
_FOLDER = re.compile(rb"<CommonPrefixes>\s*<Prefix>([^<]*)</")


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
    """Parse a page with regular expressions. Return None if it needs a real XML parser."""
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
    mtimes = pack_times(times)
    has_more = truncated == [b"true"] and len(tokens) == 1 and all(tokens)
    is_whole = len(keys) == len(sizes) == len(times) == body.count(b"<Contents")
    is_whole &= len(folders) == folder_count and (has_more or truncated == [b"false"])
    if not is_whole or (keys and not mtimes):
        return None
    token = to_text(tokens[0]) if has_more else None
    return Page(keys, pack_numbers(map(int, sizes)), mtimes, folders, token)


def _before_parse(response_dict: Dict[str, Any], **event: Any) -> None:
    if response_dict["status_code"] == 200 and "customized_response_dict" in event:
        page = parse_plain(response_dict["body"])
        if page is not None:
            event["customized_response_dict"][_FIELD] = page
            response_dict["body"] = _NOTHING


def parse_early(client: Any) -> None:
    """Make the client parse pages with ``parse_plain``. Only ``page_of`` can then read them."""
    # The star puts this ahead of botocore's own handler, which parses each body to find errors.
    client.meta.events.register("before-parse.*.ListObjectsV2", _before_parse, unique_id=_FIELD)


def _is_from_minio(token: str) -> bool:
    """Recognise MinIO by its continuation token, since a proxy may replace the Server header."""
    try:
        return b"[minio_cache:" in base64.b64decode(token)
    except ValueError:
        return False


def _from_botocore(reply: Mapping[str, Any]) -> Page:
    # botocore makes an empty reply of any XML, even an error's, that comes with status 200.
    if "IsTruncated" not in reply:
        raise bad_listing("something other than a listing")
    if reply["IsTruncated"] and not reply.get("NextContinuationToken"):
        raise bad_listing("part of a listing, and no way to ask for the rest")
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


def page_of(reply: Mapping[str, Any]) -> Page:
    page: Page = reply.get(_FIELD) or _from_botocore(reply)
    server = reply["ResponseMetadata"]["HTTPHeaders"].get("server", "")
    # MinIO's StartAfter loses keys unless there is a delimiter: from inside "a/" it may report the
    # end if "a-b/" is large, and the token that follows may pass over a key.
    seeks_flat = not _is_from_minio(page.token or "")
    return page._replace(sorts_by_folder=server.startswith("SeaweedFS"), seeks_flat=seeks_flat)
