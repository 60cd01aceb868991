"""The report on a crash of real training, which follows the script's own output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TextIO

from rich.text import Text

from dryfit.findings import Report
from dryfit.report import phrases, terminal
from dryfit.report.text import printable


def show_crash(report: Report, sources: Mapping[str, str], stream: TextIO) -> None:
    def lines(width: int) -> Iterator[Text]:
        yield Text()
        yield Text(" dryfit ".center(72, "-"), "dim")
        for finding in report.findings:
            if not finding.certain:  # its notes rank the causes
                finding = replace(finding, cause=phrases.cause_text(finding), alternatives=())
            yield from terminal.finding_lines(finding, sources, width)
        yield Text()
        for gap in report.coverage.not_covered:  # unwrapped, so that the command can be copied
            yield Text.assemble(("not covered: ", "dim"), printable(gap))

    terminal.show(lines, stream)
