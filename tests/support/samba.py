"""Serve a folder by SMB on loopback, with Samba."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess

import pytest

from .leaks import wait_until
from .servers import free_port, running

PASSWORD = "dummy-password"
_FOLDERS = ["private dir", "lock directory", "state directory", "cache directory", "pid directory"]
_CONFIG = """
[global]
interfaces = 127.0.0.1
bind interfaces only = yes
smb ports = {port}
server role = standalone server
disable netbios = yes
load printers = no
disable spoolss = yes
mangled names = no
log file = {state}/log
ncalrpc dir = {state}/rpc
{folders}
[share]
path = {folder}
"""


@contextlib.contextmanager
def samba(folder, state):
    """Give the share's URL. ``state`` is an empty folder for the server's own files."""
    if not shutil.which("smbd") or os.geteuid():
        pytest.skip("needs root, and Samba's smbd on PATH")
    port, user, config = free_port(), getpass.getuser(), state / "smb.conf"
    folders = "\n".join(f"{name} = {state}" for name in _FOLDERS)
    config.write_text(_CONFIG.format(port=port, state=state, folders=folders, folder=folder))
    add_user = [
        "pdbedit",
        f"--configfile={config}",
        "--create",
        "-u",
        user,
        "--password-from-stdin",
    ]
    subprocess.check_output(add_user, input=f"{PASSWORD}\n".encode() * 2)
    command = ["smbd", "--foreground", "--no-process-group", f"--configfile={config}"]

    def is_ready():
        assert server.poll() is None, (state / "log").read_text()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with running(command, stdin=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            wait_until(is_ready, seconds=90)
            yield f"smb://{user}@127.0.0.1:{port}/share"
        finally:
            os.killpg(server.pid, signal.SIGKILL)  # it forks a process for each connection
