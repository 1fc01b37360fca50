"""What every command shares: help, exit codes, and errors of one line."""

import os
import pickle
import re
import shlex

import pytest

import parallel_fs_dataset as pfs
from parallel_fs_dataset.cli.output.messages import describe
from parallel_fs_dataset.errors import Message, option, text
from tests.cli.command import error_of, output_of, pfsd, started
from tests.support.clock import PFSD_ON_IDLE_CLOCK
from tests.support.programs import PROJECT
from tests.support.trees import Link

COMMANDS = ["list", "index", "info", "diff", "generate", "bench"]


def test_version_names_the_scanner():
    version = output_of("--version", env={"PFSD_PURE_PYTHON": "1"}).decode()

    assert version.startswith(f"pfsd {pfs.__version__} (pure Python scanner, ")


def test_help_has_every_command():
    text = output_of("--help").decode()

    assert re.findall(r"^  (\w+)  +\w", text, re.MULTILINE) == COMMANDS
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_its_examples_use_real_flags(command):
    text = output_of(command, "--help").decode()

    examples, _, reference = text.partition("\nexamples:\n")[2].partition("\n\n")
    used = {word for word in examples.split() if re.fullmatch(r"--?[\w-]+", word)}
    assert used
    assert used - {"--nproc_per_node", "-m", "-n"} <= set(re.findall(r"--?[\w-]+", reference))
    assert max(map(len, text.splitlines())) <= 80


def test_every_listing_option_has_a_flag():
    options = re.findall(r"^ +(\w+): ", pfs.list_files.__doc__, re.MULTILINE)[1:]  # after the root
    renamed = {"on_list_error": "skip-errors", "follow_symlinks": "no-follow-symlinks"}

    flags = re.findall(r"--([\w-]+)", output_of("list", "--help").decode())

    assert len(options) >= 18
    assert {renamed.get(name, name.replace("_", "-")) for name in options} <= set(flags)


@pytest.mark.parametrize(
    "words, said",
    [
        ("lsit .", "did you mean `pfsd list`?"),
        ("list", "SOURCE; see `pfsd list --help`"),
        ("list a.jpg b.jpg", "1 argument(s) too many: quote a glob"),
        ("list . --wlakers=2", "--wlakers is not one of its flags (did you mean --walkers?)"),
        ("list . --unsort", "--unsort is not one of its flags"),
        ("list . -x", "-x is not one of its flags"),
        ("-v list .", "as in `pfsd list FOLDER [options]`"),
        ("list --cache .", "give the source first"),
        ("list . -l --no-stat", "drop one of them"),
        ("list daos://pool", "daos://POOL/CONT/PATH"),
        ("diff a b --cache c", "give --cache no value"),
        ("bench . -j 1,x", "'x' is not a whole number"),
        ("list . -d 0", "--max-depth: '0' is not a whole number from 1 up"),
        ("list . --stall-timeout nan", "not a number of seconds"),
        ("list . -e *.jpg", "as in -e jpg,tar.gz, and patterns with --include"),
        ("list . -g !a", "--include pattern '!a'"),
        ("list . --refresh all", "add --cache"),
        ("list . --count -l", "--count prints one number"),
        ("list . -0 --format csv", "-0 is for lines"),
        ("list ''", "is not a path"),
    ],
)
def test_bad_usage_is_one_line_and_exits_with_2(words, said):
    assert said in error_of(*shlex.split(words), code=2)


@pytest.mark.parametrize("words", ['{"secret": "hunter2"', "key=a secret=hunter2"])
def test_storage_options_are_never_repeated(words):
    line = error_of("list", ".", "--storage-options", *words.rsplit(" s", 1), code=2)

    assert "hunter2" not in line


def test_missing_root_gives_path_cause_and_next_step_escaped(tmp_path):
    line = error_of("list", tmp_path / "a\nb\x1b")

    assert line == (
        rf"pfsd: {tmp_path}/a\nb\x1b: No such file or directory;"
        " check the path, and that its storage is mounted"
    )


def test_glob_as_root_points_to_the_flag(tmp_path):
    assert error_of("list", tmp_path / "*.jpg").endswith("the pattern as --include")


def test_file_as_source(tree):
    root = tree(["notes.txt"])

    assert "neither a folder nor a saved index" in error_of("list", root + "/notes.txt")


def test_error_names_flags_and_leaves_the_path_alone(tree):
    root = tree({"max_depth stat=True": Link("nowhere")})

    line = error_of("list", root)

    assert line.startswith(f"pfsd: {root}/max_depth stat=True: link that leads nowhere")
    assert line.endswith("or pass --skip-errors")


@pytest.mark.parametrize(
    "advice, in_python, in_the_command",
    [
        (option("stall_timeout"), "stall_timeout=", "--stall-timeout"),
        (option("start_method", "fork"), 'start_method="fork"', "--start-method fork"),
        (option("walkers", 0), "walkers=0", "--walkers 0"),
        (option("hidden", True), "hidden=True", "--hidden"),
        (
            text("it can't; see {}", option("storage_options")),
            "it can't; see storage_options=",
            "it can't; see --storage-options",
        ),
        ("first '/a b/ max_depth x'",) * 3,
        ("the walkers include a cache",) * 3,
    ],
)
def test_options_in_messages_become_flags(advice, in_python, in_the_command):
    error = pickle.loads(pickle.dumps(OSError(5, Message("a cause", advice), "/x")))

    assert (error.strerror.cause, error.strerror.advice) == ("a cause", in_python)
    assert error.strerror == f"a cause; {in_python}"
    assert describe(error) == f"/x: a cause; {in_the_command}"


def test_warning_is_one_line(tree):
    done = pfsd("list", tree({"a/file": b"", "a/up": Link("..")}), "--count")

    assert (done.returncode, done.stdout) == (0, b"1\n")
    assert re.fullmatch(rb"pfsd: warning: skipped 1 link\(s\) to an ancestor.*\n", done.stderr)


def test_stall_is_one_line_and_verbose_has_the_diagnosis(tree, slow_mount):
    root = slow_mount(tree(["a@hang/1"])).path
    words = ("list", root, "--stall-timeout", "0.3")

    line = error_of(*words, program=PFSD_ON_IDLE_CLOCK)
    details = pfsd(*words, "--verbose", program=PFSD_ON_IDLE_CLOCK).stderr

    assert line.startswith(f"pfsd: {root}/a@hang: no answer from storage for ")
    assert line.endswith("raise --stall-timeout (--verbose shows what the walker was doing)")
    assert b"\nPython stack:" in details


@pytest.mark.parametrize("flag", ["--unsorted", "--help"])
def test_closed_pipe_ends_it_silently(tree, flag):
    reader, writer = os.pipe()
    os.close(reader)

    with open(writer, "wb") as pipe:
        done = pfsd("list", tree(["a"]), flag, stdout=pipe)

    assert (done.returncode, done.stderr) == (141, b"")


def test_slow_reader_of_a_non_blocking_pipe_gets_everything(tree):
    root = tree([f"{'d' * 250}/{'e' * 250}/{'f' * 250}/{n:0250d}" for n in range(1100)])
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    with started("list", root, stdout=writer) as process, open(reader, "rb") as pipe:
        os.close(writer)

        assert (len(pipe.readlines()), process.wait()) == (1100, 0)


def test_full_disk_fails(tree):
    with open("/dev/full", "wb") as full:
        line = error_of("list", tree(["a"]), stdout=full)

    assert line == (
        "pfsd: standard output: No space left on device; free some space, or write elsewhere"
    )


def test_first_session_in_the_manual_works(tmp_path):
    with open(os.path.join(PROJECT, "docs", "cli.rst"), encoding="utf-8") as page:
        session = page.read().partition(".. code-block:: console\n\n")[2].partition("\n\n")[0]

    codes = [pfsd(*line.split()[2:], cwd=tmp_path).returncode for line in session.splitlines()]

    assert codes == [0] * len(COMMANDS)
