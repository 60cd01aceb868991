"""Start the script's interpreter with dryfit's start-up hook."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from dryfit.guard.config import RunConfig
from dryfit.system.descendants import RUN_VARIABLE

MAIN_VARIABLE = "DRYFIT_MAIN"  # set for the first interpreter only
HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
# The start-up hook has imported the runner, before the user's folder could shadow anything.
_RUN_SCRIPT = "__import__('sys').modules['dryfit.launch.runner'].main()"


def become_script(run: RunConfig) -> NoReturn:
    """Replace this process with the script's interpreter."""
    search_path = with_hook(os.environ.get("PYTHONPATH"))
    added = {RUN_VARIABLE: run.folder, MAIN_VARIABLE: "1", "PYTHONPATH": search_path}
    os.execve(sys.executable, [sys.executable, "-c", _RUN_SCRIPT], {**os.environ, **added})


def with_hook(search_path: str | None) -> str:
    """A value for PYTHONPATH that leads with the start-up hook."""
    entries = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([HOOK_FOLDER, *(entry for entry in entries if entry != HOOK_FOLDER)])
