"""Start ranks that wait for orders, so that many tests or timings share one start-up.

    with under_torchrun(4) as job:
        job.call(function, argument)    # what each rank returned or raised, by rank

A function must be importable by name. Under torchrun each rank has a gloo default group, and under
mpiexec it has started MPI and has no torch. Both are on loopback.
"""

import contextlib
import datetime
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Client, Connection

from tests.support.programs import environment
from tests.support.servers import free_port

DIED = "died"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
LOOPBACK.update(FI_PROVIDER="tcp", FI_TCP_IFACE="lo", UCX_NET_DEVICES="lo")  # MPICH's networks
_SECONDS = 100


def torchrun(ranks, *arguments, address="127.0.0.1", port=None, nodes=1, node=0):
    """Return the command. This module is what the ``torchrun`` script runs."""
    return [
        *(sys.executable, "-m", "torch.distributed.run", "--monitor_interval=0.1"),
        *(f"--nproc_per_node={ranks}", f"--nnodes={nodes}", f"--node_rank={node}"),
        *(f"--master_addr={address}", f"--master_port={port or free_port()}", *arguments),
    ]


def mpiexec(ranks, *arguments):
    """Return the command for MPICH's launcher, which its wheel puts beside Python."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    local = ["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
    return [shutil.which("mpiexec", path=path), *local, "-n", str(ranks), *arguments]


class Job:
    def __init__(self, links):
        greetings = sorted((*_answer(link), link) for link in links)
        _, self.pids, self.links = zip(*greetings)

    def order(self, function, *arguments, ranks=None, **options):
        for rank in ranks or range(len(self.links)):
            self.links[rank].send((function, arguments, options))

    def answers(self, ranks=None):
        return [_answer(self.links[rank]) for rank in ranks or range(len(self.links))]

    def call(self, function, *arguments, ranks=None, **options):
        self.order(function, *arguments, ranks=ranks, **options)
        return self.answers(ranks)

    def dismiss(self):
        """Return when all ranks have left."""
        for link in self.links:
            with contextlib.suppress(OSError):
                link.send(None)
        self.answers()

    def close(self):
        for link in self.links:
            link.close()


def _answer(link):
    if not link.poll(_SECONDS):
        raise TimeoutError("a rank did not answer")
    try:
        return link.recv()
    except (EOFError, ConnectionError):
        return DIED


@contextlib.contextmanager
def launched(size, commands, fork=False):
    """Run each launcher's command, with this module and its address as the last arguments.

    With ``fork``, the ranks are forks of their launcher, and need not import torch again.
    """
    program = ["--start_method=fork", "--run_path", __file__] if fork else ["-m", __name__]
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as door:
        address = os.path.join(folder, "door")
        door.bind(address)
        door.listen(size)
        door.settimeout(_SECONDS)
        launchers = [
            subprocess.Popen(
                [*command, *program, address],
                env=environment(**LOOPBACK, TMPDIR=folder),  # torchrun leaves its logs there
                start_new_session=True,
            )
            for command in commands
        ]
        try:
            job = Job([Connection(door.accept()[0].detach()) for _ in range(size)])
            with contextlib.closing(job):
                yield job
                job.dismiss()
            for launcher in launchers:
                if "torch.distributed.run" in launcher.args:
                    launcher.kill()  # its ranks have left, and it would take seconds to follow
        finally:
            for launcher in launchers:
                _end(launcher)


def _end(launcher):
    """A launcher passes SIGTERM on to its ranks, but is deaf while it waits for a failed node."""
    for seconds, insist in [(5, launcher.terminate), (1, launcher.kill)]:
        with contextlib.suppress(subprocess.TimeoutExpired):
            launcher.wait(seconds)
        insist()
    launcher.wait()


def under_torchrun(size, fork=False):
    return launched(size, [torchrun(size)], fork)


def under_mpiexec(size):
    return launched(size, [mpiexec(size, sys.executable)])


@contextlib.contextmanager
def forked(size):
    """Ranks with no launcher, where rank 0 holds the store. They start in a moment."""
    import torch.distributed  # noqa: F401 - once, for all

    context, port = multiprocessing.get_context("fork"), free_port()
    links, processes = [], []
    try:
        for rank in range(size):
            link, own = context.Pipe()
            settings = {"RANK": rank, "WORLD_SIZE": size, "MASTER_PORT": port}
            process = context.Process(target=_be_rank, args=(own, settings, [*links, link]))
            with own:
                process.start()
            links.append(link)
            processes.append(process)
        with contextlib.closing(Job(links)) as job:
            yield job
    finally:
        for process in processes:
            if process.is_alive():
                os.kill(process.pid, signal.SIGKILL)
            process.join()


def _be_rank(link, settings, parents_ends):
    for end in parents_ends:  # or this rank would outlive a parent that is killed
        end.close()
    os.environ.update({name: str(value) for name, value in settings.items()})
    os.environ.update(LOOPBACK, MASTER_ADDR="127.0.0.1")
    with contextlib.suppress(EOFError):
        _serve(link)


def _serve(link):
    import torch.distributed as dist

    # torchrun ends all ranks when one dies. These stay to say what they saw.
    signal.signal(signal.SIGTERM, lambda *_: None)
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=_SECONDS))
    _take_orders(link, dist.get_rank())
    dist.destroy_process_group()


def _take_orders(link, rank):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    link.send((rank, os.getpid()))
    for function, arguments, options in iter(link.recv, None):
        try:
            result = function(*arguments, **options)
        except (Exception, KeyboardInterrupt) as error:
            result = error
        link.send(result)
        del result


if __name__ == "__main__" and "PMI_RANK" in os.environ:
    from mpi4py import MPI

    _take_orders(Client(sys.argv[1]), MPI.COMM_WORLD.rank)
elif __name__ == "__main__":
    _serve(Client(sys.argv[1]))
    os._exit(0)  # taking torch apart costs each rank a second
