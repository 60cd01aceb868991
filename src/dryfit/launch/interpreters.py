"""Start the script's interpreter with dryfit's start-up hook."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from dryfit.guard.config import RunConfig
from dryfit.system.descendants import RUN_VARIABLE

MAIN_VARIABLE = "DRYFIT_MAIN"  # set for the first interpreter only
RECEIVED = b"."  # what the supervisor answers when the keeper gives it the script's status
HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
# The start-up hook puts this function in `__main__` once the guards are in place. If it failed,
# the name is missing, and so the script cannot run unguarded.
RUN_SCRIPT = "_dryfit_run_script"


def script_command() -> list[str]:
    return [sys.executable, "-c", f"globals().pop({RUN_SCRIPT!r})()"]


def script_environment(run: RunConfig) -> dict[str, str]:
    search_path = with_hook(os.environ.get("PYTHONPATH"))
    return {**os.environ, RUN_VARIABLE: run.folder, MAIN_VARIABLE: "1", "PYTHONPATH": search_path}


def become_script(run: RunConfig) -> NoReturn:
    """Replace this process with the script's interpreter."""
    os.execve(sys.executable, script_command(), script_environment(run))


def with_hook(search_path: str | None) -> str:
    """A value for PYTHONPATH that leads with the start-up hook."""
    entries = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([HOOK_FOLDER, *(entry for entry in entries if entry != HOOK_FOLDER)])
