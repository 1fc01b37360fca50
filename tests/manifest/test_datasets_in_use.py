"""Manifests in the shapes that public datasets and common tools give them."""

import json
import os

import pytest

import parallel_fs_dataset as pfs

FILES = ["a/1.jpg", "b/my 2.jpg"]


@pytest.fixture
def root(tree):
    return tree([*FILES, "m/1.png", "m/2.png"])


def lists(index):
    return {name: column.tolist() for name, column in index.columns.items()}


@pytest.mark.parametrize("column", [None, 0])
@pytest.mark.parametrize("names", [["IM_1", "IM_2", "IM_3"], ["README", "a.jpg", "b.jpg"]])
def test_a_first_row_whose_file_exists_is_no_header(read, tree, names, column):
    text = "{},yes\n{},no\n{},no\n".format(*names)

    index = read(text, tree(names), column=column)

    assert (index.relpaths(), lists(index)) == (names, {"label": ["yes", "no", "no"]})


def test_a_first_row_that_is_like_the_others_never_goes_in_silence(read, tree):
    root = tree(["IM_2", "beta"])

    assert len(read("IM_1,yes\nIM_2,no\n", root, warns="line 1: .*IM_1.*header=")) == 2
    assert len(read("alpha,yes\nbeta,no\n", root, warns="'alpha' .*header=")) == 1


@pytest.mark.parametrize("column", [None, 0])
def test_fields_between_spaces_are_columns(read, root, column):
    index = read("a/1.jpg m/1.png 518.8\nb/my 2.jpg m/2.png 3\n", root, column=column)

    assert index.relpaths() == FILES
    assert lists(index) == {"column_1": ["m/1.png", "m/2.png"], "column_2": [518.8, 3]}


def test_a_later_field_can_be_chosen(read, root):
    assert read("a/1.jpg m/1.png 518.8\n", root, column=1).relpaths() == ["m/1.png"]


@pytest.mark.parametrize(
    "line, closing",
    [
        pytest.param("spk-yes {}", "", id="kaldi"),
        pytest.param("/{} 0", "", id="leading slash"),
        pytest.param('"{}" 0', "", id="quoted"),
        pytest.param("{} see example.org", "", id="caption"),
        pytest.param("2024-01-02 03:04:05       1234 {}", "", id="aws s3 ls"),
        pytest.param(
            "2024-01-02 03:04:05    1.2 KiB {}",
            "\nTotal Objects: 2\n   Total Size: 2.4 KiB\n",
            id="aws s3 ls --human-readable --summarize",
        ),
        pytest.param("d41d8cd98f00b204e9800998ecf8427e *{}", "", id="md5sum -b"),
        pytest.param("d41d8cd98f00b204e9800998ecf8427e  ./{}", "", id="md5sum"),
        pytest.param("-rw-r--r-- 1 me me 7 Jan  2 03:04 {}", "", id="ls -l"),
    ],
)
def test_the_path_is_found_among_fields(read, root, line, closing):
    text = "".join(line.format(path) + "\n" for path in FILES) + closing

    assert read(text, root).relpaths() == FILES


def test_the_output_of_gsutil(read, root):
    text = "".join(f"      1234  2024-01-02T03:04:05Z  gs://bkt/{path}\n" for path in FILES)

    index = read(text + "TOTAL: 2 objects, 2468 bytes (2.41 KiB)\n", root, old_root="gs://bkt")

    assert (index.relpaths(), index.columns["column_0"].tolist()) == (FILES, [1234, 1234])


@pytest.mark.parametrize("unlabelled", [1, 200])
def test_a_line_without_a_label_has_an_empty_one(read, root, unlabelled):
    index = read("b/my 2.jpg\n" * unlabelled + "a/1.jpg 1,2,3,4,0\n", root)

    assert index.relpaths() == [FILES[1]] * unlabelled + [FILES[0]]
    assert lists(index) == {"label": [""] * unlabelled + ["1,2,3,4,0"]}


@pytest.mark.parametrize(
    "folder, given, lead",
    [("{}/a", None, ""), ("{}/a", "{}/a", ""), ("{}/a", "{}", "a/"), ("/else/where", "{}/a", "")],
)
def test_a_folder_on_the_first_line_is_where_paths_start(read, tree, folder, given, lead):
    root = tree(["a/s/u1.wav", "a/s/u2.wav"])
    text = folder.format(root) + "\ns/u1.wav\t16000\ns/u2.wav\t8000\n"

    index = read(text, given and given.format(root))

    assert index.relpaths() == [lead + "s/u1.wav", lead + "s/u2.wav"]
    assert (index.read(1), lists(index)) == (b"a/s/u2.wav", {"label": [16000, 8000]})


@pytest.mark.parametrize("labels", [["1,10", "1,1"], ["1,10", "2,3"], ["3,200", "3,2"]])
def test_lists_of_labels_are_not_merged_into_one_number(read, root, labels):
    text = "".join(f"{path}\t{label}\n" for path, label in zip(FILES, labels))

    assert lists(read(text, root)) == {"label": labels}


def test_the_keys_of_an_inventory_are_unescaped(read, tree):
    names = ["a/x 1.jpg", "b/y(2).jpg", "c/1+1.jpg"]
    text = '"bkt","a/x+1.jpg"\n"bkt","b/y%282%29.jpg"\n"bkt","c/1%2B1.jpg"\n'

    assert read(text, tree(names)).relpaths() == names


COCO = {
    "info": {"url": "http://127.0.0.1:1/about.html"},
    "licenses": [{"url": "http://127.0.0.1:1/by/2.0/", "id": 1}],
    "images": [{"file_name": x, "coco_url": "http://127.0.0.1:1/1.jpg", "id": 7} for x in FILES],
    "annotations": [{"image_id": 7, "bbox": [1, 2, 3, 4], "segmentation": [[1.5]]}],
}


@pytest.mark.parametrize(
    "document, others",
    [
        (COCO, ["coco_url", "id"]),
        ({"reference": "example.org", "training": [{"image": x} for x in FILES]}, []),
        ({"data": {"split": FILES}}, []),
        ({x: ["x"] for x in FILES}, ["label"]),
        ({x: {"age": 3} for x in FILES}, ["age"]),
        ([{"images": [x], "text": "a cat"} for x in FILES], ["text"]),
        ([{"images": FILES, "text": "two cats"}], ["text"]),
        ([{"audio": {"path": x, "rate": 8}, "id": 1} for x in FILES], ["id", "audio.rate"]),
        ([{"parts": [{"file": x} for x in FILES]}], []),
    ],
)
@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("mounted", [True, False])
def test_paths_are_found_wherever_json_holds_them(read, root, document, others, indent, mounted):
    index = read(json.dumps(document, indent=indent), root if mounted else "/not/mounted")

    assert (index.relpaths(), list(index.columns)) == (FILES, others)


@pytest.mark.parametrize("form", ["jsonl", pytest.param("pq", marks=pytest.mark.needs("pyarrow"))])
@pytest.mark.parametrize(
    "field, column",
    [(lambda x: [x], None), (lambda x: {"path": x}, None), (lambda x: {"path": x}, "audio.path")],
)
def test_nested_paths_in_json_lines_and_parquet(tmp_path, root, form, field, column):
    records, path = [{"audio": field(x), "n": n} for n, x in enumerate(FILES)], tmp_path / form
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    if form == "pq":
        from pyarrow import json as arrow_json
        from pyarrow import parquet

        parquet.write_table(arrow_json.read_json(str(path)), str(path))

    index = pfs.FileIndex.from_manifest(path, root, column)

    assert (index.relpaths(), lists(index)) == (FILES, {"n": [0, 1]})


@pytest.mark.parametrize("wrapped", ["// exported\n{}\n", "```json\n{}\n```\n"])
def test_a_document_may_have_a_comment_or_a_fence_around_it(read, root, wrapped):
    index = read(wrapped.format(json.dumps(COCO)), root)

    assert (index.relpaths(), list(index.columns)) == (FILES, ["coco_url", "id"])


@pytest.mark.parametrize("key", ["path", "shot"])
def test_a_lone_record_is_no_document(read, root, key):
    index = read(json.dumps({key: FILES[0], "tags": ["x"]}), root)

    assert (index.relpaths(), lists(index)) == (FILES[:1], {"tags": ['["x"]']})


def test_a_long_array_on_one_line(read, root):
    text = json.dumps([{"path": FILES[0], "n": n, "text": "x" * 50} for n in range(15000)])

    assert len(text) > 1 << 20
    assert read(text, root).columns["n"].tolist() == list(range(15000))


@pytest.mark.parametrize(
    "text",
    [
        "path,x\na/1.jpg,1\n,2\na/1.jpg,3\n ,4\n",
        '\n{"images": ["a/1.jpg"]}\n{"images": []}\n{"images": ["a/1.jpg"]}\n{"x": 1}\n',
    ],
)
def test_rows_without_a_path_are_counted(read, root, text):
    with pytest.raises(ValueError, match="line 3: the path is missing, in 2 of 4 rows"):
        read(text, root)


def test_without_a_root_coco_is_read_from_beside_the_manifest(root):
    with open(os.path.join(root, "coco.json"), "w") as file:
        json.dump(COCO, file)

    assert pfs.FileIndex.from_manifest(file.name).read(1) == FILES[1].encode()
