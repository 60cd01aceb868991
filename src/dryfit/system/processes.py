"""Start processes, limit them, and read their exit statuses."""

from __future__ import annotations

import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Whether the keeper, and the reporter of a real run, have the calls that they are built on.
CAN_FORK = hasattr(os, "fork") and hasattr(select, "poll") and hasattr(signal, "SIGKILL")
# On macOS, the system's own libraries may crash in a fork of a process that has used them.
CAN_FORK_LIBRARIES = CAN_FORK and sys.platform != "darwin"
KILL = 9  # SIGKILL. On Windows, `os.kill` ends a process with any number, and makes it the status.
_FIRST_WINDOWS_CRASH = 0x80000000

# For `Popen`: neither Ctrl-C nor closing the terminal reaches the new process.
APART: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    APART = {"creationflags": 0x08000000}  # CREATE_NO_WINDOW: a hidden console of its own


def run_in_foreground(words: list[str], environment: dict[str, str] | None = None) -> int:
    """Stand in for `exec`, which on Windows does not wait. Returns a status for `sys.exit`."""
    import subprocess

    signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends it to the child as well
    with subprocess.Popen(words, env=environment) as child:
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.returncode
    return 128 - status if status < 0 else status - (status >> 31 << 32)  # as a signed number


def detach() -> None:
    """Cut a forked process off from the terminal, and from signals that are meant for the job."""
    if sys.platform != "win32":
        os.setsid()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)
        os.dup2(0, 1)


def crash_name(status: int) -> str | None:
    """The signal or Windows exception that ended a process, or None if it exited."""
    if status < 0:
        return next((n.name for n in signal.Signals if n == -status), f"signal {-status}")
    return f"exception 0x{status:X}" if status >= _FIRST_WINDOWS_CRASH else None


def after_fork(action: Callable[[], object]) -> None:
    """Have each forked child call `action` first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_memory(size: int) -> None:
    """For this process, which will also leave no core file. Windows has no such limit."""
    if sys.platform != "win32":
        with suppress(ImportError, ValueError, OSError):
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))


def limit_time(seconds: float) -> None:
    """End this process after that long, even inside a library's endless loop. 0 lifts the limit.

    It counts processor time and ends with SIGPROF, or else counts all time and exits with 1.
    """
    if sys.platform != "win32" and hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)
        return
    import faulthandler

    if seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
