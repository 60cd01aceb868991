"""Keep dryfit's wrappers out of the tracebacks that a script prints, logs or passes on."""

from __future__ import annotations

import traceback
from typing import Any

from dryfit.patching.patches import Function, wrap
from dryfit.tracing import frames


def hide_own_frames_when_printed() -> None:
    """`logging`, a loader's workers and `traceback.print_exc` all format through this method."""

    def format_stack(original: Function, stack: Any, /, *args: Any, **kwargs: Any) -> Any:
        # One that starts in dryfit is of an error that dryfit caught, and is shown to debug it.
        if stack and not frames.is_own(stack[0].filename):
            stack[:] = [frame for frame in stack if not frames.is_own(frame.filename)]
        return original(stack, *args, **kwargs)

    wrap(traceback, "StackSummary.format", format_stack)


def hide_own_frames_in_threads(threading: Any) -> None:
    """Python prints a thread's error without `traceback`."""

    def report(original: Function, failure: Any) -> None:
        kind, error, entry, thread = failure
        if error is not None:
            frames.hide_own(error)
            entry = error.__traceback__
        original(threading.ExceptHookArgs((kind, error, entry, thread)))

    wrap(threading, "excepthook", report)
