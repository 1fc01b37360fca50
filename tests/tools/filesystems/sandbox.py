"""Run a file server where nothing can reach it, and where it cannot outlive its caller.

Each sandbox has its own network, mount and PID namespaces. NFS also needs a kernel that has its
server and client, so it runs in user-mode Linux, on a read-only view of this machine's files.
``PFSD_TEST_KERNEL`` names an unpacked Debian kernel package to boot in qemu instead.
"""

import contextlib
import functools
import os
import pickle
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import PROJECT, environment

from .agent import DONE

PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
_PROGRAMS = {
    "Nfs": ["linux.uml", "rpc.nfsd", "modprobe", "mkfs.btrfs", "mksquashfs", "mkfs.erofs", "ip"],
    "MooseFs": ["mfsmaster", "mfschunkserver", "mfsmount", "ip"],
}
_NAMESPACES = "setpriv --pdeathsig KILL unshare --net --mount --pid --kill-child --mount-proc"

_GUEST_INIT = """#!/bin/sh -e
export PATH={path} PYTHONPATH={project} TMPDIR=/run HOME=/run
mount -n -t proc proc /proc
mount -n -t sysfs sys /sys
mkdir -p /dev/shm
for folder in /run /dev/shm /var/lib/nfs; do mount -n -t tmpfs none $folder; done
{share}
mkdir /run/lib
ln -s {modules} /run/lib/modules
modprobe -d /run -a loop nfsd nfsv3 nfsv4 squashfs erofs overlay crc32c_generic ext4 btrfs
stty -echo
{agent}
"""

_QEMU_INIT = """#!/busybox sh
for module in /*.ko; do /busybox insmod $module; done
/busybox mkdir /host
/busybox mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose root /host
/busybox mount -t devtmpfs dev /host/dev
exec /busybox switch_root /host {init}
"""


def obstacle(server):
    """Say why this machine cannot run the server, or return None."""
    if os.geteuid() != 0:
        return "a real file server needs root"
    missing = [name for name in _PROGRAMS[server] if not shutil.which(name, path=PATH)]
    return f"needs {', '.join(missing)}; see .ci/programs.txt" if missing else None


class Proxy:
    """Calls the methods of the server object in the sandbox."""

    def __init__(self, process, folder):
        self._process = process
        self._folder = folder

    def __getattr__(self, method):
        return functools.partial(self._call, method)

    def _call(self, method, *arguments, **keywords):
        (self._folder / "request").write_bytes(pickle.dumps((method, arguments, keywords)))
        self._process.stdin.write(b"\n")
        return self._reply()

    def _reply(self):
        output = []
        for line in self._process.stdout:
            if DONE.encode() in line:
                result, error = pickle.loads((self._folder / "reply").read_bytes())
                if error:
                    print(b"".join(output).decode(errors="replace"))
                    raise error
                return result
            output.append(line)
        raise RuntimeError("the sandbox ended:\n" + b"".join(output).decode(errors="replace"))


@contextlib.contextmanager
def started(server):
    """Yield a proxy for a new instance of the class of this name in ``servers``."""
    with tempfile.TemporaryDirectory(prefix="pfsd-") as name:
        folder = Path(name)
        command = [sys.executable, "-m", "tests.tools.filesystems.agent", server, name]
        if server == "Nfs":
            command = _in_guest(command, folder)
        with subprocess.Popen(
            _NAMESPACES.split() + command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(PATH=PATH, HOME=name),
            start_new_session=True,
        ) as process:
            try:
                proxy = Proxy(process, folder)
                proxy._reply()
                yield proxy
            finally:
                process.kill()


def _script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def _in_guest(command, folder):
    kernel = os.environ.get("PFSD_TEST_KERNEL")
    source = "-t 9p -o trans=virtio shared" if kernel else f"-t hostfs -o {folder} none"
    text = _GUEST_INIT.format(
        path=shlex.quote(PATH),
        project=shlex.quote(PROJECT),
        share=f"mount -n {source} {folder}",
        modules=f"{kernel}/lib/modules" if kernel else "/usr/lib/uml/modules",
        agent=" ".join(map(shlex.quote, command)),
    )
    init = _script(folder / "init", text)
    if kernel:
        return _qemu(Path(kernel), folder, init)
    return (
        f"linux.uml mem=2G rootfstype=hostfs ro init={init} con=null con0=fd:0,fd:1 quiet".split()
    )


def _qemu(kernel, folder, init):
    (version,) = os.listdir(kernel / "lib/modules")
    initrd = folder / "initrd"
    initrd.mkdir()
    shutil.copy(shutil.which("busybox"), initrd)
    _script(initrd / "init", _QEMU_INIT.format(init=init))
    subprocess.run(
        f"""modprobe -d {kernel} -S {version} -a --show-depends virtio_pci 9pnet_virtio 9p |
            awk '$1 == "insmod" && !seen[$2]++ {{print NR + 100, $2}}' |
            while read -r number module; do xz -dcf $module > $number.ko; done
            find . | busybox cpio -o -H newc > ../initrd.cpio""",
        shell=True,
        check=True,
        cwd=initrd,
        env=environment(PATH=PATH),
    )
    return shlex.split(
        f"""qemu-system-x86_64 -cpu Nehalem -m 2G -nic none -nodefaults -display none -no-reboot
        -serial stdio -kernel {kernel}/boot/vmlinuz-{version} -initrd {folder}/initrd.cpio
        -append 'console=ttyS0 quiet panic=-1 mitigations=off'
        -virtfs local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap
        -virtfs local,path={folder},mount_tag=shared,security_model=none"""
    )
