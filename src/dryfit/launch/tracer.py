"""Start tracing in one interpreter of a run, and finish it however that interpreter ends."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import sys
import traceback
from types import TracebackType
from typing import Any

from dryfit.guard import notes
from dryfit.guard.config import RunConfig
from dryfit.patching.patches import Function, wrap
from dryfit.tracing import frames

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_HIDDEN = tuple(os.path.join(_PACKAGE, name, "") for name in ("launch", "guard", "patching"))


def begin(run: RunConfig, *, main: bool, launched: bool = False) -> bool:
    """Start tracing. A fault of ours must not keep the script from running."""
    try:
        from dryfit import frameworks

        frameworks.begin(run.evidence, main=main, launched=launched)
    except Exception:
        _note_own_fault(run)
        return False
    return True


def end(run: RunConfig, error: BaseException | None) -> bool | None:
    """Finish tracing. Returns whether the script's own excepthook may run.

    None means that the error is to be shown as Python would show it.
    """
    if error is not None:
        error.__traceback__ = without_own_frames(error.__traceback__)
    if not run.allowed and not run.is_real:
        # Searching a framework's objects for garbage takes a second, and all writes are dropped.
        atexit.register(gc.freeze)
    if _is_lack_of_room(error):
        notes.add(run.shared, notes.no_room(run.folder))
    if run.guard == "overlay" and getattr(error, "errno", None) == errno.EROFS:
        notes.add(
            run.shared, "If only the check finds that path read-only, try `--guard portable`."
        )
    try:
        from dryfit import frameworks

        faithful = frameworks.end(error)
        return None if run.is_real else faithful
    except Exception:
        _note_own_fault(run)
        return None


def _note_own_fault(run: RunConfig) -> None:
    fault = traceback.format_exc().strip().rpartition("\n")[2]
    notes.add(run.shared, f"dryfit's tracing failed: {fault}")


def _is_lack_of_room(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def report_uncaught(run: RunConfig, *, launched: bool) -> None:
    previous = sys.excepthook

    def end_with(error: BaseException) -> None:
        end(run, error)
        if launched:
            notes.mark(run.shared, "failed")

    def report(kind: type[BaseException], error: BaseException, at: TracebackType | None) -> None:
        atexit.unregister(report_late)
        end_with(error)
        frames.hide_own(error)
        previous(kind, error, error.__traceback__)

    def report_late() -> None:
        """For a script that replaced the hook above."""
        if error := getattr(sys, "last_value", None):
            end_with(error)

    sys.excepthook = report
    atexit.register(report_late)


def report_from_workers(run: RunConfig, module: Any) -> None:
    """`multiprocessing` prints a worker's exception itself, so no excepthook sees it."""

    def work(original: Function) -> None:
        try:
            original()
        except Exception as error:
            end(run, error)
            raise
        except SystemExit as leaving:  # how `torch.multiprocessing.spawn` ends after an exception
            if leaving.code and isinstance(leaving.__context__, Exception):
                end(run, leaving.__context__)
            raise
        finally:  # a forked process runs no exit handlers
            if frameworks := sys.modules.get("dryfit.frameworks"):
                frameworks.end_if_it_trained()

    def bootstrap(original: Function, process: Any, /, *args: Any, **kwargs: Any) -> Any:
        wrap(process, "run", work)
        return original(process, *args, **kwargs)

    wrap(module, "BaseProcess._bootstrap", bootstrap)


def without_own_frames(entry: TracebackType | None) -> TracebackType | None:
    return frames.without(entry, lambda file: file.startswith(_HIDDEN))
