"""Formats, ``-o`` and saved indexes as sources. tests/manifest/test_exports.py has more."""

import csv
import io
import json
import os
import resource
import signal

import pytest

import parallel_fs_dataset as pfs
from tests.cli.command import error_of, lines_of, on_terminal, output_of, pfsd, started
from tests.support.leaks import wait_until
from tests.support.programs import NO_BYTECODE, run, script
from tests.support.trees import Link

ODD = [b"=1+1.jpg", b"+a", b"@b", b"-c", b"1e3", b"mar 1", b'a,"b"', b"d/new\nline", b"d/caf\xe9"]
PARQUET = pytest.param("parquet", marks=pytest.mark.needs("pyarrow"))


@pytest.mark.parametrize("extension", ["csv", "JSONL", PARQUET])
def test_export_takes_its_format_from_its_name_and_reads_back_exactly(tree, tmp_path, extension):
    root, file = tree(ODD), tmp_path / f"files.{extension}"

    assert output_of("list", root, "-l", "--relative", "-o", file) == b""

    index, listed = pfs.FileIndex.from_manifest(file, root), pfs.list_files(root, stat=True)
    assert file.read_bytes()[:4] in (b"path", b'{"pa', b"PAR1")
    assert (len(index), index) == (len(ODD), listed)
    assert index.sizes.tolist() == listed.sizes.tolist()
    assert index.mtimes.tolist() == listed.mtimes.tolist()


def test_csv_keeps_a_spreadsheet_from_computing_or_converting_names(tree):
    root = tree([*ODD[:6], "1.jpg"])

    cells = csv.reader(lines_of("list", root, "--relative", "--format", "csv"))

    assert [cell for [cell] in cells] == [
        *("path", "./+a", "./-c", "1.jpg", "./1e3", "./=1+1.jpg", "./@b", "./mar 1")
    ]


def test_json_lines_are_ascii_objects(tree):
    printed = output_of("list", tree([b"caf\xe9"]), "--relative", "--format", "jsonl")

    assert json.loads(printed.decode("ascii")) == {"path": "caf\udce9"}


def test_empty_csv_still_has_its_header(tree):
    assert pfsd("list", tree([]), "-l", "--format", "csv").stdout == b"path,size,mtime_ns\n"


@pytest.mark.needs("pyarrow")
def test_parquet_goes_down_a_pipe_as_text_but_not_to_a_terminal(tree):
    import pyarrow.parquet

    words = ("list", tree(["a", "b"]), "--relative", "--format", "parquet")

    table = pyarrow.parquet.read_table(io.BytesIO(output_of(*words)))

    assert table.to_pydict() == {"path": ["a", "b"]}
    assert on_terminal(*words) == (2, "\r\x1b[Kpfsd: Parquet is not for a terminal; add -o FILE\n")


@pytest.fixture
def old_file(tmp_path):
    (tmp_path / "out").mkdir()
    file = tmp_path / "out" / "files.txt"
    file.write_bytes(b"old\n")
    return file


def contents_beside(file):
    return [one.read_bytes() for one in file.parent.iterdir()]


def test_output_replaces_the_file_and_spares_its_readers(tree, old_file):
    with old_file.open("rb") as reader:
        output_of("list", tree(["a"]), "--relative", "-o", old_file)

        assert (reader.read(), contents_beside(old_file)) == (b"old\n", [b"a\n"])


def test_listing_that_fails_after_printing_keeps_the_old_file(tree, old_file):
    root = tree({"a": b"", "b/c/broken": Link("nowhere")})

    assert "leads nowhere" in error_of("list", root, "--unsorted", "-o", old_file)
    assert contents_beside(old_file) == [b"old\n"]


def test_write_that_fails_halfway_keeps_the_old_file(tree, old_file):
    root = tree([f"{number:0200d}" for number in range(10)])

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    words = "list", root, "-j0", "--unsorted", "-o", old_file
    line = error_of(*words, preexec_fn=limit, env=NO_BYTECODE)

    assert line == f"pfsd: {old_file}: File too large; write elsewhere"
    assert contents_beside(old_file) == [b"old\n"]


@pytest.mark.parametrize(
    "command, number, code",
    [("list", signal.SIGINT, 130), ("list", signal.SIGTERM, 143), ("index", signal.SIGINT, 130)],
)
def test_signal_ends_it_silently_and_writes_nothing(
    tree, slow_mount, old_file, command, number, code
):
    mount = slow_mount(tree([f"{'d/' * 100}file"]), latency_ms=50)
    output = old_file if command == "list" else old_file.with_name("new.idx")

    with started(command, mount.path, "-o", output, start_new_session=True) as process:
        wait_until(lambda: any(mount.requests().values()))
        os.killpg(process.pid, number)

        assert (*process.communicate(), process.returncode) == (b"", b"", code)
    assert contents_beside(old_file) == [b"old\n"]


@pytest.mark.parametrize(
    "name, code, said",
    [
        ("missing/a.txt", 1, "missing/a.txt: No such file or directory; make its folder first"),
        (".", 1, "give -o a file's name"),
        ("zip://a.txt::archive", 2, "cannot write there"),
        ("a.csv.gz", 2, "-o does not compress"),
        ("a.json", 2, "add --format jsonl"),
        ("a.idx", 2, "use `pfsd index`"),
        ("source", 2, "-o would replace what is listed"),
    ],
)
def test_bad_destination_is_refused_before_listing(tmp_path, name, code, said):
    assert said in error_of("list", "source", "-o", name, cwd=tmp_path, code=code)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("mode, lines", [("--count", [1, 1]), ("--unsorted", [250_000, 1_000_000])])
@pytest.mark.once
def test_memory_does_not_grow_with_the_files(tmp_path, mode, lines):
    source = """
        import sys
        from parallel_fs_dataset.backends.lister import Entries
        from tests.support.storages import MadeUpStorage
        from parallel_fs_dataset.cli import flags, main

        class Large(MadeUpStorage):
            root = "/large"
            names = b"".join(b"%099d\\0" % number for number in range(1000))

            def scan(self, directory, part, request):
                if directory:
                    yield Entries(directory, self.names, b"f" * 1000)
                else:
                    yield Entries(b"", b"".join(b"%d\\0" % n for n in range(count)), b"d" * count)

        count = int(sys.argv.pop())
        flags.storage_for = lambda *_: Large()
        main()
        print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
    """
    command = [*script(tmp_path, source), "list", "/large", mode]

    small, large = (run(["sh", "-c", '"$@" | wc -l', "sh", *command, n]) for n in (250, 1000))

    assert [int(small.stdout), int(large.stdout)] == lines
    bytes_a_file = 1024 * (int(large.stderr) - int(small.stderr)) / 750_000
    assert bytes_a_file < 75  # a name alone has 100; results in flight can add 20


class TestSavedIndexAsSource:
    @pytest.fixture
    def root(self, tree):
        return tree(["top.txt", ".dot.jpg", "a/1.jpg", "a/b/2.JPG", "a/b/c/3.jpg", "d/4.png"])

    @pytest.fixture
    def saved(self, root, tmp_path):
        pfs.list_files(root, hidden=True, stat=True, walkers=0).save(tmp_path / "saved")
        return tmp_path / "saved"

    @pytest.mark.parametrize(
        "flags", ["-l", "--count", "-e jpg -l", "-E b", "-d 2", "-g a/b/*.JPG -g *.png"]
    )
    def test_it_prints_what_the_root_does(self, root, saved, flags):
        expected = output_of("list", root, "-H", *flags.split())
        os.rename(root, root + ".gone")

        assert output_of("list", saved, *flags.split()) == expected

    def test_it_keeps_its_own_order(self, root, saved):
        pfs.FileIndex.from_paths(["z", "a/y", "x"], root).save(saved)

        assert lines_of("list", saved, "--relative", "--unsorted") == ["z", "a/y", "x"]

    def test_sizes_that_it_lacks_are_an_error(self, root, saved):
        pfs.list_files(root, walkers=0).save(saved)

        assert error_of("list", saved, "-l").endswith("build it with `pfsd index --stat`")

    def test_damage_is_an_error(self, saved):
        saved.write_bytes(saved.read_bytes()[:-9])

        assert "is a damaged index" in error_of("list", saved)
