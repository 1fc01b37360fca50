"""Google Cloud Storage, Azure Blob Storage and the Hugging Face Hub, mocked on loopback.

    python -m tests.tools.cloud_mocks gcs|azure|hub

Each is written from its API's reference, and has what the emulators lack: paging, offsets, latency.
None checks a signature. The first line printed is the endpoint. POST /_setup takes a bucket's name
and the arguments of ``Bucket`` as JSON. GET /_stats returns the request counts and resets them.
"""

import bisect
import collections
import gzip
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from .slow_s3 import Server

MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"
Object = collections.namedtuple("Object", "body encoding is_folder generation")


class NumberedKeys:
    """More keys than a list could hold cheaply."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, at):
        return "%09d" % range(self.count)[at]


class Bucket:
    """``keys`` hold their own names; a number stands for so many keys. ``objects`` maps other keys
    to their contents in hex, their Content-Encoding, and whether they mark a folder.

    ``quirks``:
        ignores-seek, refuses-seek   as Azurite does, and as an older API version may
        hierarchical                 Azure's hierarchical namespace: "a/" comes before "a-b"
        utf-16                       keys are in the order of their UTF-16 code units
        requester-pays               a request that names no project to bill is refused
    """

    def __init__(self, keys=(), objects=None, page_size=None, latency_ms=0, quirks=()):
        self.page_size, self.latency_ms, self.quirks = page_size, latency_ms, set(quirks)
        self.history = collections.defaultdict(list)
        self.uploads = {}
        for key, (text, encoding, is_folder) in (objects or {}).items():
            self.history[key].append(Object(bytes.fromhex(text), encoding, is_folder, 1))
        if isinstance(keys, int):
            self.keys = self.ranks = NumberedKeys(keys)
        else:
            self.index({*keys, *self.history})

    def rank(self, key):
        if "utf-16" in self.quirks:
            return key.encode("utf-16-be").hex()
        return key.replace("/", "\0") if "hierarchical" in self.quirks else key

    def index(self, keys):
        self.keys = sorted(keys, key=self.rank)
        self.ranks = list(map(self.rank, self.keys))

    def put(self, key, body):
        self.history[key].append(Object(body, None, False, len(self.history[key]) + 1))
        self.index({*self.keys, key})

    def describe(self, key):
        if key in self.history:
            return self.history[key][-1]
        return Object(b"" if key.endswith("/") else key.encode(), None, False, 1)

    def get(self, key, generation=None):
        at = bisect.bisect_left(self.ranks, self.rank(key))
        if at == len(self.keys) or self.keys[at] != key:
            return None
        return self.history[key][int(generation) - 1] if generation else self.describe(key)

    def end_of(self, prefix):
        return bisect.bisect_left(self.ranks, self.rank(prefix) + "\U0010ffff" * 9)

    def page(self, prefix, delimiter, start, token, most, end=None):
        """Return keys, common prefixes and the next token. ``start`` is inclusive."""
        start = "" if "ignores-seek" in self.quirks else start
        at = bisect.bisect_left(self.ranks, max(self.rank(prefix), self.rank(start)))
        at, stop = max(at, int(token or 0)), self.end_of(prefix)
        if end:
            stop = min(stop, bisect.bisect_left(self.ranks, self.rank(end)))
        keys, prefixes = [], []
        while at < stop and len(keys) + len(prefixes) < min(most, self.page_size or most):
            key = self.keys[at]
            cut = key.find(delimiter, len(prefix)) if delimiter else -1
            if cut < 0:
                keys.append(key)
                at += 1
            else:
                prefixes.append(key[: cut + 1])
                at = self.end_of(prefixes[-1])
        return keys, prefixes, str(at) if at < stop else ""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    buckets, counts, counting = {}, collections.Counter(), threading.Lock()

    def do_GET(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path == "/_setup":
            settings = json.loads(self.body)
            name = settings.pop("name")
            self.buckets[name] = Bucket(**settings)
            self.counts.clear()
            self.reply(200, b"")
        elif url.path == "/_stats":
            counts = json.dumps(self.counts)
            self.counts.clear()
            self.reply(200, counts.encode())
        else:
            self.reply(*self.answer(url.path))

    do_HEAD = do_POST = do_PUT = do_GET

    def count(self, kind, bucket):
        with self.counting:
            self.counts[kind] += 1
        time.sleep(bucket.latency_ms / 1000)

    def content(self, found, headers, wanted):
        headers = {**headers, "ETag": f'"{found.generation}"', "Last-Modified": MODIFIED}
        if found.encoding:
            headers["Content-Encoding"] = found.encoding
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted or "")
        if not span:
            return 200, found.body, headers
        start, size = int(span[1]), len(found.body)
        if start >= size:
            return self.error(416, "InvalidRange")
        body = found.body[start : int(span[2] or size) + 1]
        headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{size}"
        return 206, body, headers

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


def as_json(value, status=200, **headers):
    return status, json.dumps(value).encode(), {"Content-Type": "application/json", **headers}


class Gcs(Handler):
    """The JSON API: objects.list, objects.get and objects.insert."""

    def error(self, status, reason, message=None):
        details = {"code": status, "message": message or reason, "errors": [{"reason": reason}]}
        return as_json({"error": details}, status)

    def answer(self, path):
        route = re.fullmatch(r"(/download|/upload)?/storage/v1/b/([^/]+)/o(?:/([^/]+))?", path)
        bucket = route and self.buckets.get(route[2])
        if not bucket:
            return self.error(404, "notFound", "The specified bucket does not exist.")
        if "requester-pays" in bucket.quirks and "userProject" not in self.query:
            said = "Bucket is a requester pays bucket but no user project provided."
            return self.error(400, "required", said)
        if route[1] == "/upload":
            return self.insert(bucket)
        if not route[3]:
            return self.list(bucket)
        key, is_media = unquote(route[3]), self.query.get("alt") == "media"
        self.count("object" if is_media else "stat", bucket)
        found = bucket.get(key, self.query.get("generation"))
        if found is None:
            return self.error(404, "notFound", "No such object")
        if not is_media:
            return as_json(self.resource(key, found))
        headers = {
            "x-goog-generation": found.generation,
            "x-goog-stored-content-length": len(found.body),
            "x-goog-stored-content-encoding": found.encoding or "identity",
        }
        if found.encoding == "gzip" and "gzip" not in self.headers.get("Accept-Encoding", ""):
            return 200, gzip.decompress(found.body), headers  # transcoding ignores a range
        return self.content(found, headers, self.headers["Range"])

    def resource(self, key, found):
        fields = {"name": key, "size": str(len(found.body)), "updated": "2024-01-01T00:00:00.000Z"}
        if not self.query.get("fields", "").startswith("kind,"):
            fields.update(kind="storage#object", generation=str(found.generation))
            fields.update({"contentEncoding": found.encoding} if found.encoding else {})
        return fields

    def list(self, bucket):
        self.count("list", bucket)
        names = ("prefix", "delimiter", "startOffset", "pageToken")
        keys, prefixes, token = bucket.page(
            *(self.query.get(name, "") for name in names),
            most=min(1000, int(self.query.get("maxResults", 1000))),
            end=self.query.get("endOffset"),
        )
        items = [self.resource(key, bucket.describe(key)) for key in keys]
        parts = {"items": items, "prefixes": prefixes, "nextPageToken": token}
        return as_json({"kind": "storage#objects", **{k: v for k, v in parts.items() if v}})

    def insert(self, bucket):
        self.count("put", bucket)
        if self.query["uploadType"] == "multipart":
            boundary = re.search('boundary="?([^";]+)', self.headers["Content-Type"])[1]
            parts = (b"\n" + self.body).split(b"\n--" + boundary.encode())[1:3]
            metadata, body = (re.split(b"\r?\n\r?\n", part, maxsplit=1)[1] for part in parts)
            key = json.loads(metadata)["name"]
        elif "upload_id" not in self.query:
            number = str(len(bucket.uploads))
            bucket.uploads[number] = json.loads(self.body)["name"], bytearray()
            where = f"http://{self.headers['Host']}{self.path}&upload_id={number}"
            return 200, b"", {"Location": where}
        else:
            key, body = bucket.uploads[self.query["upload_id"]]
            body += self.body
            if not self.headers["Content-Range"].endswith(f"/{len(body)}"):
                return 308, b"", {"Range": f"bytes=0-{len(body) - 1}"}
        bucket.put(key, bytes(body))
        return as_json(self.resource(key, bucket.describe(key)))


class Azure(Handler):
    """List Blobs, Get Blob and Get Blob Properties, at /ACCOUNT/CONTAINER/BLOB."""

    def error(self, status, code):
        body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
        return status, body.encode(), {"x-ms-error-code": code}

    def answer(self, path):
        container, _, key = unquote(path).split("/", 2)[2].partition("/")
        bucket = self.buckets.get(container)
        if not bucket:
            return self.error(404, "ContainerNotFound")
        if self.query.get("comp") == "list":
            return self.list(bucket, container)
        self.count("stat" if self.command == "HEAD" else "object", bucket)
        found = bucket.get(key, self.query.get("versionid"))
        if found is None:
            return self.error(404, "BlobNotFound")
        headers = {"x-ms-blob-type": "BlockBlob", "x-ms-version-id": found.generation}
        if found.is_folder:
            headers["x-ms-meta-hdi_isfolder"] = "true"
        return self.content(found, headers, self.headers["x-ms-range"] or self.headers["Range"])

    def name(self, key):
        if re.search("[\0-\b\v-\x1f\ufffe\uffff]", key):  # XML cannot hold these
            return f'<Name Encoded="true">{quote(key)}</Name>'
        return f"<Name>{escape(key)}</Name>"

    def blob(self, bucket, key):
        found, more = bucket.describe(key), ""
        if "hierarchical" in bucket.quirks:
            more = f"<ResourceType>{'directory' if found.is_folder else 'file'}</ResourceType>"
        marked = found.is_folder and "metadata" in self.query.get("include", "")
        return (
            f"<Blob>{self.name(key)}<Properties><Last-Modified>{MODIFIED}</Last-Modified>"
            f"<Etag>{found.generation}</Etag>{more}<Content-Length>{len(found.body)}"
            "</Content-Length><BlobType>BlockBlob</BlobType></Properties>"
            f"{'<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>' * marked}</Blob>"
        )

    def list(self, bucket, container):
        self.count("list", bucket)
        if "refuses-seek" in bucket.quirks and "startFrom" in self.query:
            return self.error(400, "UnsupportedQueryParameter")
        names = ("prefix", "delimiter", "startFrom", "marker")
        keys, prefixes, token = bucket.page(
            *(self.query.get(name, "") for name in names),
            most=min(5000, int(self.query.get("maxresults", 5000))),
        )
        rows = [self.blob(bucket, key) for key in keys]
        rows += [f"<BlobPrefix>{self.name(prefix)}</BlobPrefix>" for prefix in prefixes]
        text = (
            '\ufeff<?xml version="1.0" encoding="utf-8"?>'
            f'<EnumerationResults ContainerName="{container}">'
            f"<Blobs>{''.join(rows)}</Blobs><NextMarker>{token}</NextMarker></EnumerationResults>"
        )
        return 200, text.encode(), {"Content-Type": "application/xml"}


class Hub(Handler):
    """A dataset's information, tree and files. The bucket's name is the repository's."""

    def error(self, status, code):
        return as_json({"error": code}, status, **{"X-Error-Code": code})

    def answer(self, path):
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/([\w-]+)/[^/]+/?(.*))?", path)
        bucket = route and self.buckets.get(route[1])
        if not bucket:
            return self.error(404, "RepoNotFound")
        action, key = route[2] or "revision", unquote(route[3] or "")
        self.count({"tree": "list", "resolve": "object"}.get(action, "stat"), bucket)
        if action == "revision":
            return as_json({"id": route[1]})
        if action == "tree":
            return self.tree(bucket, path, key + "/" * bool(key))
        if action == "paths-info":
            asked = [value for name, value in parse_qsl(self.body.decode()) if name == "paths"]
            return as_json([self.entry(bucket, key) for key in asked if bucket.get(key)])
        found = bucket.get(key)
        if found is None:
            return self.error(404, "EntryNotFound")
        return self.content(found, {}, self.headers["Range"])

    def entry(self, bucket, key):
        kind = "directory" if key.endswith("/") else "file"
        size = len(bucket.describe(key).body)
        return {"type": kind, "oid": "0", "size": size, "path": key.rstrip("/")}

    def tree(self, bucket, path, prefix):
        keys = [key for key in bucket.keys if key.startswith(prefix)]
        if prefix and not keys:
            return self.error(404, "EntryNotFound")
        folders = {key[: cut.end()] for key in keys for cut in re.finditer("/", key)}
        names = [name for name in [*sorted(folders), *keys] if len(name) > len(prefix)]
        recursive = self.query.get("recursive", "").lower() == "true"
        if not recursive:
            names = [name for name in names if "/" not in name[len(prefix) : -1]]
        start, headers = int(self.query.get("cursor", 0)), {}
        stop = start + (bucket.page_size or 1000)
        if stop < len(names):
            following = f"http://{self.headers['Host']}{path}?recursive={recursive}&cursor={stop}"
            headers["Link"] = f'<{following}>; rel="next"'
        return as_json([self.entry(bucket, name) for name in names[start:stop]], **headers)


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), {"gcs": Gcs, "azure": Azure, "hub": Hub}[sys.argv[1]])
    print("http://127.0.0.1:%d" % server.server_address[1], flush=True)
    server.serve_forever()
