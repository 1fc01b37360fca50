"""Run the real command: into pipes, or on a terminal."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
import tempfile

from tests.support.programs import PFSD, environment, run

# So that names mean the same on Python 3.6, which takes the C locale for ASCII.
UTF8 = {"LC_ALL": "C.UTF-8"}

_forkers = []


def pfsd(*words, cwd=".", program=PFSD, **options):
    """Return the finished process. With options for ``run``, a new Python starts for it."""
    if options or program != PFSD:
        options["env"] = {**UTF8, **options.get("env", {})}
        return run([*program, *words], cwd=cwd, **options)
    forker = _forkers.pop() if _forkers else _new_forker()
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        request = [[*map(str, words)], os.path.abspath(cwd), [stdout.name, stderr.name]]
        try:
            forker.stdin.write(json.dumps(request).encode() + b"\n")
            code = int(forker.stdout.readline())
        except BaseException:  # the test has timed out
            _end(forker)
            raise
        _forkers.append(forker)
        return subprocess.CompletedProcess(words, code, stdout.read(), stderr.read())


def _new_forker():
    return subprocess.Popen(
        [sys.executable, "-m", "tests.cli.forker"],
        env=environment(**UTF8, OPENBLAS_NUM_THREADS="1"),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )


def _end(forker):
    with forker:
        os.killpg(forker.pid, signal.SIGKILL)


def end_forkers():
    while _forkers:
        _end(_forkers.pop())


def output_of(*words, **options):
    """Return the stdout of a command that must succeed without a word on stderr."""
    done = pfsd(*words, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def lines_of(*words, **options):
    return output_of(*words, **options).decode().splitlines()


def error_of(*words, code=1, **options):
    """Return the one line of a command that must fail without output."""
    done = pfsd(*words, **options)
    assert (done.returncode, done.stdout or b"") == (code, b""), done.stderr
    [line] = done.stderr.decode().splitlines()
    return line


@contextlib.contextmanager
def started(*words, program=PFSD, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [*program, *map(str, words)]
    with subprocess.Popen(command, env=environment(**UTF8), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def on_terminal(*words):
    """Return the exit code, and all that the terminal was sent."""
    screen, terminal = pty.openpty()
    shown = b""
    with started(*words, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
            for data in iter(lambda: reader.read(1 << 16), b""):
                shown += data
        return process.wait(), shown.decode().replace("\r\n", "\n")
