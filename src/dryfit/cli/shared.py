"""The options and the ending that the commands have in common."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import click

from dryfit.report import files
from dryfit.report.outcome import Outcome
from dryfit.report.text import tell

report_option = click.option(
    "--report", multiple=True, metavar="FILE", help="Also write the report: .json, .html or .sarif."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the JSON report in place of the text."
)
quiet_option = click.option(
    "--quiet", is_flag=True, help="Hide the script's output, unless the verdict is inconclusive."
)
strict_option = click.option(
    "--strict", is_flag=True, help="Warnings and a partial verdict fail too."
)
ignore_option = click.option(
    "--ignore", multiple=True, metavar="CAUSE", help="Drop that cause's warnings."
)
module_option = click.option(
    "-m", "module", is_flag=True, help="SCRIPT is a module, as for `python -m`."
)
script_argument = click.argument("words", nargs=-1, required=True, metavar="SCRIPT [ARGS]...")


def finish(
    outcome: Outcome, destinations: Iterable[Path], *, strict: bool = False, as_json: bool = False
) -> NoReturn:
    if as_json:
        from dryfit.report.as_json import render

        click.echo(render(outcome), nl=False)
    tell(outcome.remarks)
    files.write(outcome, destinations)
    sys.exit(outcome.status(strict=strict))
