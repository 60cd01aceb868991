"""The text of `dryfit fix`: each finding with its edit, and then where that leaves the user."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.text import Text

from dryfit.findings import Finding
from dryfit.report import phrases, terminal
from dryfit.report.outcome import Outcome
from dryfit.report.text import printable

_STYLES = {"+": "green", "-": "red", "@": "dim"}


def show_fixes(
    outcome: Outcome, summary: Sequence[str], gaps: Sequence[str], stream: TextIO
) -> None:
    def lines(width: int) -> Iterator[Text]:
        for finding in outcome.report.findings:
            yield from terminal.finding_lines(finding, outcome.sources, width)
            yield from _fix_lines(finding, outcome.diffs.get(finding, ""))
            yield Text()
        label, _, rest = " ".join(summary).partition(": ")
        yield from terminal.wrapped(f"{label}: ", "bold", rest, width)
        for gap in gaps:
            yield from terminal.wrapped("not covered: ", "dim", gap, width)

    terminal.show(lines, stream)


def _fix_lines(finding: Finding, diff: str) -> Iterator[Text]:
    if finding.fix is None:
        return
    yield Text.assemble(("  fix: ", "bold green"), phrases.fix_text(finding.fix))
    for line in diff.split("\n") if diff else ():
        yield Text(f"    {printable(line.removeprefix('@ ').expandtabs(4))}", _STYLES[line[0]])
    if finding.fix.arguments is not None:
        yield Text(f"    arguments: {printable(shlex.join(finding.fix.arguments))}", "green")
