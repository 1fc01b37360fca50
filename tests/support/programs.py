"""Run Python, or the real command, in a process of its own."""

import os
import subprocess
import sys
import textwrap

PROJECT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
PFSD = [sys.executable, "-m", "parallel_fs_dataset"]
# Under a limit on file size, Python keeps a .pyc that was cut short, and later imports fail on it.
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}


def environment(**changes):
    """The tests' own environment, in which the package and ``tests`` can be imported."""
    path = os.pathsep.join(filter(None, [PROJECT, os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **changes}


def run(command, env=None, timeout=360, **options):
    """Return the finished process, with stdout and stderr as bytes."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    arguments = [part if isinstance(part, bytes) else str(part) for part in command]
    return subprocess.run(arguments, env=environment(**(env or {})), timeout=timeout, **options)


def script(folder, source, name="script.py"):
    """Write a script, and return the command that runs it."""
    path = os.path.join(folder, name)
    with open(path, "w", encoding="utf-8") as file:
        file.write(textwrap.dedent(source))
    return [sys.executable, path]
