import json
import os
import subprocess
import sys
import zipfile

import fsspec
import pytest

from tests.cli.command import error_of, lines_of, on_terminal, output_of, pfsd, started
from tests.support.clock import PFSD_ON_IDLE_CLOCK
from tests.support.programs import run, script
from tests.support.trees import Link

FILES = ["top.txt", "cat/1.jpg", "cat/2.PNG", "cat/deep/3.jpg", "dog/4.jpg"]


@pytest.fixture
def root(tree):
    return tree({**dict.fromkeys(FILES, b"abc"), ".git/config": b"", "empty/": b""})


def test_prints_full_paths_in_index_order(root):
    assert lines_of("list", root) == [f"{root}/{name}" for name in FILES]


def test_relative_root_is_made_absolute(root):
    assert lines_of("list", "dog", cwd=root) == [f"{root}/dog/4.jpg"]


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("-e png,txt", ["top.txt", "cat/2.PNG"]),
        ("-g *.jpg --include *.txt -E deep --exclude dog/", ["top.txt", "cat/1.jpg"]),
        ("-Hd2 -E cat", ["top.txt", ".git/config", "dog/4.jpg"]),
        (
            "-j0 --concurrency 1 --stall-timeout none --trust-extensions --extensions .txt",
            FILES[:1],
        ),
        ("--walkers 1 --start-method spawn --stat --no-progress --max-depth 1", FILES[:1]),
    ],
)
def test_flags_reach_the_listing(root, flags, expected):
    assert lines_of("list", root, "--relative", *flags.split()) == expected


def test_links_can_be_left_out(tree):
    root = tree({"file": b"", "link": Link("file")})

    assert lines_of("list", root, "--relative", "--no-follow-symlinks") == ["file"]


def test_count(root):
    assert output_of("list", root, "--count", "-e", "jpg") == b"3\n"


def test_unsorted_gives_the_same_files(root):
    assert sorted(lines_of("list", root, "--unsorted", "-l")) == sorted(
        lines_of("list", root, "-l")
    )


def test_long_lines_have_size_time_and_path(tree):
    root = tree({"a b": b"12345"})
    os.utime(root + "/a b", ns=(0, 1_700_000_000_999_999_999))

    assert lines_of("list", root, "-l", "--relative") == ["5\t2023-11-14T22:13:20Z\ta b"]


def test_null_gives_raw_bytes_in_any_locale(tree):
    root = tree([b"a\nb", b"caf\xc3\xa9", b"caf\xe9"])

    printed = output_of("list", root, "-0", "--relative", env={"LC_ALL": "C"})

    assert printed == b"a\nb\0caf\xc3\xa9\0caf\xe9\0"


def test_name_with_a_newline_gets_a_warning(tree):
    done = pfsd("list", tree(["a\nb"]), "--relative")

    assert (done.returncode, done.stdout) == (0, b"a\nb\n")
    assert done.stderr.startswith(rb"pfsd: warning: a\nb: ")
    assert done.stderr.endswith(b"use -0\n")


def test_names_are_escaped_on_a_terminal(tree):
    root = tree([b"\x1b[2J", b"a\nb", b"a\\nb", b"caf\xc3\xa9", b"caf\xe9", b"x\xe2\x80\xaey"])

    code, shown = on_terminal("list", root, "--relative")

    assert code == 0
    assert shown.splitlines() == [r"\x1b[2J", r"a\nb", r"a\\nb", "café", r"caf\xe9", r"x\u202ey"]


def test_nothing_matched_is_complete_and_explained_in_flags(root):
    line = error_of("list", root, "-e", "gif", code=0)

    assert "5 file(s) that --extensions, --include or --exclude rule out" in line
    assert "1 hidden name(s), which --hidden lists" in line


@pytest.mark.parametrize("mode, printed", [("-H", b"a/1\n"), ("--count", b"1\n")])
def test_skips_are_named_and_exit_with_3(tree, mode, printed):
    root = tree({"a/1": b"", "b": Link("nowhere")})

    done = pfsd("list", root, "--skip-errors", "--relative", mode)

    assert (done.returncode, done.stdout) == (3, printed)
    [line] = done.stderr.decode().splitlines()
    assert line.startswith(f"pfsd: skipped {root}/b: link that leads nowhere")


def test_many_skips_are_cut_short(tree):
    root = tree({"file": b"", **{f"{n}": Link("nowhere") for n in range(25)}})

    lines = pfsd("list", root, "--skip-errors").stderr.decode().splitlines()

    assert lines[20:] == ["pfsd: skipped 5 more; --verbose shows them all"]


def test_local_listing_imports_no_heavy_library(root):
    program = (
        "import sys; from parallel_fs_dataset.cli import main; main(sys.argv[1:]);"
        "print(sorted({'numpy', 'torch', 'fsspec', 'tqdm'} & set(sys.modules)))"
    )

    done = run([sys.executable, "-c", program, "list", root, "-l", "-e", "txt"])

    assert done.stdout.endswith(b"/top.txt\n[]\n")


@pytest.mark.parametrize("mode, printed", [("--unsorted", b"good/1\n"), ("--count", b"1\n")])
def test_directory_that_fails_halfway_gives_nothing(tree, slow_mount, mode, printed):
    many = [f"bad@cut/{number:040d}" for number in range(1000)]
    root = slow_mount(tree(["good/1", "bad@cut/below/1", *many])).path

    done = pfsd("list", root, "--skip-errors", "--relative", mode)

    assert (done.returncode, done.stdout) == (3, printed)


@pytest.mark.parametrize("mode, printed", [("--unsorted", b"good/1\n"), ("--count", b"1\n")])
def test_parts_listed_before_another_failed_give_nothing(tmp_path, mode, printed):
    source = """
        import errno, sys
        from parallel_fs_dataset.backends.lister import Part, Entries
        from tests.support.storages import MadeUpStorage
        from parallel_fs_dataset.cli import flags, main

        class InParts(MadeUpStorage):
            root = "/parts"

            def scan(self, directory, part, request):
                if part == "fails":
                    raise OSError(errno.EIO, "broken")
                if directory == b"bad/" and part is None:
                    yield Entries(directory, b"early\\0below\\0", b"fd")
                    yield Part("fails")
                elif directory:
                    yield Entries(directory, b"1\\0", b"f")
                else:
                    yield Entries(directory, b"bad\\0good\\0", b"dd")

        flags.storage_for = lambda *_: InParts()
        sys.exit(main())
    """

    done = run([*script(tmp_path, source), "list", "/parts", "--skip-errors", "--relative", mode])

    assert (done.returncode, done.stdout) == (3, printed)


def test_progress_goes_to_stderr(root):
    done = pfsd("list", root, "--count", "--progress")

    assert done.stdout == b"5\n"
    assert b"5 files, 5 directories done" in done.stderr


def test_reader_that_pauses_is_no_stall(tree):
    root = tree([f"{('d' * 250 + '/') * 12}{n % 50:0250d}/{n:0250d}" for n in range(400)])
    words = ("list", root, "--unsorted", "--stall-timeout", "0.5")

    with started(*words, program=PFSD_ON_IDLE_CLOCK) as process:
        first = process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)

        assert (len([first, *process.stdout]), process.wait()) == (400, 0)


def test_storage_options_reach_the_storage_in_each_form(tmp_path):
    source = """
        import json, sys
        from parallel_fs_dataset.cli import flags, main

        flags.storage_for = lambda root, options: sys.exit(json.dumps(options))
        main()
    """
    (tmp_path / "file").write_text('{"key": "old", "secret": "007"}')
    forms = ["@file", "key=a=b", "anon=False", "port=22", '{"deep": {"er": null}}']
    flags = [f"--storage-options={form}" for form in forms]

    done = run([*script(tmp_path, source), "list", "any://where", *flags], cwd=tmp_path)

    expected = {"key": "a=b", "secret": "007", "anon": False, "port": 22, "deep": {"er": None}}
    assert json.loads(done.stderr) == expected


def test_archive_is_listed_as_urls_that_fsspec_opens(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("cat/1.jpg", b"meow")

    [url] = lines_of("list", f"zip://::file://{tmp_path}/a.zip")

    with fsspec.open(url) as file:
        assert file.read() == b"meow"
