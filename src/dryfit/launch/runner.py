"""Run the script in this interpreter's own `__main__`, as Python would."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any

from dryfit.guard.config import RunConfig
from dryfit.launch import program, tracer


def prepare(run: RunConfig) -> Callable[[], None]:
    """Set the arguments and start tracing. Returns the function that runs the script."""
    is_module = run.kind == "module"
    sys.argv[:] = ["-m" if is_module else run.target, *run.args]
    sys.orig_argv[1:] = ["-m"] * is_module + [run.target, *run.args]
    return functools.partial(_run, run, first_on_path(run), tracer.begin(run, main=True))


def run_edited_copy(run: RunConfig) -> None:
    """For a script that a launcher starts. Python opens it below the portable guard's patches."""

    def run_instead(event: str, args: tuple[Any, ...]) -> None:
        if event == "cpython.run_file":
            _execute_file(args[0])
            raise SystemExit

    if run.guard == "portable" and os.path.realpath(sys.argv[0]) in run.edited:
        vars(run_instead)["__cantrace__"] = True  # which dryfit's shared hook must not be
        sys.addaudithook(run_instead)


def first_on_path(run: RunConfig) -> str:
    """The folder that Python would put first in `sys.path`."""
    if run.kind == "module":
        return os.getcwd()
    if run.kind == "program":
        return run.evidence  # none of the user's modules is imported here
    if run.kind == "notebook":
        return os.path.dirname(os.path.abspath(run.target))
    if run.kind == "archive":
        return _absolute(run.target)
    return os.path.dirname(os.path.realpath(run.target))


def _absolute(path: str) -> str:
    """Python normalises the path that it is given only on Windows."""
    if os.name == "nt":
        return os.path.abspath(path)
    return os.getcwd() if path == "." else os.path.join(os.getcwd(), path)


def _run(run: RunConfig, folder: str, traced: bool) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder
    elif run.kind == "archive":
        sys.path.insert(0, folder)
    process, usual_hook = os.getpid(), sys.excepthook
    error = _execute(run)
    if error is None:
        _wait_for_threads()
    is_fork = os.getpid() != process
    crashed = error is not None and not isinstance(error, SystemExit)
    verdict = tracer.end(run, error) if traced and (crashed or not is_fork) else None
    if error is not None:
        if crashed:
            own_hook = sys.excepthook is not usual_hook and run.kind != "notebook"  # as a kernel
            _arrange_report(error, show=is_fork or verdict is None or (verdict and own_hook))
        raise error  # Python then picks the exit status and shuts down as usual


def _execute(run: RunConfig) -> BaseException | None:
    try:
        if run.kind == "script":
            _execute_file(_absolute(run.target))
        elif run.kind == "notebook":
            _execute_notebook(run)
        elif run.kind == "program":
            program.run_program(run)
        else:
            import runpy

            # What Python itself calls for -m, a folder and a zip.
            is_module = run.kind == "module"
            name = run.target if is_module else "__main__"
            runpy._run_module_as_main(name, is_module)  # type: ignore[attr-defined]
    except BaseException as error:
        return error.with_traceback(tracer.without_own_frames(error.__traceback__))
    return None


def _execute_file(path: str) -> None:
    loader = SourceFileLoader("__main__", path)
    namespace = vars(sys.modules["__main__"])
    namespace.update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), namespace)


def _execute_notebook(run: RunConfig) -> None:
    # A kernel has imported IPython before the notebook's folder can shadow what that needs.
    if sys.path[0] == first_on_path(run):
        del sys.path[0]
    from dryfit.launch.notebook.running import run_notebook

    if (error := run_notebook(run)) is not None:
        raise error


def _wait_for_threads() -> None:
    """Training may go on in a thread, so do now what Python would do next."""
    threading = sys.modules.get("threading")
    if threading and sum(not thread.daemon for thread in threading.enumerate()) > 1:
        threading._shutdown()


def _arrange_report(error: BaseException, *, show: bool) -> None:
    """Have Python print `error`, if `show`, without the frames that raising it again adds."""
    hook, frames = sys.excepthook, error.__traceback__

    def report(*_: object) -> None:
        sys.excepthook = hook
        if show:
            hook(type(error), error.with_traceback(frames), frames)

    sys.excepthook = report
