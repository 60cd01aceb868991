"""Write down the bad exit statuses of the script's children, which it may never look at."""

from __future__ import annotations

import functools
import signal
from collections.abc import Callable
from typing import Any

from dryfit.evidence.run import ChildExit
from dryfit.patching.patches import Function, Patches

# The module, the method that waits, and the attribute that then holds the status.
_WAITS = (
    ("subprocess", "Popen.wait", "returncode"),
    ("multiprocessing.process", "BaseProcess.join", "exitcode"),
)


def watch(patches: Patches, write: Callable[[ChildExit], None]) -> None:
    def wait(attribute: str, original: Function, child: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(child, *args, **kwargs)
        status = getattr(child, attribute)
        if status and status != -signal.SIGTERM:  # that one is the script's own `terminate`
            write(ChildExit(str(child.pid), status))
        return result

    for module, name, attribute in _WAITS:
        wrapper = functools.partial(wait, attribute)
        patches.after_import(module, functools.partial(patches.wrap, name=name, wrapper=wrapper))
