"""A file on a mount that has stopped answering is an error, and the process still exits."""

import contextlib
import os
import signal
import subprocess

import pytest

import parallel_fs_dataset as pfs
from tests.support.clock import PFSD_ON_IDLE_CLOCK, idle_clock
from tests.support.programs import environment, run
from tests.support.trees import Link

pytestmark = pytest.mark.once

STALL = ["--stall-timeout", "0.5"]


@contextlib.contextmanager
def stopped(mount):
    mount.server.send_signal(signal.SIGSTOP)
    os.waitpid(mount.server.pid, os.WUNTRACED)
    try:
        yield mount.path
    finally:
        mount.server.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("command, flag", [("list", "-o"), ("index", "-o"), ("list", "--cache")])
def test_output_on_a_stopped_mount(tree, slow_mount, command, flag):
    with stopped(slow_mount(tree([]))) as dead:
        file = tree({"link": Link(dead)}) + "/link/file"
        done = run([*PFSD_ON_IDLE_CLOCK, command, tree(["a/1"]), flag, file, *STALL])

    assert done.returncode == 1
    assert f"{file}: no answer from storage" in done.stderr.decode()


def test_index_whose_open_is_never_answered(tree, slow_mount):
    folder = tree([])
    pfs.list_files(tree(["a/1"]), walkers=0).save(folder + "/index@hang")
    file = slow_mount(folder).path + "/index@hang"

    done = run([*PFSD_ON_IDLE_CLOCK, "list", file, *STALL])

    assert done.returncode == 1
    assert f"{file}: no answer from storage" in done.stderr.decode()


def test_save_and_load_on_a_stopped_mount(tree, slow_mount):
    index = pfs.list_files(tree(["a/1"]), walkers=0)

    with stopped(slow_mount(tree([]))) as dead, idle_clock():
        for action in (index.save, pfs.FileIndex.load):
            with pytest.raises(pfs.ListingStalledError) as caught:
                action(dead + "/index", stall_timeout=0.3)
            assert caught.value.filename == dead + "/index"


# As the installed command does, this keeps the working directory off sys.path.
FROM_DEAD_FOLDER = """
import os, sys
sys.path.remove("")
from parallel_fs_dataset.cli import main
from tests.support.clock import idle_clock
print(flush=True), input()
with idle_clock(os.getppid()):
    sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize(
    "words, code", [(["."], 1), (["ROOT", "-o", "out.txt"], 1), (["ROOT", "--progress"], 0)]
)
def test_working_directory_on_a_stopped_mount(tree, slow_mount, words, code):
    mount, root = slow_mount(tree([])), tree(["a/1"])
    words = [root if word == "ROOT" else word for word in words]
    command = [PFSD_ON_IDLE_CLOCK[0], "-c", FROM_DEAD_FOLDER, "list", *words, *STALL]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    with subprocess.Popen(command, cwd=mount.path, env=environment(), **pipes) as process:
        process.stdout.readline()
        with stopped(mount):
            _, said = process.communicate(b"\n", timeout=100)

    assert process.returncode == code
    assert (b"no answer from storage" in said) == bool(code)
