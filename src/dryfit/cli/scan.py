"""`dryfit scan`."""

from __future__ import annotations

import sys
from typing import Any

import click
from click.core import ParameterSource

from dryfit.cli import shared
from dryfit.errors import UsageError
from dryfit.report import files
from dryfit.report.offenders import list_offenders
from dryfit.report.progress import ProgressBar
from dryfit.report.text import printable


@click.command("scan")
@shared.report_option
@shared.json_option
@shared.strict_option
@shared.ignore_option
@click.option("--classes", type=int, metavar="N", help="Class ids must lie in 0..N-1.")
@click.option("--decode", is_flag=True, help="Decode every file, not only its header.")
@click.option("--list", is_flag=True, help="Print only the offending paths, one a line.")
@click.option("--cluster", metavar="ADDRESS", help="Spread the reading over a Dask cluster.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
def command(
    paths: tuple[str, ...],
    report: tuple[str, ...],
    as_json: bool,
    strict: bool,
    list: bool,
    **options: Any,
) -> None:
    """Find the odd samples in a data set. No file is changed.

    PATH is a folder, a file or a URL such as s3://bucket/data.
    """
    from dryfit.scanning.scan import ScanOptions, run_scan  # not needed for `dryfit --help`

    if list and as_json:
        list = _was_typed("list")  # a flag overrides a setting
        if list == _was_typed("as_json"):
            raise UsageError("--json and --list both take standard output; choose one")
        as_json = not list
    destinations = files.usable(report)
    outcome, overview = run_scan(paths, ScanOptions(**options), ProgressBar(sys.stderr))
    if list:
        list_offenders(outcome.report, overview.containers, sys.stdout.buffer)
        if outcome.report.verdict in ("partial", "inconclusive"):
            for gap in outcome.report.coverage.not_covered:
                click.echo(f"dryfit: not covered: {printable(gap)}", err=True)
    elif not as_json:
        from dryfit.report.scan import show_scan  # Rich is slow to import

        show_scan(outcome.report, overview, sys.stdout)
    shared.finish(outcome, destinations, strict=strict, as_json=as_json)


def _was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE
