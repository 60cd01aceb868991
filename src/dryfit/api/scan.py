"""`dryfit.scan`."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from dryfit.api.shared import AnyPath, finish, several
from dryfit.findings import Report, UnfinishedReport
from dryfit.report import files
from dryfit.report.progress import ProgressBar
from dryfit.scanning.scan import ScanOptions, run_scan


def scan(
    path: AnyPath | Iterable[AnyPath],
    *more_paths: AnyPath,
    report: AnyPath | Iterable[AnyPath] = (),
    strict: bool = False,
    ignore: str | Iterable[str] = (),
    classes: int | None = None,
    decode: bool = False,
    cluster: str | None = None,
) -> Report:
    """Find the odd samples in a data set, as `dryfit scan` does, and return the report.

    A path is a folder, a file or a URL. Wrong usage, such as a missing folder, raises `ValueError`.
    """
    destinations = files.usable(several(report))
    options = ScanOptions(classes, decode, cluster, several(ignore))
    outcome, _ = run_scan(several(path) + several(more_paths), options, ProgressBar(sys.stderr))
    result = finish(outcome, destinations, strict=strict)
    return UnfinishedReport(**vars(result)) if result.verdict == "inconclusive" else result
