"""`dryfit fix`."""

from __future__ import annotations

import sys
from typing import Any

import click

from dryfit.checking.check import Options
from dryfit.cli import check, misplaced, shared
from dryfit.fixing.fix import run_fix
from dryfit.report import files
from dryfit.report.live import Live


@click.command(
    "fix", context_settings=check.command.context_settings, params=list(check.command.params)
)
@click.option("--write", is_flag=True, help="Apply the proven safe edits to your files.")
@click.option("--unsafe", is_flag=True, help="Also take proven edits that rest on a guess.")
def command(
    words: tuple[str, ...],
    module: bool,
    report: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    strict: bool,
    write: bool,
    unsafe: bool,
    **options: Any,
) -> None:
    """Find a patch for a script's shape faults, and prove it.

    The findings go to standard error, and a diff that `git apply` takes goes to standard output.
    No file changes without --write.
    """
    destinations = files.usable(report)
    chosen = Options(**options, pictures=files.show_pictures(destinations))
    live = Live(sys.stderr, sys.stderr, quiet=quiet)
    fixed = run_fix(words, module, chosen, live, write=write, unsafe=unsafe)
    if fixed.outcome.ran:
        from dryfit.report.fixes import show_fixes  # Rich is slow to import

        show_fixes(fixed.outcome, fixed.summary, fixed.gaps, sys.stderr)
    if not as_json:
        click.echo(fixed.patch, nl=False)
    outcome = misplaced.with_hint(fixed.outcome, words, live.last_output)
    shared.finish(outcome, destinations, strict=strict, as_json=as_json)
