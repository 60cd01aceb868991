"""`dryfit explain`."""

from __future__ import annotations

import sys

import click

from dryfit.cli import shared
from dryfit.diagnosis.names import require_known
from dryfit.logs import reading
from dryfit.logs.explain import run_explain
from dryfit.report import files
from dryfit.report.explanation import show_explanation


@click.command("explain")
@shared.report_option
@shared.json_option
@shared.ignore_option
@click.argument("log", default="-", metavar="[LOG | -]")
def command(log: str, report: tuple[str, ...], as_json: bool, ignore: tuple[str, ...]) -> None:
    """Diagnose a saved or pasted traceback. It needs no framework, and runs nothing.

    With no LOG, or with -, it reads standard input.
    """
    require_known(ignore)  # it drops warnings, and a log gives only errors
    destinations = files.usable(report)
    if log != "-":
        outcome = run_explain(reading.file(log, outputs=destinations))
    else:
        outcome = run_explain(reading.standard_input(outputs=destinations))
    if not as_json:
        show_explanation(outcome.report, outcome.sources, sys.stdout)
    shared.finish(outcome, destinations, as_json=as_json)
