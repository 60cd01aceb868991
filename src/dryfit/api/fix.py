"""`dryfit.fix`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dryfit.api.check import prepared
from dryfit.api.shared import AnyPath, command_of, finish
from dryfit.findings import MendedReport, Report, UnfinishedReport
from dryfit.fixing.fix import run_fix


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
    destinations, options, live = prepared(locals())
    outcome = run_fix(*command_of(script, args), options, live, write=write, unsafe=unsafe).outcome
    result = finish(outcome, destinations, strict=strict)
    if outcome.unmended is not None:
        return MendedReport.of(result, outcome.unmended)
    return UnfinishedReport(**vars(result)) if result.verdict == "inconclusive" else result
