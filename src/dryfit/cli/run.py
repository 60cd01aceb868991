"""`dryfit run`."""

from __future__ import annotations

import click

from dryfit.cli import shared
from dryfit.diagnosis.names import require_known
from dryfit.report import files
from dryfit.watching.run import run


@click.command("run", context_settings={"allow_interspersed_args": False})
@shared.module_option
@shared.report_option
@shared.ignore_option
@shared.script_argument
def command(
    words: tuple[str, ...], module: bool, report: tuple[str, ...], ignore: tuple[str, ...]
) -> None:
    """Train for real, and explain a shape fault if one ends the run.

    The report follows the traceback on standard error. The exit status is the script's.
    """
    require_known(ignore)  # it drops warnings, and a crash gives only errors
    run(words, module, files.usable(report))
