import json
import os
import re
import resource

import pytest

import parallel_fs_dataset as pfs
from tests.cli.command import UTF8, error_of, lines_of, pfsd
from tests.support.programs import NO_BYTECODE, run, script
from tests.support.trees import Link
from tests.tools.ranks import LOOPBACK, torchrun

FILES = ["cat/1.jpg", "cat/notes.txt", "dog/2.jpg"]


@pytest.fixture
def root(tree):
    return tree(FILES)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "train.idx"


def summary_of(*words):
    return error_of("index", *words, code=0)


def test_saves_what_list_files_gives(root, file):
    line = summary_of(root, "-e", "jpg", "--stat", "-o", file)

    index = pfs.FileIndex.load(file)
    assert (index, index.sizes.tolist()) == (pfs.list_files(root, extensions="jpg"), [9, 9])
    assert line.startswith(f"pfsd: {file}: 2 files in 3 directories (3 read), ")


def test_second_run_finds_a_new_file_unless_told_not_to_look(root, file):
    summary_of(root, "-o", file)
    open(root + "/dog/3.jpg", "w").close()

    assert "3 files in 3 directories (0 read, 3 reused)" in summary_of(
        root, "-o", file, "--refresh=never"
    )
    assert "4 files" in summary_of(root, "-o", file)
    assert lines_of("list", file, "--relative") == [*FILES, "dog/3.jpg"]


def test_other_flags_give_another_listing(root, file):
    summary_of(root, "-o", file)
    summary_of(root, "-o", file, "-e", "txt")

    assert pfs.FileIndex.load(file).relpaths() == ["cat/notes.txt"]


def test_it_serves_as_a_cache(root, file):
    summary_of(root, "-o", file)
    os.remove(root + "/cat/1.jpg")

    assert lines_of("list", root, "--relative", "--cache", file, "--refresh", "never") == FILES
    assert lines_of("list", root, "--count", "--cache", file) == ["2"]


def test_skips_exit_with_3_then_and_whenever_it_is_listed(tree, file):
    root = tree({"a": b"", "b": Link("nowhere")})

    runs = pfsd("index", root, "-o", file, "--skip-errors"), pfsd("list", file)

    assert [done.returncode for done in runs] == [3, 3]
    assert all(f"skipped {root}/b: ".encode() in done.stderr for done in runs)


def test_failed_listing_keeps_the_old_index(root, file):
    summary_of(root, "-o", file)
    os.symlink("nowhere", root + "/broken")

    assert "leads nowhere" in error_of("index", root, "-o", file)
    assert pfs.FileIndex.load(file).relpaths() == FILES


def test_other_kind_of_file_is_not_overwritten(root, file):
    file.write_text("my thesis")

    line = error_of("index", root, "-o", file)

    assert "will not be overwritten" in line
    assert "cache" not in line
    assert file.read_text() == "my thesis"


def test_index_that_cannot_be_written_is_a_failure(root, file):
    def limit():  # enough for the table in memory, which is a file too
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))

    line = error_of("index", root, "-o", file, "-j0", preexec_fn=limit, env=NO_BYTECODE)

    assert f"cannot write the index '{file}': File too large; " in line
    assert not file.exists()


@pytest.mark.parametrize(
    "flags, code, said",
    [
        ([], 2, "required: -o"),
        (["-o", "-"], 2, "cannot be streamed"),
        (["-o", os.devnull], 2, "cannot be streamed"),
        (["-o", "missing/a.idx"], 1, "make its folder first"),
        (["-o", "a.idx"], 1, "keep it outside the root"),
    ],
)
def test_bad_destination_is_refused(root, flags, code, said):
    assert said in error_of("index", ".", *flags, cwd=root, code=code)
    assert sorted(os.listdir(root)) == ["cat", "dog"]


@pytest.mark.needs("torch")
@pytest.mark.once
def test_ranks_share_an_index_and_a_bench(root, file, tmp_path):
    """In one launch, since each process takes seconds to import torch."""
    source = """
        import sys
        from parallel_fs_dataset.cli import main
        from parallel_fs_dataset.listing.distributed.transports.gloo import launched_ranks

        root, file = sys.argv[1:]
        with launched_ranks():
            assert main(["index", root, "-o", root + "/missing/a.idx"]) == 1
            assert main(["index", root, "-o", file]) == 0
            assert main(["bench", root, "--json", "--seconds=1e-6", "-j1", "--batch-size=8"]) == 0
    """

    done = run(torchrun(2, script(tmp_path, source)[1], root, file), {**UTF8, **LOOPBACK})

    assert done.returncode == 0, done.stderr.decode()
    *refusals, summary = re.findall("^pfsd: .*", done.stderr.decode(), re.MULTILINE)
    assert [line.rpartition("; ")[2] for line in refusals] == ["make its folder first"] * 2
    assert "3 files in 3 directories (3 read by 2 ranks)" in summary
    assert pfs.FileIndex.load(file).relpaths() == FILES
    report = json.loads(done.stdout)
    assert [(row["name"], row["ranks"]) for row in report["listing"]] == [
        *[("default", 2)] * 2,
        *(("walkers=1", 2), ("one rank alone", 1), ("serial", 1)),
    ]
    assert report["reading"][0]["name"].startswith("DataLoader")
    assert {(row["samples"], row["bytes"]) for row in report["reading"]} == {(3, 31)}


def test_asking_for_hidden_names_that_were_not_saved_warns(tree, file):
    pfs.list_files(tree(["a", ".b"]), walkers=0).save(file)

    done = pfsd("list", file, "-H", "--count")

    assert done.stdout == b"1\n"
    assert b"saved without its 1 hidden name(s)" in done.stderr
