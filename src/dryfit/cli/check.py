"""`dryfit check`."""

from __future__ import annotations

import sys
from typing import Any

import click

from dryfit.checking.check import Options, run_check
from dryfit.cli import misplaced, shared
from dryfit.report import files
from dryfit.report.live import Live


@click.command("check", context_settings={"allow_interspersed_args": False})
@shared.module_option
@shared.report_option
@shared.json_option
@shared.quiet_option
@shared.strict_option
@shared.ignore_option
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop then, and report.")
@click.option("--full", is_flag=True, help="Compute every step.")
@click.option("--seed", type=int, default=0, metavar="N", help="Start unseeded generators from N.")
@click.option("--device-memory", metavar="SIZE", help="Warn if a step needs more, as in 24GB.")
@click.option("--allow-write", multiple=True, metavar="PATH", help="Let the script write there.")
@click.option(
    "--guard",
    type=click.Choice(["auto", "overlay", "portable"]),
    default="auto",
    help="How files are guarded.",
)
@shared.script_argument
def command(
    words: tuple[str, ...],
    module: bool,
    report: tuple[str, ...],
    as_json: bool,
    quiet: bool,
    strict: bool,
    **options: Any,
) -> None:
    """Rehearse a training run, and explain any shape fault.

    SCRIPT may be a notebook, or a command that starts Python, such as `uv run train.py`. Options go
    before it. Its own output goes to standard error, and the report to standard output.
    """
    destinations = files.usable(report)
    chosen = Options(**options, pictures=files.show_pictures(destinations))
    live = Live(sys.stderr, sys.stderr if as_json else sys.stdout, quiet=quiet)
    outcome = run_check(words, module, chosen, live)
    outcome = misplaced.with_hint(outcome, words, live.last_output)
    if outcome.ran and not as_json:
        from dryfit.report.terminal import show_report  # Rich is slow to import

        show_report(outcome, sys.stdout)
        if outcome.repairable:
            click.echo(
                "next: run it again as `dryfit fix`, to try edits in scratch and get a patch"
            )
    shared.finish(outcome, destinations, strict=strict, as_json=as_json)
