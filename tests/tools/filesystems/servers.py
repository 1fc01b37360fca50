"""File servers, each with a client to list through and another way in to make changes.

Shell commands find the first in ``$CLIENT`` and the second in ``$SERVER``. Only ever make these in
a sandbox: they mount, start daemons and set the clock.
"""

import os
import re
import subprocess
import sys
import time
import warnings
from collections import Counter, namedtuple
from pathlib import Path

import parallel_fs_dataset as pfs

Listing = namedtuple("Listing", "files sizes directories_read warnings requests")


class Server:
    def __init__(self, home):
        self.client, self.server = home / "client", home / "server"
        os.environ.update(CLIENT=str(self.client), SERVER=str(self.server), PYTHON=sys.executable)
        os.chdir(home)
        self.shell("ip link set lo up; mkdir $CLIENT $SERVER")

    def shell(self, script):
        command = ["bash", "-ec", script.encode()]
        return os.fsdecode(subprocess.check_output(command, stdin=subprocess.DEVNULL))

    def fill(self, folder, count):
        """Make files of different sizes, with names of 20 bytes."""
        (self.server / folder).mkdir(parents=True)
        for number in range(count):
            path = self.server / folder / f"img_{number:012d}.jpg"
            descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o644)
            if number % 100 == 1:
                os.ftruncate(descriptor, number)
            os.close(descriptor)

    def cost(self, script):
        """Return what a command prints, and the requests that it makes."""
        before = self.requests()
        return self.shell(script), self.requests() - before

    def find(self, root):
        """Return the size of each file by its relative path, as ``find`` has them."""
        lines = self.shell(rf"find -L {root} -type f -printf '%P\0%s\0'").split("\0")
        return dict(zip(lines[::2], map(int, lines[1::2])))

    def list(self, root, **options):
        before = self.requests()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            index = pfs.list_files(os.path.expandvars(root), progress=False, **options)
        requests = self.requests() - before
        sizes = dict(zip(index.relpaths(), map(int, index.sizes))) if options.get("stat") else None
        messages = [str(warning.message) for warning in caught]
        return Listing(index.relpaths(), sizes, index.stats.directories_read, messages, requests)

    def age(self):
        """Make the directories old enough for their stamps to count, where any do."""

    def await_clients(self):
        """Wait until the client shows any program the changes made elsewhere."""

    def _unmount(self):
        if f" {self.client} " in Path("/proc/mounts").read_text():
            self.shell("umount -i $CLIENT")


class Nfs(Server):
    """Linux's own server and client. ``$SERVER`` is the exported ext4 file system itself."""

    def __init__(self, _):
        super().__init__(Path("/run"))
        self.shell(
            """truncate -s 1G disk; mkfs.ext4 -q -N 100000 -O ^has_journal disk
            mount -o loop disk $SERVER
            mkdir /var/lib/nfs/v4recovery rpcbind; touch /var/lib/nfs/{etab,rmtab}
            mount -t nfsd nfsd /proc/fs/nfsd
            rpcbind >&2; rpc.mountd -p 20048 >&2; rpc.nfsd -H 127.0.0.1 4"""
        )
        self.export("$SERVER", 0)
        self.shell("echo Y > /proc/fs/nfsd/v4_end_grace || true")

    def export(self, folder, number):
        options = f"rw,async,no_root_squash,no_subtree_check,fsid={number}"
        self.shell(f"exportfs -i -o {options} 127.0.0.1:{folder}")

    def mount(self, options="vers=4.2", folder=""):
        """Mount anew, so that the client has nothing cached."""
        self._unmount()
        if "vers=3" in options:
            folder = f"$SERVER/{folder}"
            options += ",nolock,port=2049,mountproto=tcp,mountport=20048"
        self.shell(f"mount.nfs 127.0.0.1:/{folder} $CLIENT -o proto=tcp,{options}")

    def requests(self):
        """Count the client's calls by operation."""
        text = Path("/proc/self/mountstats").read_text().partition(f" on {self.client} ")[2]
        rows = re.findall(r"^\s*([A-Z_]+): (\d+) ", text.partition("\ndevice ")[0], re.MULTILINE)
        return Counter({operation: int(count) for operation, count in rows})

    def age(self):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + 600)


class MooseFs(Server):
    """A master, a chunk server and two FUSE clients."""

    _ADDRESS = "192.0.2.1"  # on this namespace's loopback: a chunk server refuses a master at 127.x

    def __init__(self, folder):
        home = folder / "state"
        home.mkdir()
        subprocess.check_call(["mount", "-t", "tmpfs", "none", str(home)])
        super().__init__(home)
        self.shell(
            f"""ip address add {self._ADDRESS}/32 dev lo
            mkdir master chunks chunkserver; printf 'MFSM NEW' > master/metadata.mfs
            echo '{self._ADDRESS} / rw,alldirs,admin,maproot=0:0' > exports
            echo $PWD/chunks > disks
            common='WORKING_USER=root WORKING_GROUP=root NICE_LEVEL=0 DISABLE_OOM_KILLER=0'
            printf '%s\\n' $common DATA_PATH=$PWD/master EXPORTS_FILENAME=$PWD/exports \\
                MATO{{ML,CS,CL}}_LISTEN_HOST={self._ADDRESS} > master.cfg
            printf '%s\\n' $common DATA_PATH=$PWD/chunkserver HDD_CONF_FILENAME=$PWD/disks \\
                {{MASTER,CSSERV_LISTEN}}_HOST={self._ADDRESS} > chunkserver.cfg
            mfsmaster -c master.cfg start >&2; mfschunkserver -c chunkserver.cfg start >&2
            mfsmount -H {self._ADDRESS} -o mfsnice=0 $SERVER >&2"""
        )

    def mount(self):
        """Mount anew, so that the client has nothing cached."""
        self._unmount()
        self.shell(f"mfsmount -H {self._ADDRESS} -o mfsnice=0 $CLIENT >&2")

    def await_clients(self):
        time.sleep(1.1)  # the client keeps a folder's entry for a second, and nothing revokes it

    def requests(self):
        """Count the packets that the client has sent to the master."""
        text = (self.client / ".stats").read_text()
        return Counter(packets=int(re.search(r"master\.packets_sent: (\d+)", text).group(1)))
