"""The parent's handle on one worker process. No method here waits for it without a deadline."""

import errno
import logging
import os
import signal
import threading
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Callable, List, Optional

from ..errors import Message, WorkerDiedError, option, text
from ..system.heartbeat import HEARTBEAT_SIZE, HeartbeatSample, read_heartbeat
from ..system.per_process import PerProcess
from ..system.shared_memory import SharedBytes, nameless_file
from . import cpython, log_forwarding, worker_main

logger = logging.getLogger("parallel_fs_dataset")

GUARD_HINT = text(
    'with spawn and forkserver the script must list under `if __name__ == "__main__":`,'
    " or else pass {}",
    option("start_method", "fork"),
)

# One worker is started at a time, so that none inherits the half-made channels of another.
_starting = PerProcess[None]()


def handled_signals() -> List[int]:
    """Return the signals that are the parent's to act on, when sent to the whole job."""
    handled = {number for number in range(1, signal.NSIG) if callable(signal.getsignal(number))}
    return sorted((handled | {signal.SIGINT, signal.SIGPIPE}) - {signal.SIGCHLD})


class WorkerProcess:
    def __init__(self, context: Any, loop: cpython.Loop, most_threads: int) -> None:
        self.most_threads = most_threads
        self.threads = 1
        self._start_method = context.get_start_method()
        with ExitStack() as ours, _starting.lock, ExitStack() as theirs:
            self._start(context, loop, ours, theirs)
            self._channels = ours.pop_all()

    def _start(self, context: Any, loop: cpython.Loop, ours: ExitStack, theirs: ExitStack) -> None:
        """The stacks close the parent's ends of the channels, and its copies of the worker's."""
        self._heartbeats = SharedBytes.zeros(self.most_threads * HEARTBEAT_SIZE)
        ours.callback(self._heartbeats.close)
        self._output = ours.enter_context(Connection(nameless_file()))
        lifeline, self._lifeline = context.Pipe(duplex=False)
        theirs.enter_context(lifeline)
        worker_main.lifelines.add(ours.enter_context(self._lifeline))
        ours.callback(worker_main.lifelines.discard, self._lifeline)
        control, self._control = context.Pipe(duplex=True)
        theirs.enter_context(control)
        ours.enter_context(self._control)
        ignored = handled_signals()
        channels = worker_main.WorkerChannels(
            os.getpid(),
            lifeline,
            control,
            self._heartbeats,
            self._output,
            ignored,
            log_forwarding.logging_levels(),
        )
        self._process = context.Process(
            target=worker_main.main, args=(channels, loop), name="pfsd-walker", daemon=True
        )
        # The worker inherits this, and so runs no handler of the parent's while it starts. Pool's
        # threads inherit it too, which spares a program that does not ignore SIGPIPE.
        signal.pthread_sigmask(signal.SIG_BLOCK, ignored)
        with cpython.permission_to_start():
            self._process.start()
        self.pid: int = self._process.pid

    def samples(self) -> List[HeartbeatSample]:
        memory = self._heartbeats.memory
        return [read_heartbeat(memory, thread * HEARTBEAT_SIZE) for thread in range(self.threads)]

    def _send(self, command: int) -> None:
        with suppress(OSError):  # a death is reported by the next check
            self._control.send_bytes(b"%d" % command)

    def widen(self, threads: int) -> None:
        self.threads = min(self.most_threads, threads)
        self._send(self.threads)

    def answers(self, timeout: float) -> bool:
        """Tell whether the worker can still run Python."""
        self._send(worker_main.PING)
        return bool(self._control.poll(timeout))

    def output(self) -> str:
        """Return the end of what the worker has written to stderr."""
        descriptor, most = self._output.fileno(), 1 << 20
        start = max(0, os.fstat(descriptor).st_size - most)
        return os.pread(descriptor, most, start).decode(errors="replace")

    def signal(self, number: int) -> None:
        if not self.has_ended():
            with suppress(OSError):
                os.kill(self.pid, number)

    def has_ended(self, timeout: float = 0) -> bool:
        # With SIGCHLD ignored there is no exit code; a stray fork can keep the sentinel open.
        return self._process.exitcode is not None or bool(wait([self._process.sentinel], timeout))

    def _exit_code(self, timeout: float) -> Optional[int]:
        """Reap a worker that has ended. Its sentinel closes a moment before that is possible."""
        deadline, pause = time.monotonic() + timeout, 0.0001
        while not self._is_reaped() and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.5, 0.01)
        code: Optional[int] = self._process.exitcode
        return code

    def _is_reaped(self) -> bool:
        has_code, by_server = self._process.exitcode is not None, self._start_method == "forkserver"
        if has_code and not by_server:  # Python 3.6's server gives a code before the process ends
            return True
        try:
            os.kill(self.pid, 0)
        except OSError:
            return has_code or not by_server  # without a code, someone else has reaped it
        return False

    def death(self, describe: Callable[[bytes], str]) -> WorkerDiedError:
        """Say why the worker, which has ended, did so."""
        code, samples = self._exit_code(0.3), self.samples()
        labels = [sample.label for sample in samples if sample.label is not None]
        when = "" if labels else " between directories"
        if len(labels) > 1:
            when = f" with {len(labels) - 1} more directories open"
        if code is None:
            how, advice = "ended for an unknown reason", "stop ignoring SIGCHLD to learn which"
        elif code == -signal.SIGKILL:
            how = "was killed by SIGKILL"
            advice = "check dmesg for the out-of-memory (OOM) killer, and the job's memory limit"
        elif code < 0:
            how, advice = f"was killed by {_signal_name(-code)}", "see what sent it, or crashed"
        else:
            how, advice = f"exited with code {code}", "see what the storage's driver printed"
        if not samples[0].beats:
            when = " before it had started"
            if self._start_method in ("spawn", "forkserver") and (code or 0) > 0:
                advice = GUARD_HINT
        cause = Message(f"walker {self.pid} {how}{when}", advice)
        error = WorkerDiedError(errno.ECHILD, cause, describe(labels[0] if labels else b""))
        last_words = self.output()[-4000:].strip()
        if last_words:
            error.__cause__ = RuntimeError(f"the walker's last output:\n{last_words}")
        return error

    def kill(self) -> None:
        # SIGTERM can be ignored, and runs exit handlers. A walker has nothing to save.
        self.signal(signal.SIGKILL)

    def reap(self, deadline: float) -> None:
        """Wait for a killed worker, or abandon it; then close the channels to it."""
        ended = self.has_ended(max(0, deadline - time.monotonic()))
        if ended:
            self._exit_code(max(0.1, deadline - time.monotonic()))
        else:
            logger.warning(
                "walker %d is stuck in the kernel and cannot be killed; leaving it behind."
                " It will end when the storage answers or is unmounted",
                self.pid,
            )
        cpython.disown(self._process)
        if not self._is_reaped():  # It would stay a zombie once it has ended.
            with suppress(RuntimeError):  # the limit on threads, or the interpreter is exiting
                threading.Thread(target=self._process.join, name="pfsd-reap", daemon=True).start()
        del self._process  # closes its sentinel
        self._channels.close()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
