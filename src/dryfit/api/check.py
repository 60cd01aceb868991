"""`dryfit.check`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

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
    destinations, options, live = prepared(locals())
    outcome = run_check(*command_of(script, args), options, live)
    result = finish(outcome, destinations, strict=strict)
    return UnfinishedReport(**vars(result)) if result.verdict == "inconclusive" else result


def prepared(given: Mapping[str, Any]) -> tuple[list[Path], Options, Live]:
    """From the arguments of `check` or `fix`, which have the names of the options."""
    destinations = files.usable(several(given["report"]))
    named = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    named |= {name: several(given[name]) for name in ("ignore", "allow_write")}
    options = Options(**named, pictures=files.show_pictures(destinations))
    return destinations, options, Live(sys.stderr, sys.stderr, quiet=given["quiet"])
