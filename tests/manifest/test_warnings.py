"""What may be wrong is named: missing files, swallowed rows, and storage that does not answer."""

import threading
import unicodedata

import pytest

from parallel_fs_dataset.backends.posix.lister import PosixLister
from parallel_fs_dataset.manifest import lookups

NAMES = [f"a/{number}.jpg" for number in range(200)]


def test_missing_files_are_named_with_their_full_path_and_the_options(read, tree):
    root = tree(["000005.jpg"])

    read("000005\n000007\n", root, warns=f"line 1: 2 of 2 .*'{root}/000005'.*root=.*template=")


@pytest.mark.parametrize("present", [NAMES[:100], NAMES[100:]])
def test_the_sample_comes_from_across_the_file(read, tree, present):
    assert len(read("\n".join(NAMES), tree(present), warns="8 of 16 sampled")) == 200


@pytest.mark.parametrize(
    "text",
    [
        "Read me first.\n\nThe data is in a/0.jpg and so on.\n",
        "cat\ndog\n",
        "a\n",
        "0 0.5 0.5 0.1 0.1\n",
        "import os\nprint(os.sep)\n",
        '{"name": "config", "home": "example.org"}',
        "\n".join([*NAMES[:77], "Connection closed", *NAMES[77:]]),
    ],
    ids=["prose", "classes", "folders", "boxes", "code", "settings", "one stray line"],
)
def test_what_is_no_list_of_files_does_not_pass_for_one(read, tree, text):
    read(text, tree(NAMES), warns="sampled files were not found")


@pytest.mark.parametrize(
    "text",
    [
        'path,text\na.jpg,"5 inch\nb.jpg,x\nc.jpg,7"\n',
        'text,path\n"5 inch,a.jpg\n7",b.jpg\n',
        'path,text\n"a.jpg,1\nb.jpg",2\nc.jpg,3\n',
        'file,text\nk1,"5 inch\nk2,7"\n',
        'path\ttext\tmore\na.jpg\t"5 inch\tx\nb.jpg\t7"\tx\nc.jpg\n',
    ],
)
def test_rows_between_two_stray_quotes_are_named(read, tree, text):
    read(text, tree(["a.jpg", "b.jpg", "c.jpg", "k1", "k2"]), warns="line 2: a quote opens here")


def test_a_caption_of_several_lines_is_no_stray_quote(read, tree):
    index = read('path,text\na.jpg,"A cat.\nIt sleeps, as ever."\n', tree(["a.jpg"]))

    assert index.columns["text"] == ["A cat.\nIt sleeps, as ever."]


@pytest.mark.parametrize("listed, stored", [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize("end", ["\n", "\0"])
def test_accents_are_composed_as_the_storage_has_them(read, tree, listed, stored, end):
    root = tree({**dict.fromkeys(NAMES, b""), unicodedata.normalize(stored, "é").encode(): b"it"})
    names = [*NAMES[:77], unicodedata.normalize(listed, "é"), *NAMES[77:]]

    assert read(end.join(names), root).read(77) == b"it"


def test_a_storage_that_composes_accents_both_ways_is_named(read, tree):
    root = tree(["é1.jpg".encode(), "e\u03012.jpg".encode()])

    read("é1.jpg\né2.jpg\n", root, warns="line 2: .*another Unicode form")


def test_a_lesser_column_wins_only_if_the_paths_are_absent_and_says_so(read, tree):
    text = "path,mask\n1.jpg,1.png\n2.jpg,2.png\n3.jpg,3.png\n"
    masks = ["1.png", "2.png", "3.png"]

    assert read(text, tree(masks), warns="no file of 'path' .* 'mask' is read").relpaths() == masks
    assert read(text, tree([*masks, "1.jpg"]), warns="2 of 3").relpath(0) == "1.jpg"


def test_a_label_that_names_a_folder_is_not_the_path(read, tree):
    with pytest.raises(ValueError, match=r"no column seems to hold paths.*template="):
        read("id,breed\nk1,pug\n", tree(["pug/k1.jpg"]), "labels.csv")


def test_storage_that_never_answers_ends_in_a_warning(read, tree, monkeypatch):
    root, released = tree(["a.jpg"]), threading.Event()
    monkeypatch.setattr(PosixLister, "probe", lambda *_: released.wait())
    monkeypatch.setattr(lookups, "TIMEOUT", 0.1)
    try:
        index = read("a.jpg 1\n", root, warns="a.jpg' \\(no answer")
    finally:
        released.set()

    assert index.relpaths() == ["a.jpg"]
