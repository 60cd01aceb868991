"""What every interpreter of a run does before any of the user's code."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from importlib.machinery import PathFinder

from dryfit.guard import config, notes
from dryfit.guard.imports import when_imported
from dryfit.guard.install import install_guards
from dryfit.launch import inheritance, program, real_run, runner, tracebacks, tracer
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
    is_main = bool(os.environ.pop(MAIN_VARIABLE, None))
    is_launched = program.join(run, main=is_main)
    if run.is_real:
        real_run.await_report_at_exit()
    else:
        install_guards(run)
        inheritance.install(run)
        when_imported("pip", run.shared, lambda _: notes.mark(run.shared, "pip"))
        _write_as_to_a_terminal(is_main or is_launched)
    run_script = None
    if is_main:
        folder, run_script = runner.first_on_path(run), runner.prepare(run)
    else:
        folder = os.path.dirname(os.path.realpath(sys.argv[0]))
        runner.run_edited_copy(run)
        if tracer.begin(run, main=False, launched=is_launched):
            tracer.report_uncaught(run, launched=is_launched)
    report_from_workers = functools.partial(tracer.report_from_workers, run)
    when_imported("multiprocessing.process", run.shared, report_from_workers)
    tracebacks.hide_own_frames_when_printed()
    when_imported("threading", run.shared, tracebacks.hide_own_frames_in_threads)
    _uncover_users_modules(known, [folder, *search_path])
    if run_script:
        setattr(sys.modules["__main__"], RUN_SCRIPT, run_script)


def _write_as_to_a_terminal(is_first: bool) -> None:
    """The script's output goes to a pipe, for which Python has other defaults."""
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
