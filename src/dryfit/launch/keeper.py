"""The process between the supervisor and the script.

It starts the script inside the guard, stays outside itself, and ends all that the script started:
when the script ends, when the supervisor says so, and when the supervisor dies.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from dryfit.guard import config
from dryfit.guard.config import RunConfig
from dryfit.launch.interpreters import RECEIVED, become_script
from dryfit.system import descendants

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GUARD_FAILED = 125


def probe() -> None:
    """Try a guard's kernel part, and print how it went."""
    from dryfit.guard import trial

    run = config.load(sys.argv[1])
    attempt = trial.try_overlay if run.guard == "overlay" else trial.try_catching
    try:
        print(json.dumps(attempt(run)))
    except OSError as error:
        print(json.dumps({"reason": error.strerror}))


def main() -> NoReturn:
    run = config.load(sys.argv[1])
    lifeline, lock = int(sys.argv[2]), int(sys.argv[3])
    os.set_inheritable(lifeline, False)
    os.set_inheritable(lock, False)
    if sys.platform == "linux":
        from dryfit.system import linux

        linux.adopt_orphans()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    guard = None
    if run.guard == "overlay" or run.catches_native_writes:
        from dryfit.guard.kernel import KernelGuard

        guard = KernelGuard(run)
    script = os.fork()
    if script == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _become_script(run, guard.enter if guard else None)
    if guard:
        guard.serve()
    # The script stays in the terminal's process group; a kill of that group spares the keeper.
    os.setsid()
    os.close(0)
    status, orphaned = _watch(script, lifeline)
    descendants.end_all(run.folder, os.getpid())
    _reap(script)
    if orphaned or not _hand_over(lifeline, status):
        from dryfit.guard import scratch

        scratch.clear(os.path.dirname(run.folder))
    os._exit(0)


def _hand_over(lifeline: int, status: int) -> bool:
    """Whether the supervisor took the status. One signal may kill the script first, and then it."""
    supervisor, events = os.getppid(), select.poll()
    events.register(lifeline, select.POLLIN)
    with contextlib.suppress(OSError):
        os.write(lifeline, str(status).encode())
        while os.getppid() == supervisor:
            if events.poll(500):
                reply = os.read(lifeline, 64)
                if not reply or RECEIVED in reply:
                    return bool(reply)
    return False


def _become_script(run: RunConfig, enter_guard: Callable[[], None] | None) -> NoReturn:
    try:
        if enter_guard:
            enter_guard()
        if sys.platform == "linux":
            from dryfit.system import linux

            linux.signal_when_parent_dies(signal.SIGKILL)
        become_script(run)
    except Exception as error:
        print(f"dryfit: the guard failed, so nothing was run: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(_GUARD_FAILED)


def _watch(script: int, lifeline: int) -> tuple[int, bool]:
    """Wait for a reason to end. Returns the script's status and whether the supervisor is gone."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    watched = [signal.SIGCHLD]
    watched += [number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    for number in watched:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
    events = select.poll()
    events.register(lifeline, select.POLLIN)
    events.register(signals, select.POLLIN)
    supervisor = os.getppid()
    # A fork of the supervisor can hold the lifeline open, so look at the parent as well.
    while (status := _reap(script)) is None and os.getppid() == supervisor:
        ready = dict(events.poll(500))
        if lifeline in ready:
            return -signal.SIGKILL, not os.read(lifeline, 1)
        if signals in ready and set(os.read(signals, 512)) != {signal.SIGCHLD}:
            return -signal.SIGKILL, False
    return (-signal.SIGKILL if status is None else status), os.getppid() != supervisor


def _reap(script: int) -> int | None:
    """Collect every child that has ended. Returns the script's status if it is among them."""
    status = None
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == script:
                status = os.waitstatus_to_exitcode(ended[1])
    return status
