"""Run a server on loopback for the length of a ``with`` block."""

import atexit
import contextlib
import socket
import subprocess
import urllib.request

from .programs import environment

# Whatever proxy the environment names, loopback is reached directly.
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
_reservations = contextlib.ExitStack()
atexit.register(_reservations.close)


def free_port():
    """Reserve a port until this process ends, for a server that cannot choose its own.

    While a socket is bound to the port, Linux gives it to nobody who asks for any free port.
    That socket never listens, so a server that names the port and sets SO_REUSEADDR can still
    bind it. MinIO, moto and torch's store all do.
    """
    holder = _reservations.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder.getsockname()[1]


@contextlib.contextmanager
def running(command, env=None, **options):
    with subprocess.Popen(list(map(str, command)), env=environment(**env or {}), **options) as run:
        try:
            yield run
        finally:
            run.kill()


@contextlib.contextmanager
def announced(command):
    """Run a server that prints its address once it listens, and give that line."""
    with running(command, stdout=subprocess.PIPE) as server:
        address = server.stdout.readline().decode().strip()
        assert address, f"{command} did not start"
        yield address
