"""Which column holds the paths, and what becomes of the others."""

import json

import numpy as np
import pytest

NAN, INF = float("nan"), float("inf")


def table(cells, delimiter=","):
    return f"path{delimiter}x\n" + "".join(f"a.jpg{delimiter}{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    "header, row",
    [
        ("id,filepath", "7,a.jpg"),
        ("Image Path,caption", "a.jpg,A cat."),
        ("mask_path,path", "m.png,a.jpg"),
        ("image,mask", "a.jpg,m.png"),
        ("file_name,image", "a.jpg,12"),
        (",x,y", "0,a.jpg,n/a"),
        ("0,1", "cat,a.jpg"),
        ("path,km/h,f1.score", "a.jpg,1,2"),
    ],
)
def test_the_path_column_is_found(read, header, row):
    assert read(f"{header}\n{row}\n", "/data", "list.csv").relpaths() == ["a.jpg"]


@pytest.mark.parametrize("header", ["path,filename", "image_path,mask_path", "left,right"])
def test_two_columns_of_paths_are_ambiguous(read, header):
    with pytest.raises(
        ValueError, match="ambiguous.*'{}', '{}'.*column=".format(*header.split(","))
    ):
        read(header + "\na.jpg,b.jpg\n", "/data")


def test_no_column_of_paths(read):
    with pytest.raises(ValueError, match=r"no column seems to hold paths, of 'id', 'kind'"):
        read("id,kind\n1,cat\n", "/data", "list.csv")


@pytest.mark.parametrize("column", ["right", "Right ", 1, -1])
@pytest.mark.parametrize(
    "text", ["left,right\na.jpg,b.jpg\n", '{"left": "a.jpg", "right": "b.jpg"}\n']
)
def test_column_chooses_by_name_or_position(read, text, column):
    index = read(text, "/data", column=column)

    assert (index.relpaths(), index.columns) == (["b.jpg"], {"left": ["a.jpg"]})


@pytest.mark.parametrize("text", ["a.jpg,b.jpg\n", "a.jpg b.jpg\n", "1 b.jpg\n"])
def test_column_chooses_where_there_is_no_header(read, text):
    assert read(text, "/data", column=1).relpaths() == ["b.jpg"]


@pytest.mark.parametrize("column", ["mask", 2])
@pytest.mark.parametrize("text", ["path,x\na.jpg,1\n", "a.jpg\n", "a.jpg 1\n", '{"path": "a"}'])
def test_a_column_that_is_not_there(read, text, column):
    with pytest.raises(ValueError, match=f"there is no column {column!r}"):
        read(text, "/data", column=column)


def test_columns_of_one_name_are_both_kept(read):
    assert read("path,x,x\na.jpg,p,q\n", "/data").columns == {"x": ["p"], "x_2": ["q"]}


@pytest.mark.parametrize(
    "cells, dtype, expected",
    [
        (["1", " -2 ", "9223372036854775807"], "int64", [1, -2, 2**63 - 1]),
        (["1", "2.5", "1E+3", "-inf"], "float64", [1, 2.5, 1000, -INF]),
        (["1", "", "n/a", "NaN"], "float64", [1, NAN, NAN, NAN]),
        (["1", "\u22122"], "int64", [1, -2]),
        (["TRUE", "false"], "bool", [True, False]),
    ],
)
def test_numbers_become_read_only_arrays(read, cells, dtype, expected):
    column = read(table(cells), "/data").columns["x"]

    np.testing.assert_array_equal(column, expected)
    assert (column.dtype, column.flags.writeable) == (dtype, False)


@pytest.mark.parametrize(
    "cells",
    [["007", "12"], ["9" * 19], ["9" * 5000], ["9007199254740993", ""], ["NA", ""], ["12e345"]],
)
def test_text_is_never_made_a_number_that_loses_something(read, cells):
    assert read(table(cells), "/data").columns["x"] == cells


@pytest.mark.parametrize("odd", ["#DIV/0!", "1,234", "1.234,5", "(5)"])
def test_one_odd_cell_among_numbers_is_named(read, odd):
    index = read(table(["1", odd, "3"], ";"), "/data", warns="line 3: .* not plainly a number")

    assert index.columns["x"] == ["1", odd, "3"]


def test_a_point_that_may_group_thousands_is_named(read):
    index = read(table(["950", "1.200"], ";"), "/data", warns="line 3: '1.200' may be thousands")

    assert index.columns["x"].tolist() == [950, 1.2]
    assert read(table(["0.950", "1.200", "2"], ";"), "/data").columns["x"][1] == 1.2


@pytest.mark.once
def test_labels_that_become_one_number_are_named(read):
    index = read(table(["1.1", "1.9", "1.10"]), "/data", warns="line 4: '1.10' .* same number")

    assert index.columns["x"].tolist() == [1.1, 1.9, 1.1]
    assert read(table(["1.10", "2.5", "1", "1.0"]), "/data").columns["x"][0] == 1.1


def test_a_column_that_cannot_be_sizes_is_only_a_column(read):
    index = read("path,size\na.jpg,-1\n", "/data")

    assert (index.sizes, index.columns["size"].tolist()) == (None, [-1])


def test_json_keeps_its_own_types(read):
    records = [{"path": "a", "id": "7", "n": 1, "box": [1, 2]}, {"id": "8", "path": "b", "new": 1}]

    columns = read("\n".join(map(json.dumps, records)), "/data").columns

    assert (columns["id"], columns["box"]) == (["7", "8"], ["[1, 2]", ""])
    np.testing.assert_array_equal([columns["n"], columns["new"]], [[1, NAN], [NAN, 1]])


def test_sizes_and_times_reach_the_index_in_its_order(read):
    index = read("path,size,mtime_ns\nb,2,20\na,1,-10\nb,2,20\n", "/data")

    assert (index.sizes.tolist(), index.mtimes.tolist()) == ([2, 1, 2], [20, -10, 20])


def test_labels_in_cp1252_are_read_and_other_code_pages_are_doubted(read):
    assert read(table(["Bär"]).encode("cp1252"), "/data").columns["x"] == ["Bär"]
    read(table(["кошка"]).encode("cp1251"), "/data", warns="line 2: .* column 'x' is not UTF-8")


@pytest.mark.parametrize(
    "label, encoding", [("kočka", "cp1250"), ("kuş", "cp1254"), ("šuo", "cp1257"), ("ñu", "cp1252")]
)
def test_letter_on_which_latin_code_pages_differ_is_doubted_unless_stated(read, label, encoding):
    data = table([label]).encode(encoding)

    read(data, "/data", warns="line 2: .* taken for cp1252; state encoding=")
    assert read(data, "/data", encoding=encoding).columns["x"] == [label]
