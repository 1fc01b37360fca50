"""Whatever the reader can guess, the caller can state, and what is stated is obeyed."""

import json
import os

import pytest


def lists(index):
    return {name: column.tolist() for name, column in index.columns.items()}


def test_header_true_drops_a_first_row_that_names_a_file(read, tree):
    index = read("a.jpg,x\nb.jpg,y\n", tree(["a.jpg", "b.jpg"]), header=True)

    assert (index.relpaths(), lists(index)) == (["b.jpg"], {"x": ["y"]})


@pytest.mark.parametrize("text", ["path,label\nb.jpg,y\n", "path\nb.jpg\n", "path x\nb.jpg y\n"])
def test_header_false_keeps_a_first_row_that_reads_like_a_header(read, tree, text):
    index = read(text, tree(["b.jpg"]), header=False, warns="line 1: 1 of 2 .*/path'")

    assert index.relpaths() == ["path", "b.jpg"]


@pytest.mark.parametrize(
    "delimiter, text, expected",
    [
        (",", "a.jpg,1\n", "a.jpg"),
        (" ", "a.jpg 1\n", "a.jpg"),
        (":", "a.jpg:1\n", "a.jpg"),
        (";", "a.jpg,1\n", "a.jpg,1"),
        ("\n", "b.jpg 1\n", "b.jpg 1"),
        ("\n", '["a.jpg"]\n', '["a.jpg"]'),
        ("\0", "a\nb\nc\0d", "a\nb\nc"),
    ],
)
def test_a_stated_delimiter_is_used_though_another_reading_exists(
    read, tree, delimiter, text, expected
):
    root = tree(["a.jpg", "a.jpg,1", "a.jpg 1", "b.jpg", "b.jpg 1", '["a.jpg"]', "a\nb\nc", "d"])

    assert read(text, root, delimiter=delimiter).relpath(0) == expected


@pytest.mark.parametrize(
    "label, encoding", [("合格", "gbk"), ("ネコ", "cp932"), ("고양이", "cp949"), ("貓", "big5")]
)
def test_another_code_page_is_right_if_stated_and_doubted_if_not(read, tree, label, encoding):
    data, root = f"path,label\na.jpg,{label}\n".encode(encoding), tree(["a.jpg"])

    assert read(data, root, encoding=encoding).columns["label"] == [label]
    read(data, root, warns="line 2: .*encoding=")


@pytest.mark.parametrize("on_disk", ["utf-8", "gbk"])
def test_names_in_a_stated_encoding_are_found_as_text_or_as_bytes(read, tree, on_disk):
    root = tree({"合格.jpg".encode(on_disk): b"found"})

    assert read("合格.jpg 1\n".encode("gbk"), root, encoding="gbk").read(0) == b"found"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "UTF-16", "utf-16-le", "utf-32-be", "latin1"])
def test_an_encoding_goes_by_any_of_its_names(read, encoding):
    data = "path,label\na.jpg,Bär\n".encode(encoding)

    assert read(data, "/data", encoding=encoding).columns["label"] == ["Bär"]


def test_a_stated_encoding_that_does_not_fit_is_an_error(read):
    with pytest.raises(ValueError, match=r"cannot be read as utf-8; check encoding="):
        read(b"caf\xe9.jpg\n", "/data", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("names", [["a.jpg"], ["狗/1.jpg", "é/2.jpg"]])
def test_wide_text_needs_no_mark(read, tree, encoding, names):
    root = tree([name.encode() for name in names])

    index = read("".join(f"{name}\n" for name in names).encode(encoding), root)

    assert list(map(os.fsencode, index.relpaths())) == [name.encode() for name in names]


@pytest.mark.parametrize("word", ["\u22122 K", "€", "©", "😀", "合格"])
def test_utf8_is_never_taken_for_anything_else(read, tree, word):
    name = f"{word}.jpg".encode()
    index = read(f"{word}.jpg,{word}\n", tree({name: b"found"}))

    assert (index.read(0), index.columns["label"]) == (b"found", [word])


@pytest.mark.parametrize(
    "text, template, columns",
    [
        ("id,breed\nk1,pug\n", "s/{}.jpg", {"breed": ["pug"]}),
        ("breed,Bild\npug,k1\n", "s/{}.jpg", {"breed": ["pug"]}),
        ("k1\r\n", "s/{}.jpg", {}),
        ("id\nk1\n", "s/{}.jpg", {}),
        ("k1 -1\n", "s/{}.jpg", {"label": [-1]}),
        ("id,synset\nk1,s\n", "{synset}/{ID}.jpg", {"id": ["k1"], "synset": ["s"]}),
        ("1,s\n", "{1}/k{0}.jpg", {"column_0": [1], "column_1": ["s"]}),
        ('{"n": 1, "x": "a"}\n{"n": 1, "x": "a"}\n', "s/k{}.jpg", {"x": ["a", "a"]}),
    ],
)
def test_a_template_makes_paths_of_cells(read, tree, text, template, columns):
    index = read(text, tree(["s/k1.jpg"]), template=template)

    assert (set(index.relpaths()), lists(index)) == ({"s/k1.jpg"}, columns)


def test_a_template_is_plain_substitution(read):
    assert read("{0}%s\n", "/data", template="%d/{}.jpg").relpaths() == ["%d/{0}%s.jpg"]
    with pytest.raises(ValueError, match=r"there is no column 'id\.real'"):
        read("id,x\n1,2\n", "/data", template="{id.real}.jpg")


def test_records_chooses_among_arrays(read, tree):
    root = tree(["a.jpg", "b.jpg"])
    text = json.dumps({"train": [{"image": "a.jpg"}], "more": {"test": [{"image": "b.jpg"}]}})

    assert read(text, root, records="train").relpaths() == ["a.jpg"]
    assert read(text, root, records="more.test").relpaths() == ["b.jpg"]
    with pytest.raises(ValueError, match=r"ambiguous.*'train', 'more.test'.*records="):
        read(text, root)
    with pytest.raises(ValueError, match=r"no array 'val'; .*'train'"):
        read(text, root, records="val")
    with pytest.raises(ValueError, match="leave out records="):
        read("a.jpg\n", root, records="train")


@pytest.mark.parametrize(
    "text, old_root",
    [
        ("/home/u/set/a/1.jpg 0\n", "/home/u/set"),
        ("/home/u/set/a/1.jpg 0\n", "/home/u/set/"),
        ("D:\\u\\set\\a\\1.jpg 0\r\n", "D:\\u\\set"),
        ("D:\\u\\set\\a\\1.jpg 0\r\n", "D:/u/set"),
        ("gs://bucket/a/1.jpg 0\n", "gs://bucket"),
    ],
)
def test_paths_from_another_machine_need_old_root(read, tree, text, old_root):
    root = tree(["a/1.jpg"])

    assert read(text, root, old_root=old_root).relpaths() == ["a/1.jpg"]
    with pytest.raises(ValueError, match=r"line 1: .* outside the root .*old_root="):
        read(text, root)


def test_old_root_is_whole_components(read, tree):
    with pytest.raises(ValueError, match=r"line 2: '/old2/a\.jpg' is outside"):
        read("/old/a.jpg\n/old2/a.jpg\n", tree(["a.jpg"]), old_root="/old")


@pytest.mark.parametrize(
    "options, error",
    [
        ({"header": 0}, TypeError),
        ({"records": 1}, TypeError),
        ({"delimiter": "::"}, ValueError),
        ({"template": "a.jpg"}, ValueError),
        ({"encoding": "klingon"}, LookupError),
    ],
)
def test_a_bad_option(read, options, error):
    with pytest.raises(error, match=next(iter(options))):
        read("a.jpg\n", "/data", **options)
