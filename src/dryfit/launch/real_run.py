"""Start real training, with a reporter beside it.

dryfit replaces itself with the script, using `exec`, so the process id, signals, terminal and exit
status are those of plain Python. The reporter is not the script's child, and outlives it if it is
killed. Where there is no `fork`, the script runs as a child, and dryfit itself is the reporter.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from dryfit.guard.config import NO_GUARD, RunConfig
from dryfit.launch.interpreters import become_script, script_command, script_environment
from dryfit.system import files, processes

if TYPE_CHECKING:
    from dryfit.launch.command import Command

SECONDS_TO_REPORT = 10.0
_PREFIX = "dryfit-run-"
_LINE_VARIABLE = "DRYFIT_REPORTER"  # the descriptor that leads to the reporter


def start(command: Command, plan: str, report: Callable[[str], None]) -> NoReturn:
    """`report` is called in the reporter, with the folder of evidence, when the script ends."""
    import socket
    import tempfile

    folder = tempfile.mkdtemp(prefix=_PREFIX)
    run = RunConfig(folder, NO_GUARD, command.kind, command.target, [*command.args])
    os.mkdir(run.evidence)
    os.mkdir(run.shared)
    run.save()
    with open(os.path.join(run.evidence, "plan.json"), "w", encoding="utf-8") as file:
        file.write(plan)
    if sys.platform == "win32" or not processes.CAN_FORK:
        status = processes.run_in_foreground(script_command(), script_environment(run))
        _report_and_clear(run, report)
        sys.exit(status)
    ours, theirs = (end.detach() for end in socket.socketpair())
    sys.stdout.flush()
    if (between := os.fork()) == 0:
        if os.fork() == 0:
            os.close(ours)
            _become_reporter(run, theirs, report)
        os._exit(0)
    os.waitpid(between, 0)
    os.set_inheritable(ours, True)
    os.environ[_LINE_VARIABLE] = str(ours)
    become_script(run)


def _become_reporter(run: RunConfig, line: int, report: Callable[[str], None]) -> NoReturn:
    try:
        processes.detach()
        with contextlib.suppress(OSError):
            os.read(line, 1)
        _report_and_clear(run, report)
    finally:
        os._exit(0)


def _report_and_clear(run: RunConfig, report: Callable[[str], None]) -> None:
    import shutil
    import traceback

    try:
        report(run.evidence)
        sys.stderr.flush()
    except Exception:
        traceback.print_exc()
    finally:
        shutil.rmtree(run.folder, ignore_errors=True)


def is_real(folder: str) -> bool:
    return os.path.basename(folder).startswith(_PREFIX)


def await_report_at_exit() -> None:
    """Make the script wait for the reporter, after all of its own exit handlers have run."""
    if _LINE_VARIABLE not in os.environ:
        return
    line = [int(os.environ.pop(_LINE_VARIABLE))]
    os.set_inheritable(line[0], False)
    identity = os.fstat(line[0])

    def is_still_ours() -> bool:
        """A script may close every descriptor, and open a file under the same number."""
        try:
            return bool(line) and os.path.samestat(os.fstat(line[0]), identity)
        except OSError:
            return False

    def let_go() -> None:
        if is_still_ours():
            os.close(line.pop())

    def await_report() -> None:
        with contextlib.suppress(OSError, ValueError, KeyboardInterrupt):
            if is_still_ours():
                sys.stdout.flush()
                os.write(line[0], b"!")
                files.readable(line, SECONDS_TO_REPORT)

    processes.after_fork(let_go)
    atexit.register(await_report)
