"""Each form of manifest, clean and as people save it, gives the same files and labels."""

import gzip
import json
import os
import threading

import numpy as np
import pytest

import parallel_fs_dataset as pfs

PATHS = ["dog/2.jpg", "cat/café 1.jpg", "cat/0.jpg", "dog/2.jpg"]
LABELS = [1, 0, 0, 1]
ROWS = list(zip(PATHS, LABELS))


def each(template):
    return "".join(template.format(*row) for row in ROWS)


LINES = each("{}\n")
CSV = "path,label\n" + each("{},{}\n")
LABELLED = {
    "spaces": each("{} {}\n"),
    "spaces with header": "image label\n" + each("{}   {}\n"),
    "label first": each("{1} {0}\n"),
    "tabs": each("{}\t{}\n"),
    "commas": each("{},{}\n"),
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "semicolons": CSV.replace(",", ";"),
    "bars": CSV.replace(",", "|"),
    "excel hint": "sep=;\n" + CSV.replace(",", ";"),
    "quoted": '"path","label"\n' + each('"{}","{}"\n'),
    "padded": "path, label\n" + each("{}, {} \n"),
    "reversed": "label,File Name\n" + each("{1},{0}\n"),
    "unusual heading": "Bild,label\n" + each("{},{}\n"),
    "title": "Images,\n,\n" + CSV,
    "two-row header": "Details,Values\n" + CSV,
    "comments": "# from run 7, by export.py\n" + CSV + "# end\n",
    "blank rows": "\n" + CSV.replace("1\n", "1\n\n  \n,\n"),
    "empty last column": CSV.replace("\n", ",\n"),
    "total": CSV + "Total,2\n",
    "joined files": CSV.replace("cat/0", "path,label\ncat/0"),
    "fenced": "```csv\n" + CSV + "```\n",
    "json lines": "".join(json.dumps({"file": p, "label": n}) + "\n" for p, n in ROWS),
    "json array": json.dumps([{"label": n, "path": p} for p, n in ROWS], indent=1),
}
SAVED = {
    "clean": lambda text: text.encode("utf-8"),
    "no last line end": lambda text: text.rstrip("\n").encode("utf-8"),
    "gzip": lambda text: gzip.compress(text.encode("utf-8")),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).encode("utf-8"),
    "cr": lambda text: text.replace("\n", "\r").encode("utf-8"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.encode("cp1252"),
}


@pytest.fixture
def root(tree):
    return tree([path.encode("utf-8") for path in PATHS])


def raw(paths):
    return [path.encode("utf-8", "surrogateescape") for path in paths]


@pytest.mark.parametrize("form", LABELLED)
def test_labelled_forms_agree_however_they_are_saved(read, root, form):
    for saved, save in SAVED.items():
        index = read(save(LABELLED[form]), root)

        columns = {name: column.tolist() for name, column in index.columns.items()}
        assert (saved, raw(index.relpaths()), columns) == (saved, raw(PATHS), {"label": LABELS})


@pytest.mark.parametrize("form", sorted(set(LABELLED) - {"label first"}))
def test_labelled_forms_need_no_storage(read, form):
    index = read(LABELLED[form], "/not/mounted")

    assert (raw(index.relpaths()), list(index.columns["label"])) == (raw(PATHS), LABELS)


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        each("./{}\n"),
        each("{} \n"),
        each('"{}"\n'),
        each("\x1b[32m{}\x1b[0m\n"),
        LINES.replace("/", "\\"),
        LINES + "\n \n",
        "path\n" + LINES,
        "Training images\n\n" + LINES,
        "# made by hand\n" + LINES,
        json.dumps(PATHS) + "\n",
    ],
)
def test_bare_lists_agree_however_they_are_saved(read, root, text):
    for saved, save in SAVED.items():
        index = read(save(text), root)

        assert (saved, raw(index.relpaths()), index.columns) == (saved, raw(PATHS), {})


@pytest.mark.parametrize("save", [bytes, gzip.compress])
def test_nul_separated(read, root, save):
    assert raw(read(save(each("{}\0").encode("utf-8")), root).relpaths()) == raw(PATHS)


def test_everything_that_excel_does_at_once(read, root):
    text = "Fotos;\n;\nPfad;Größe\n" + each(".\\{};{},5\n").replace("/", "\\") + ";\n"

    index = read(text.replace("\n", "\r\n").encode("cp1252"), root, "LIST.CSV")

    assert raw(index.relpaths()) == raw(PATHS)
    assert index.columns["Größe"].tolist() == [1.5, 0.5, 0.5, 1.5]


@pytest.mark.parametrize("mark", "\t|")
def test_a_caption_may_open_a_quote_between_tabs_or_bars(read, mark):
    index = read('path|text\na.wav|"Go, he said\nb.wav|now"\n'.replace("|", mark), "/data")

    assert (index.relpaths(), index.columns) == (
        ["a.wav", "b.wav"],
        {"text": ['"Go, he said', 'now"']},
    )


def test_words_and_several_numbers_as_labels(read):
    assert read("a b.jpg red fox\n", "/data").columns == {"label": ["red fox"]}
    assert read("a.jpg 1 -1\n", "/data").columns == {"column_1": [1], "column_2": [-1]}


@pytest.mark.needs("pyarrow")
def test_parquet(tmp_path, root):
    import pyarrow
    from pyarrow import parquet

    table = {"tags": [["a"], [], None, ["b"]], "uri": PATHS, "label": LABELS, "id": ["007"] * 4}
    parquet.write_table(pyarrow.table(table), str(tmp_path / "list"), row_group_size=3)

    index = pfs.FileIndex.from_manifest(tmp_path / "list", root)

    assert raw(index.relpaths()) == raw(PATHS)
    assert {name: column.tolist() for name, column in index.columns.items()} == {
        "tags": ['["a"]', "[]", "", '["b"]'],
        "label": LABELS,
        "id": ["007"] * 4,
    }


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[b"a.jpg\n"])
    writer.start()

    with pytest.warns(UserWarning, match="not found"):
        index = pfs.FileIndex.from_manifest(tmp_path / "pipe")

    writer.join()
    assert list(index) == [os.path.abspath("a.jpg")]


@pytest.mark.parametrize("content", [b"", b"\n", b"path,label\n", b"[]", b"\xff\xfe"])
def test_an_empty_list_gives_an_empty_index_and_a_warning(read, content):
    assert len(read(content, "/data", warns="lists no files")) == 0


def test_columns_follow_a_sub_index(read):
    index = read("path,name,label\nb.jpg,bee,1\na.jpg,ant,0\nc.jpg,cow,2\n", "/data")

    chosen = index[np.array([2, 0])][::-1]

    assert chosen.relpaths() == ["b.jpg", "c.jpg"]
    assert (chosen.columns["name"], chosen.columns["label"].tolist()) == (["bee", "cow"], [1, 2])


@pytest.mark.needs("torch")
def test_a_column_serves_as_the_target(read, tree):
    index = read("path,name,label\nb,bee,1\na,ant,0\n", tree(["a", "b"]))

    assert pfs.Dataset(index, target=index.columns["label"])[0] == (b"b", 1)
    assert pfs.Dataset(index, target=index.columns["name"])[1] == (b"a", "ant")
