"""Pass the start-up hook on to the processes that the script starts, so that they are guarded."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from dryfit.guard.config import RunConfig
from dryfit.guard.imports import when_imported
from dryfit.launch.interpreters import with_hook
from dryfit.patching.arguments import Argument
from dryfit.patching.patches import Function, wrap
from dryfit.system.descendants import RUN_VARIABLE


def install(run: RunConfig) -> None:
    when_imported("subprocess", run.shared, partial(_pass_on_hook, run))
    when_imported("multiprocessing.spawn", run.shared, partial(_pass_on_hook_to_workers, run))


def _pass_on_hook(run: RunConfig, subprocess: Any) -> None:
    """A script that sets its own PYTHONPATH, or a whole environment, would lose the hook."""
    variables = Argument(11, "env")

    def start(original: Function, /, *given: Any, **kwargs: Any) -> None:
        args = list(given)
        asked = variables.get(args, kwargs)
        pairs = (os.environ if asked is None else asked).items()
        theirs = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        ours = {RUN_VARIABLE: run.folder} | theirs
        ours["PYTHONPATH"] = with_hook(theirs.get("PYTHONPATH"))
        if ours != theirs:
            variables.set(args, kwargs, ours)
        original(*args, **kwargs)

    wrap(subprocess, "Popen.__init__", start)


def _pass_on_hook_to_workers(run: RunConfig, spawn: Any) -> None:
    """Spawned workers take the environment as it is, so it is mended just before each starts."""

    def get_executable(original: Function) -> Any:
        os.environ.setdefault(RUN_VARIABLE, run.folder)
        os.environ["PYTHONPATH"] = with_hook(os.environ.get("PYTHONPATH"))
        return original()

    wrap(spawn, "get_executable", get_executable)
