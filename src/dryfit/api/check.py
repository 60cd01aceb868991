"""`dryfit.check`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from dryfit.api.shared import AnyPath, command_of, finish, several
from dryfit.checking.check import Options, run_check
from dryfit.findings import Report, UnfinishedReport
from dryfit.report import files
from dryfit.report.live import Live


def check(
    script: AnyPath,
    args: Sequence[object] = (),
    *,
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
    """Rehearse a training script or notebook, as `dryfit check` does, and return the report.

    `script` may be "-m", with the module's name first in `args`. The script's own output goes to
    standard error, unless `quiet`. Wrong usage, such as a missing script, raises `ValueError`.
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
    outcome = run_check(words, module, options, Live(sys.stderr, sys.stderr, quiet=quiet))
    result = finish(outcome, destinations, strict=strict)
    return UnfinishedReport(**vars(result)) if result.verdict == "inconclusive" else result
