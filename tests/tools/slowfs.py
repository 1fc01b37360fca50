"""Build and run slowfs.c, for tests and benchmarks."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile


def obstacle():
    """Say why this machine cannot mount it, or return None."""
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        return "the slow mount needs root and /dev/fuse"
    return None if shutil.which("cc") else "the slow mount needs a C compiler"


def build(folder):
    program = os.path.join(folder, "slowfs")
    source = os.path.join(os.path.dirname(__file__), "slowfs.c")
    subprocess.run(["cc", "-O2", "-pthread", "-o", program, source], check=True)
    return program


class Mount:
    def __init__(self, path, server):
        self.path = path
        self.server = server

    def requests(self):
        """Return the count of each kind of request since the last call."""
        self.server.send_signal(signal.SIGUSR1)
        return json.loads(self.server.stdout.readline())


@contextlib.contextmanager
def mounted(program, source, latency_ms=0, hide_types=False):
    path = tempfile.mkdtemp(prefix="slowfs-")
    command = [program, os.fspath(source), path, str(int(latency_ms * 1000))]
    with subprocess.Popen(command + ["dt-unknown"] * hide_types, stdout=subprocess.PIPE) as server:
        try:
            if server.stdout.readline() != b"ready\n":
                raise OSError(f"slowfs could not mount {path}")
            yield Mount(path, server)
        finally:
            server.terminate()
    os.rmdir(path)
