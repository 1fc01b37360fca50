"""A long manifest is read in pieces, and where the cuts fall changes nothing."""

import gzip
import json

import numpy as np
import pytest

from parallel_fs_dataset.manifest import source

NAMES = [f"d{number % 3}/{number}.jpg" for number in range(60)]
CAPTIONS = [f"line\nand {'é' * (number == 50)}more" for number in range(60)]
ROWS = list(zip(NAMES, CAPTIONS))
CSV = "path,text\n" + "".join(f'{name},"{text}"\n' for name, text in ROWS)
RECORDS = [{"path": name, "text": text} for name, text in ROWS]


@pytest.fixture(autouse=True, params=[32, 100])
def small_pieces(request, monkeypatch):
    monkeypatch.setattr(source, "PIECE_BYTES", request.param)


@pytest.mark.parametrize(
    "data",
    [
        CSV.encode(),
        CSV.encode("cp1252"),
        CSV.encode("utf-16"),
        gzip.compress(CSV.encode()),
        "\n".join(map(json.dumps, RECORDS)).encode(),
        json.dumps(RECORDS, indent=1).encode(),
        json.dumps({"images": RECORDS}, indent=1).encode(),
    ],
    ids=["csv", "cp1252", "utf-16", "gzip", "json lines", "array", "document"],
)
def test_cells_and_records_may_span_pieces(read, tree, data):
    index = read(data, tree(NAMES))

    assert (index.relpaths(), index.columns) == (NAMES, {"text": CAPTIONS})


@pytest.mark.parametrize("end", [b"\n", b"\0"])
def test_raw_bytes_and_utf8_survive_side_by_side(read, tree, end):
    names = [b"caf\xc3\xa9", *map(str.encode, NAMES), b"caf\xe9", b"\x81"]

    index = read(end.join(names), tree(names))

    assert [index.read(at) for at in range(len(index))] == names


def test_comments_blank_rows_and_headers_are_left_out_of_every_piece(read, tree):
    fillers = ["", "\n", "", "# note\n", "", "path,n\n", "", ",\n", "", ""]
    text = "path,n\n" + "".join(f"{x},{n}\n{fillers[n % 10]}" for n, x in enumerate(NAMES))

    index = read(text, tree(NAMES))

    assert (index.relpaths(), index.columns["n"].tolist()) == (NAMES, list(range(60)))


@pytest.mark.parametrize(
    "early, late, expected",
    [
        ("1", "2.5", [1.0, 2.5]),
        ("", "2", [np.nan, 2.0]),
        ("true", "x", ["true", "x"]),
        ("1", "007", ["1", "007"]),
        ("9007199254740993", "0.5", ["9007199254740993", "0.5"]),
    ],
)
def test_a_column_has_one_type_throughout(read, early, late, expected):
    column = read("path,x\n" + f"a.jpg,{early}\n" * 50 + f"a.jpg,{late}\n", "/data").columns["x"]

    np.testing.assert_equal([column[0], column[-1]], expected)


def test_an_error_in_a_later_piece_names_its_line(read):
    with pytest.raises(ValueError, match=r"line 122: '/etc/x\.jpg' is outside"):
        read(CSV + "/etc/x.jpg,\n", "/data")
