"""What every interpreter of a run does before any of the user's code."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from importlib.machinery import PathFinder

from dryfit.guard import config
from dryfit.guard.imports import when_imported
from dryfit.guard.install import install_guards
from dryfit.launch import inheritance, real_run, runner, tracer
from dryfit.launch.interpreters import MAIN_VARIABLE, RUN_SCRIPT
from dryfit.system.descendants import RUN_VARIABLE


def join_run(known: set[str], search_path: list[str]) -> None:
    """Guard this interpreter. `known` names the modules that Python itself had imported."""
    try:
        run = config.load(os.environ[RUN_VARIABLE])
    except FileNotFoundError:
        # A real run's reporter leaves when the script does, or replaces itself with `exec`.
        if real_run.is_real(os.environ[RUN_VARIABLE]):
            return
        raise
    if run.is_real:
        real_run.await_report_at_exit()
    else:
        install_guards(run)
        inheritance.install(run)
        _write_as_to_a_terminal()
    run_script = None
    if os.environ.pop(MAIN_VARIABLE, None):
        folder, run_script = runner.first_on_path(run), runner.prepare(run)
    else:
        folder = os.path.dirname(os.path.realpath(sys.argv[0]))
        if tracer.begin(run, main=False):
            tracer.report_uncaught(run)
    report_from_workers = functools.partial(tracer.report_from_workers, run)
    when_imported("multiprocessing.process", run.shared, report_from_workers)
    _uncover_users_modules(known, [folder, *search_path])
    if run_script:
        setattr(sys.modules["__main__"], RUN_SCRIPT, run_script)


def _write_as_to_a_terminal() -> None:
    """The script's output goes to a pipe, for which Python has other defaults."""
    is_first = MAIN_VARIABLE in os.environ
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if is_first:
                stream.reconfigure(line_buffering=True)  # so that a kill loses no output
            # A Windows console takes any character, but a pipe only those of the code page.
            if os.name == "nt" and (is_first or "--multiprocessing-fork" in sys.argv):
                stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="")


def _uncover_users_modules(known: set[str], search_path: list[str]) -> None:
    """Forget each module that dryfit imported where the script would find another of that name."""
    imported = {name for name in sys.modules.keys() - known if "." not in name} - {"dryfit"}
    for name in imported:
        ours = getattr(sys.modules[name], "__spec__", None)
        if ours is None or not ours.has_location:
            continue
        with contextlib.suppress(ImportError):
            theirs = PathFinder.find_spec(name, search_path)
            if theirs and theirs.origin and theirs.origin != ours.origin:
                for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
                    del sys.modules[loaded]
