"""Listing from awkward places, each a program of its own."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support.clock import PFSD_ON_IDLE_CLOCK
from tests.support.leaks import descendants, is_running, read_or_empty, wait_until
from tests.support.programs import environment, run, script

PREAMBLE = """
import multiprocessing, os, signal, sys, threading
import parallel_fs_dataset as pfs
from tests.support import faults, leaks

def count(root=None, **options):
    root = faults.Faulty(root or sys.argv[1])
    return len(pfs.list_files(root, walkers=2, start_method=sys.argv[2], **options))
"""


@pytest.fixture
def program(tmp_path, start_method):
    """Return the command for a script whose guarded body may call ``count()``."""

    def write(body, root, top=""):
        guarded = textwrap.indent(textwrap.dedent(body), "    ")
        source = f"{PREAMBLE}{textwrap.dedent(top)}\nif __name__ == '__main__':\n{guarded}"
        return [*script(tmp_path, source), root, start_method]

    return write


@contextlib.contextmanager
def busy_job(command, root):
    """Start the command as a job of its own, and wait until a walker is in ``@slow``."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), start_new_session=True, **pipes) as job:
        try:
            wait_until(lambda: read_or_empty(root + "/.busy"))
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def finish(job, root):
    os.remove(root + "/.wait")
    return job.communicate(timeout=60)


def test_healthy_run_prints_nothing_even_with_threads_and_all_warnings(program, tree):
    body = """
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    print(count())
    """
    python, *arguments = program(body, tree(["a/1", "b/1"]))

    done = run([python, "-W", "always", *arguments])

    assert (done.stdout, done.stderr) == (b"2\n", b"")


def test_script_without_a_main_guard_works_by_default(tmp_path, tree):
    source = "import sys, parallel_fs_dataset as pfs\nprint(len(pfs.list_files(sys.argv[1])))"

    done = run([*script(tmp_path, source), tree(["a/1"])])

    assert (done.stdout, done.stderr) == (b"1\n", b"")


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_missing_guard_is_named_however_large_the_job(tmp_path, tree, method):
    source = f"""
    import sys, parallel_fs_dataset as pfs
    root = pfs.backends.posix.storage.PosixStorage({tree(["a"])!r})
    root.ballast = bytes(300_000)
    pfs.list_files(root, walkers=2, start_method={method!r})
    """

    done = run(script(tmp_path, source))

    assert done.returncode == 1
    assert re.search(rb"WorkerDiedError: .*before it had started.*__main__", done.stderr)


def test_two_threads_list_at_once_and_a_death_spares_the_other(program, tree):
    body = f"""
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(2) as threads:
        healthy, dying = threads.submit(count), threads.submit(count, {tree(["@killed/1"])!r})
        death = dying.exception()
        os.remove(sys.argv[1] + "/.wait")
    print(healthy.result(), type(death).__name__)
    """

    done = run(program(body, tree(["@slow/1", "a/1", ".wait"])))

    assert (done.stdout, done.stderr) == (b"2 WorkerDiedError\n", b"")


def test_daemonic_process_can_list(program, tree):
    top = """
    def report():
        print(count(), multiprocessing.current_process().daemon)
    """
    body = """
    daemon = multiprocessing.get_context("fork").Process(target=report, daemon=True)
    daemon.start()
    daemon.join()
    """

    assert run(program(body, tree(["a/1"]), top)).stdout == b"1 True\n"


def test_program_exits_while_a_daemon_thread_is_listing(program, tree):
    body = """
    signal.signal(signal.SIGTERM, lambda *_: None)
    threading.excepthook = lambda _: None
    threading.Thread(target=count, daemon=True).start()
    print(leaks.wait_until(lambda: leaks.read_or_empty(sys.argv[1] + "/.busy")))
    """

    done = run(program(body, tree(["@slow/1", ".wait"])))

    assert done.returncode == 0
    assert not is_running(int(done.stdout))


def test_odd_settings_of_the_program_do_no_harm(program, tree):
    body = f"""
    import socket
    socket.setdefaulttimeout(0.01)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    print(count())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        count({tree(["@killed_in_result/1"])!r})
    except pfs.WorkerDiedError:
        print("died")
    # At exit, Python 3.12's resource tracker prints a traceback if SIGCHLD is still ignored.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    """

    done = run(program(body, tree(["@slow/1"])))

    assert (done.stdout, done.stderr) == (b"1\ndied\n", b"")


def test_closed_standard_streams_do_no_harm(tmp_path, tree):
    source = "import sys, parallel_fs_dataset as pfs\nsys.exit(len(pfs.list_files(sys.argv[1])))"
    command = [*script(tmp_path, source), tree(["a/1", "a/2", "b/1"])]

    assert run(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command]).returncode == 3


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
def test_signal_handled_by_the_parent_runs_there_once(program, tree, name):
    root = tree(["@slow/1", ".wait"])
    body = f"""
    signal.signal(signal.{name}, lambda *_: print("handled", flush=True))
    print(count())
    """

    with busy_job(program(body, root), root) as job:
        wait_until(lambda: len(ignoring(job.pid, getattr(signal, name))) >= 2)
        for pid in [job.pid, *ignoring(job.pid, getattr(signal, name))]:
            os.kill(pid, getattr(signal, name))
        assert job.stdout.readline() == b"handled\n"
        assert finish(job, root) == (b"1\n", b"")


def ignoring(pid, number):
    """Return the descendants that are walkers, and ignore the signal."""
    found = []
    for child in descendants(pid):
        status = dict(re.findall(r"(\w+):\t(\w+)", read_or_empty(f"/proc/{child}/status")))
        if int(status.get("Threads", 0)) > 1 and int(status["SigIgn"], 16) >> (number - 1) & 1:
            found.append(child)
    return found


def test_ctrl_c_gives_one_keyboard_interrupt_and_no_walker_output(program, tree):
    root = tree(["@slow/1", ".wait"])

    with busy_job(program("count()", root), root) as job:
        wait_until(lambda: len(ignoring(job.pid, signal.SIGINT)) == 2)
        walkers = ignoring(job.pid, signal.SIGINT)
        os.killpg(job.pid, signal.SIGINT)
        _, errors = job.communicate(timeout=60)

    assert (errors.count(b"Traceback"), errors.count(b"KeyboardInterrupt")) == (1, 1)
    assert not any(map(is_running, walkers))


def test_interrupt_just_before_the_walkers_are_closed_leaves_none(tmp_path, tree):
    source = """
    import os, sys, parallel_fs_dataset as pfs
    from parallel_fs_dataset.listing.scheduler import Scheduler
    from tests.support import leaks

    def interrupt(*_):
        raise KeyboardInterrupt

    Scheduler.step = Scheduler.__exit__ = interrupt
    try:
        pfs.list_files(sys.argv[1], walkers=2)
    except KeyboardInterrupt:
        pass
    print(leaks.wait_until(lambda: not leaks.children(os.getpid())))
    """

    done = run([*script(tmp_path, source), tree(["a/1"])])
    assert done.stdout == b"True\n", done.stderr.decode()


def test_interrupts_at_random_moments_leave_nothing(tmp_path, tree):
    source = """
    import os, random, signal, sys, parallel_fs_dataset as pfs
    from tests.support import leaks
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    moments = random.Random(0)
    for _ in range(40):
        try:
            # It repeats, because Python drops one that lands in a weakref's callback.
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(0.0001, 0.04), 5)
            while True:
                pfs.list_files(sys.argv[1], walkers=2)
        except (KeyboardInterrupt, RuntimeError):  # the latter from Thread.start, if cut short
            signal.setitimer(signal.ITIMER_REAL, 0)
    print(leaks.wait_until(lambda: not leaks.children(os.getpid())))
    """

    done = run([*script(tmp_path, source), tree(["a/1", "b/1"])])
    assert done.stdout == b"True\n", done.stderr.decode()


@pytest.mark.parametrize("fault", ["stopped", "blocked_with_gil"])
def test_killed_parent_leaves_no_orphan(program, tree, fault):
    root = tree(["@slow/1", f"@{fault}/1", ".wait"])

    with busy_job(program("count(concurrency=2)", root), root) as job:
        wait_until(lambda: len(ignoring(job.pid, signal.SIGINT)) == 2)
        walkers = ignoring(job.pid, signal.SIGINT)
        job.kill()

        assert wait_until(lambda: not any(map(is_running, walkers)))


def test_suspended_job_is_no_stall(program, tree):
    root = tree(["@slow/1", ".wait"])
    body = """
    import itertools, types
    from tests.support.clock import watchdog_clock
    hours = itertools.count(0, 3600)
    def an_hour_later():
        with open(sys.argv[1] + "/.readings", "a") as readings:
            readings.write(".")
        return next(hours)
    with watchdog_clock(types.SimpleNamespace(monotonic=an_hour_later)):
        print(count())
    """

    with busy_job(program(body, root), root) as job:
        os.killpg(job.pid, signal.SIGSTOP)
        # The worst order to wake in: the parent checks several times before any walker runs.
        before = len(read_or_empty(root + "/.readings"))
        os.kill(job.pid, signal.SIGCONT)
        wait_until(lambda: len(read_or_empty(root + "/.readings")) > before + 8)
        os.killpg(job.pid, signal.SIGCONT)

        assert finish(job, root)[0] == b"1\n"


def test_unkillable_walker_is_abandoned_and_the_pipeline_ends(program, tree, slow_mount):
    root = slow_mount(tree(["a/1", "b@hang/1"])).path
    body = """
    from tests.support.clock import idle_clock
    with idle_clock(os.getppid()):
        count(stall_timeout=0.5)
    """

    done = run(program(body, root))

    assert done.returncode == 1
    assert re.search(rb"walker \d+ is stuck in the kernel and cannot be killed", done.stderr)
    assert re.search(rb"ListingStalledError: .*/b@hang'\nwalker \d+: state [DS]", done.stderr)


def test_command_ends_its_pipeline_though_a_walker_cannot_be_killed(tree, slow_mount):
    root = slow_mount(tree(["b@hang/1"])).path

    done = run([*PFSD_ON_IDLE_CLOCK, "list", root, "--stall-timeout", "0.5"])

    assert (done.returncode, done.stdout) == (1, b"")
    assert b"/b@hang: no answer from storage" in done.stderr


def test_running_out_of_descriptors_raises_and_the_next_listing_works(program, tree):
    body = """
    import contextlib, errno, resource
    count()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    for spare in range(1, 15):
        highest = len(os.listdir("/proc/self/fd"))
        resource.setrlimit(resource.RLIMIT_NOFILE, (highest + spare, limits[1]))
        try:
            count()
        except OSError as error:
            told = "ulimit -n" in str(error) and error.filename or error.errno == errno.ECHILD
            print(bool(told), multiprocessing.active_children())
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    def count_or_none():
        # A request that broke off ends CPython's forkserver, and the next starts once it has gone.
        with contextlib.suppress(pfs.WorkerDiedError):
            return count()
    print(leaks.wait_until(count_or_none))
    """

    done = run(program(body, tree(["a/1"])))
    assert done.stdout == b"True []\n" * 14 + b"1\n", done.stderr.decode()


@pytest.mark.parametrize("mount_options", ["ro", "size=4k,nr_inodes=1"])
def test_without_semaphores_it_lists_on_threads_and_warns(program, tree, mount_options):
    if run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("a private /dev/shm needs root")
    mount = f'mount -t tmpfs -o {mount_options} none /dev/shm && exec "$@"'
    command = program("print(count())", tree(["a/1", "b/1"]))

    done = run(["unshare", "--mount", "sh", "-c", mount, "sh", *command])

    assert done.stdout == b"2\n"
    assert b"RuntimeWarning: cannot use semaphores" in done.stderr


@pytest.mark.needs("ipykernel")
def test_notebook_lists_and_shows_the_bar(tree, tmp_path):
    from jupyter_client.manager import KernelManager

    root = tree(["@slow/1", "a/1", ".wait"])
    cell = f"""
import parallel_fs_dataset as pfs
from tests.support.faults import Faulty
print(len(pfs.list_files(Faulty({root!r}))))
"""
    streams = {"stdout": "", "stderr": ""}

    def collect(message):
        if message["msg_type"] == "stream":
            streams[message["content"]["name"]] += message["content"]["text"]
        if "pending" in streams["stderr"] and os.path.exists(root + "/.wait"):
            os.remove(root + "/.wait")

    kernel = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    kernel.kernel_spec.argv[0] = sys.executable
    kernel.start_kernel(env=environment())
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        client.execute_interactive(cell, output_hook=collect, timeout=60)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)

    assert streams["stdout"] == "2\n"
    assert "2 files, 3 directories done, 0 pending" in streams["stderr"]


def test_forked_walker_stopped_before_it_has_started_is_a_stall(tmp_path, tree):
    source = """
    import multiprocessing.util, os, signal, sys, parallel_fs_dataset as pfs
    multiprocessing.util.register_after_fork(pfs, lambda _: os.kill(os.getpid(), signal.SIGSTOP))
    from tests.support.clock import idle_clock
    with idle_clock(speed=4):
        pfs.list_files(sys.argv[1], stall_timeout=0.5)
    """

    done = run([*script(tmp_path, source), tree(["a/1"])], timeout=60)

    assert b"ListingStalledError" in done.stderr
    assert b"state T" in done.stderr
