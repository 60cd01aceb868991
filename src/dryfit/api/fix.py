"""`dryfit.fix`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from dryfit.api.shared import AnyPath, command_of, finish, several
from dryfit.checking.check import Options
from dryfit.findings import MendedReport, Report, UnfinishedReport
from dryfit.fixing.fix import run_fix
from dryfit.report import files
from dryfit.report.live import Live


def fix(
    script: AnyPath,
    args: Sequence[object] = (),
    *,
    write: bool = False,
    unsafe: bool = False,
    report: AnyPath | Iterable[AnyPath] = (),
    strict: bool = False,
    ignore: str | Iterable[str] = (),
    time_limit: float | None = None,
    full: bool = False,
    allow_write: AnyPath | Iterable[AnyPath] = (),
    guard: str = "auto",
    seed: int = 0,
    device_memory: str | int | None = None,
    quiet: bool = False,
) -> Report:
    """Find a patch and prove it, as `dryfit fix` does. It takes every option of `check`.

    The report has each fault that was met, with its `fix`. Its verdict, and `raise_for_faults`,
    are about the files as they are left. No file changes without `write`.
    """
    words, module = command_of(script, args)
    destinations = files.usable(several(report))
    pictures = files.show_pictures(destinations)
    options = Options(
        time_limit,
        full,
        several(allow_write),
        guard,
        several(ignore),
        pictures,
        seed,
        device_memory,
    )
    live = Live(sys.stderr, sys.stderr, quiet=quiet)
    outcome = run_fix(words, module, options, live, write=write, unsafe=unsafe).outcome
    result = finish(outcome, destinations, strict=strict)
    if outcome.unmended is not None:
        return MendedReport.of(result, outcome.unmended)
    return UnfinishedReport(**vars(result)) if result.verdict == "inconclusive" else result
