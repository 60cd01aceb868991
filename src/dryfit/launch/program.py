"""Run a command that is not Python but starts it, such as `uv run` or a shell script.

The run's first interpreter starts the command and waits. Each Python that the command starts joins
the run through the start-up hook, as the ranks of `torchrun` do.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import threading
import time
from typing import Any, NoReturn

from dryfit.guard import notes
from dryfit.guard.config import RunConfig
from dryfit.launch.interpreters import HOOK_FOLDER
from dryfit.system import processes

# What dryfit needs in a script's interpreter. The hook lends these to another environment.
_LENT = ("executing", "wrapt")
_LENT_VARIABLE = "DRYFIT_LENT"
_HOOK_VARIABLE = "DRYFIT_HOOK"  # for dryfit.pth, where the command replaces PYTHONPATH
_MUST_JOIN_VARIABLE = "DRYFIT_MUST_JOIN"  # the hook ends a script whose Python is too old
_INSIDE_VARIABLE = "DRYFIT_IN_SCRIPT"
_SECONDS_TO_JOIN = 1.5  # of processor time
_POLL_SECONDS = 0.2
_CANNOT_START = 126


def run_program(run: RunConfig) -> NoReturn:
    specs = filter(None, map(importlib.util.find_spec, _LENT))
    lent = os.pathsep.join(os.path.dirname(spec.origin or "") for spec in specs)
    environment = {**os.environ, _LENT_VARIABLE: lent, _HOOK_VARIABLE: HOOK_FOLDER}
    if not run.is_real:
        environment[_MUST_JOIN_VARIABLE] = "1"
        threading.Thread(target=_stop_what_escapes, args=(run,), daemon=True).start()
    try:
        status = processes.run_in_foreground([run.target, *run.args], environment)
    except OSError as error:
        print(f"dryfit: cannot start {run.target}: {error.strerror}", file=sys.stderr)
        status = _CANNOT_START
    # A shell goes on after a script has failed, and a pipe hides its status.
    sys.exit(status or int(not run.is_real and notes.is_marked(run.shared, "failed")))


def join(run: RunConfig, *, main: bool) -> bool:
    """Whether this interpreter is one that a launcher started, and not a script's own helper."""
    first = run.target if main else sys.argv[0]
    is_launched = not main and first != "-c" and _INSIDE_VARIABLE not in os.environ
    is_script = first == "-m" or first.endswith((".py", ".ipynb"))
    if is_script or (main and run.kind in ("module", "archive")):
        os.environ[_INSIDE_VARIABLE] = "1"
        os.environ.pop(_MUST_JOIN_VARIABLE, None)  # its own helpers are its business
    if run.kind == "program":
        notes.mark(run.shared, f"joined-{os.getpid()}")
    return is_launched


def _stop_what_escapes(run: RunConfig) -> None:
    """A script that did not get the hook would train for real, and reach trackers and stores."""
    import psutil

    while True:
        time.sleep(_POLL_SECONDS)
        family = psutil.Process().children(recursive=True)
        for process in family:
            with contextlib.suppress(psutil.Error):
                if script := _escaped_script(run, process):
                    notes.add(
                        run.shared,
                        f"{script} was stopped, since its Python did not load dryfit. It needs "
                        "Python 3.10 or later, without -E, -I or -S. If the command sets "
                        "PYTHONPATH, keep the old value: PYTHONPATH=src:$PYTHONPATH.",
                    )
                    notes.mark(run.shared, "failed")
                    _kill(family)


def _escaped_script(run: RunConfig, process: Any) -> str | None:
    if sum(process.cpu_times()[:2]) < _SECONDS_TO_JOIN:
        return None
    interpreter, *words = process.cmdline() or [""]
    script = next((word for word in words if not word.startswith("-")), "")
    is_script = script.endswith(".py") or "-m" in words[: words.index(script) if script else 0]
    if not is_script or "python" not in os.path.basename(interpreter).lower():
        return None
    # A fork has its parent's words, and Windows starts an environment's Python through another.
    ancestors = (parent for parent in process.parents() if parent.pid != os.getpid())
    if any(notes.is_marked(run.shared, f"joined-{p.pid}") for p in (process, *ancestors)):
        return None
    return str(script)


def _kill(family: list[Any]) -> None:
    import psutil

    for process in family:  # parents first, so that no shell goes on to its next line
        with contextlib.suppress(psutil.Error):
            process.kill()
