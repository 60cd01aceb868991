"""The answer to `dryfit explain`, as a person reads it. Its causes are guesses, and it says so."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from typing import TextIO

import click

from dryfit.findings import Finding, Report, When
from dryfit.report.text import WIDEST, encodable, printable, wrap
from dryfit.wording import counted

_PHASES = {
    "train": "in training",
    "validation": "in validation",
    "predict": "in prediction",
    "build": "while building the model",
    "load": "while loading weights",
}
_SHAPE_OR_CODE = re.compile(r"\[[^\[\]]{0,80}\]|`[^`]{0,400}`")


def show_explanation(report: Report, sources: Mapping[str, str], stream: TextIO) -> None:
    """Rich is not used: importing it would take a third of the command's time."""
    is_terminal = stream.isatty()
    width = min(shutil.get_terminal_size().columns, WIDEST) if is_terminal else WIDEST
    text = "\n".join(_lines(report, sources, width))
    coloured = is_terminal and not os.environ.get("NO_COLOR")
    click.echo(encodable(text, stream), stream, color=coloured)


def _lines(report: Report, sources: Mapping[str, str], width: int) -> Iterator[str]:
    for finding in report.findings:
        yield from _finding(finding, sources, width)
        yield ""
    count = len(report.findings)
    found = f"{counted(count, 'shape error')} in the log" if count else "no shape error here"
    yield from _wrapped(f"{report.verdict}: ", "red" if count else "yellow", f"{found}.", width)
    for gap in report.coverage.not_covered:
        yield from _wrapped("not covered: ", None, gap, width)


def _finding(finding: Finding, sources: Mapping[str, str], width: int) -> Iterator[str]:
    label = click.style(f"{finding.severity}[likely {finding.cause}]", "red", bold=True)
    yield label + click.style(f": {printable(finding.message)}", bold=True)
    place = finding.raised_at
    if where := ", ".join(filter(None, (printable(str(place or "")), *_when(finding.when)))):
        yield click.style("  --> ", "blue") + where
    if place is not None:
        lines = sources.get(place.file, "").split("\n")
        if code := "".join(lines[place.line - 1 : place.line]):
            yield click.style(f" {place.line:>3} | ", "blue") + printable(code)
    for note in finding.notes:
        yield from _wrapped("  note: ", None, note, width)
    yield from _wrapped("  help: ", "cyan", finding.help, width)


def _when(when: When) -> Iterator[str]:
    yield _PHASES.get(when.phase or "", "")
    counters = {"epoch": when.epoch, "step": when.step}
    if logged := [f"{name} {number}" for name, number in counters.items() if number is not None]:
        yield f"last logged at {' '.join(logged)}"
    if when.rank is not None:
        yield f"on rank {when.rank}"


def _wrapped(label: str, colour: str | None, text: str, width: int) -> Iterator[str]:
    for number, (lead, row) in enumerate(wrap(label, text, width, _SHAPE_OR_CODE)):
        yield (lead if number else click.style(lead, colour, bold=True)) + row
