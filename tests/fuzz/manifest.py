"""Fuzz the manifest reader: python -m tests.fuzz.manifest [-max_total_time=600]

Any bytes give a sound index, or a one-line ValueError that names the file. The same bytes, cut
into names and written in each form that can hold any name, read back exactly. The root is always
a local folder, so no input can lead the reader anywhere else.
"""

import gzip
import importlib.util
import io
import json
import os
import warnings

import parallel_fs_dataset as pfs
from parallel_fs_dataset import manifest  # noqa: F401 (to be instrumented)
from tests.support.trees import write_tree

from .running import fuzz

FILES = [b"cat/1.jpg", b"cat/caf\xc3\xa9 2.jpg", b"dog/a\nb.jpg"]
NAMES = ["list", "list.csv", "list.jsonl", "list.parquet"]
OPTIONS = [
    *[{}] * 4,
    *({"column": "path"}, {"column": 1}, {"header": True}, {"delimiter": " "}),
    *({"template": "cat/{}.jpg"}, {"old_root": "data"}, {"records": "images"}),
]
WORDS = [
    *(b"path", b"file", b"size", b"mtime_ns", b"Total", b"sep=;\n", b"```", b"# ", b"n/a", b"TRUE"),
    *(b".jpg", b"./", b"../", b"data/", b"//", b"file:///", b"x://", b"C:\\", b"\x1b[0m", b"1e9"),
    *(b"\r\n", b"\n", b"\0", b"\t", b",", b";", b'"', b" ", b"\xef\xbb\xbf", b"\xff\xfe", b"\xe9"),
    *(b"{", b"[", b"null", b"\\u0000", b"\\ud800", b"\\udce9", b"9" * 20, b"e\xcc\x81"),
]


def seeds():
    table = "path,label,weight\ncat/1.jpg,0,0.5\n./cat/caf\xe9 2.jpg,1,n/a\n"
    zipped = gzip.compress(table.encode("utf-8"))
    found = [
        b".\n./cat\n./cat/1.jpg\n./dog/a\nb.jpg\n",
        b"data/cat/1.jpg\0data/dog/a\nb.jpg\0",
        b"image label\ncat/1.jpg 0\ncat/3.jpg 1\n",
        b"1 cat/1.jpg\n2 cat/3.jpg\n",
        b"12\t2024-02-29T01:02:03Z\tcat/1.jpg\n-\t-\tdog/a\nb.jpg\n",
        b'Photos;\r\n;\r\nFile;Size\r\ncat\\caf\xe9 2.jpg;"1,5"\r\nTotal;1,5\r\n',
        b'path\ttext\ncat/1.jpg\t"Go\n',
        b'{"path": "cat/1.jpg", "size": 1, "mtime_ns": 2}\n{"path": "a", "box": [1.5, {}]}\n',
        b'["cat/1.jpg", "a"]',
        b'{"v": "a.b", "images": [{"a": {"path": ["cat/1.jpg"]}}], "m": {"cat/1.jpg": [1]}}',
        b"/data/cat\n1.jpg\t16000\n",
        b"2024-01-02 03:04:05  12 cat/1.jpg\nTotal Objects: 1\n",
        table.encode("utf-8"),
        table.encode("utf-16"),
        zipped[:4] + bytes(4) + zipped[8:],  # without the time of day
    ]
    return found + ([_parquet()] if importlib.util.find_spec("pyarrow") else [])


def _parquet():
    import pyarrow.parquet

    file = io.BytesIO()
    table = pyarrow.table({"path": ["cat/1.jpg", "a"], "label": [1, None], "tags": [["x"], []]})
    pyarrow.parquet.write_table(table, file, compression="none")
    return file.getvalue()


def _read(data, folder, name, root, **options):
    path = os.path.join(folder, name)
    with open(path, "wb") as file:
        file.write(data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return pfs.FileIndex.from_manifest(path, root, **options)


def check(data, folder):
    """Return whether the data was read as a manifest."""
    _check_names(data, folder)
    name, root = NAMES[len(data) % len(NAMES)], os.path.join(folder, "data")
    if not os.path.isdir(root):
        write_tree(root, FILES)
    try:
        index = _read(data, folder, name, root, **OPTIONS[len(data) % len(OPTIONS)])
    except ValueError as error:
        assert str(error).startswith(os.path.join(folder, name) + ": "), error
        assert "\n" not in str(error) and len(str(error)) < 3000, error
        return False
    except ImportError:
        assert data.startswith(b"PAR1")
        return False
    relpaths = index.relpaths()
    assert len(relpaths) == len(index)
    assert not any({"", ".", ".."} & set(relpath.split("/")) for relpath in relpaths)
    assert index[index.find(relpaths)].relpaths() == relpaths
    for column in [*index.columns.values(), index.sizes, index.mtimes]:
        assert column is None or len(column.tolist()) == len(index)
    return True


def _check_names(data, folder):
    pieces = data[:250].replace(b"/", b"").split(b"\0")[:5]
    names = [piece if piece.strip(b".") else b"x" for piece in pieces]
    texts = [name.decode("utf-8", "surrogateescape") for name in names]
    # Without "./", as find and pfsd write it, a name could be a blank row or gzip's signature.
    forms = [
        b"".join(b"./%s\0" % name for name in names),
        "".join(json.dumps({"path": text}) + "\n" for text in texts).encode(),
        b"path\n" + b"".join(b'"./%s"\n' % name.replace(b'"', b'""') for name in names),
    ]
    root = write_tree(os.path.join(folder, "odd"), names)
    try:
        index = _read(forms[len(data) % len(forms)], folder, "names", root)
        assert list(map(os.fsencode, index.relpaths())) == names
    finally:
        for name in set(names):
            os.remove(os.path.join(os.fsencode(root), name))


if __name__ == "__main__":
    fuzz(check, seeds(), WORDS)
