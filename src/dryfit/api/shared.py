"""The arguments and the ending that the functions have in common."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from dryfit.findings import Report, StrictReport
from dryfit.report import files
from dryfit.report.outcome import Outcome
from dryfit.report.text import tell

AnyPath = str | os.PathLike[str]


def several(given: AnyPath | Iterable[AnyPath]) -> tuple[str, ...]:
    items = [given] if isinstance(given, (str, os.PathLike)) else given
    return tuple(os.fspath(item) for item in items)


def finish(outcome: Outcome, destinations: Iterable[Path], *, strict: bool = False) -> Report:
    tell(outcome.remarks)
    files.write(outcome, destinations)
    return StrictReport(**vars(outcome.report)) if strict else outcome.report


def command_of(script: AnyPath, args: Sequence[object]) -> tuple[list[str], bool]:
    """The script or module with its arguments, and whether it is a module."""
    if isinstance(args, str):
        raise TypeError("args must be a list of arguments, not one string")
    words = [os.fspath(script), *map(str, args)]
    module = words[0] == "-m" and len(words) > 1
    return words[module:], module
