"""Say what a stalled worker is doing, without getting stuck too.

The steps go from safest to least safe, each with a deadline, and each adds to the report whether
or not the next answers: what the kernel knows, whether the GIL is free, the Python stack.
"""

import contextlib
import time
from typing import List, Optional

from ..system.heartbeat import HeartbeatSample
from .process import WorkerProcess
from .watchdog import Stall
from .worker_main import DUMP_SIGNAL

_STEP_SECONDS = 0.25
_STATES = {
    "D": "in a kernel call that cannot be interrupted",
    "R": "running",
    "S": "sleeping",
    "T": "stopped",
    "t": "stopped by a debugger",
    "Z": "ended",
}


def diagnose(stall: Stall, workers: List[WorkerProcess]) -> str:
    if stall.worker is None:
        stopped = [worker for worker in workers if _state(worker.pid, worker.pid) in ("T", "t")]
        worker = (stopped or workers)[0]
    else:
        worker = workers[stall.worker]
    thread = stall.sample.kernel_thread if stall.sample else 0
    lines = [kernel_view(worker.pid, thread or worker.pid)]
    if worker.answers(_STEP_SECONDS):
        lines.append("GIL: free; the walker's other threads run")
    else:
        lines.append("GIL: stuck, or the process cannot run; the walker does not answer")
    lines.append(_python_stack(worker, stall.sample))
    return "\n".join(lines)


def _proc(pid: int, thread: int, name: str) -> str:
    # Only status and wchan: reading stat, stack or cmdline can wait on the stuck process's locks.
    with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/{name}", "rb") as file:
        return file.read().decode(errors="replace")
    return ""


def _state(pid: int, thread: int) -> str:
    return _proc(pid, thread, "status").partition("\nState:\t")[2][:1]


def kernel_view(pid: int, thread: int) -> str:
    state, channel = _state(pid, thread), _proc(pid, thread, "wchan")
    if not state:
        return f"walker {pid}: state unknown"
    waiting = channel if channel not in ("", "0") else "none"
    return f"walker {pid}: state {state} ({_STATES.get(state, 'other')}), wait channel {waiting}"


def _python_stack(worker: WorkerProcess, sample: Optional[HeartbeatSample]) -> str:
    """Have faulthandler dump the stacks: it needs no GIL."""
    before, dump = len(worker.output()), ""
    worker.signal(DUMP_SIGNAL)
    deadline = time.monotonic() + _STEP_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.02)
        earlier, dump = dump, worker.output()[before:]
        if dump and dump == earlier:
            break
    if not dump:
        return "Python stack: no answer"
    own = [stack for stack in dump.split("\n\n") if sample and f"{sample.thread_ident:x} " in stack]
    return "Python stack: " + (own[0] if own else dump).strip()
