"""Run ``python -m parallel_fs_dataset`` in a fork of a process that has done the imports.

Each command is still a process of its own, with real files and an exit code, for a quarter of the
CPU time. A request is a line of JSON on stdin; the answer is the exit code.
"""

import gc
import importlib
import json
import os
import runpy
import sys


def serve():
    """Return only in a forked child, with its request."""
    for name in ("list", "index", "info", "diff", "generate", "bench"):
        importlib.import_module(f"parallel_fs_dataset.cli.commands.{name}")
    for name in ("multiprocessing.synchronize", "multiprocessing.popen_fork", "difflib", "hashlib"):
        importlib.import_module(name)
    getattr(gc, "freeze", gc.collect)()
    for line in sys.stdin:
        child = os.fork()
        if not child:
            return json.loads(line)
        status = os.waitpid(child, 0)[1]
        print(os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status), flush=True)
    sys.exit()


if __name__ == "__main__":
    words, folder, outputs = serve()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    os.chdir(folder)
    sys.argv[1:] = words
    try:
        runpy.run_module("parallel_fs_dataset", run_name="__main__")
    except SystemExit as end:
        os._exit(end.code or 0)  # taking Python apart would copy every page
