"""The report as a person reads it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from dryfit.evidence.writes import RealWrites
from dryfit.findings import Finding, Operand, Report
from dryfit.report import phrases
from dryfit.report.outcome import Outcome
from dryfit.report.summary import memory_text, work_text, writes_text
from dryfit.report.text import WIDEST, encodable, printable, wrap
from dryfit.wording import counted, shape_text

_MOST_SAMPLES = 8
_MOST_TRAIL_STEPS = 8
_COLOURS = {
    "error": "bold red",
    "warning": "bold yellow",
    "faulty": "bold red",
    "fits": "bold green",
}

_LEAST_MEMORY_SHOWN = 100_000_000  # bytes; a smaller step fits any device


def show_report(outcome: Outcome, stream: TextIO) -> None:
    show(lambda width: _lines_of(outcome, width), stream)


def show(lines_for: Callable[[int], Iterable[Text]], stream: TextIO) -> None:
    """`lines_for` is given the width to fill."""
    colours: Any = None if os.environ.get("NO_COLOR") else "auto"
    console = Console(file=stream, color_system=colours, force_jupyter=False)
    width = min(console.width, WIDEST) if console.is_terminal else WIDEST
    for line in lines_for(width):
        line.plain = encodable(line.plain, stream)
        console.print(line, soft_wrap=True)


def _lines_of(outcome: Outcome, width: int) -> Iterator[Text]:
    report = outcome.report
    for finding in report.findings:
        yield from finding_lines(finding, outcome.sources, width)
        yield Text()
    if report.memory is not None and report.memory.peak >= _LEAST_MEMORY_SHOWN:
        yield from wrapped("memory: ", "bold", memory_text(report.memory), width)
    work = f"{work_text(report.coverage)} {writes_text(outcome.writes or RealWrites())}"
    yield from verdict_lines(report, work, width)


def wrapped(label: str, style: str, text: str, width: int) -> Iterator[Text]:
    for lead, row in wrap(label, text, width):
        yield Text.assemble((lead, style), row)


def finding_lines(
    finding: Finding, sources: Mapping[str, str], width: int, lister: str = "`--report out.json`"
) -> Iterator[Text]:
    label = f"{finding.severity}[{finding.cause}]"
    yield Text.assemble(
        (label, _COLOURS[finding.severity]), (f": {printable(finding.message)}", "bold")
    )
    place = finding.raised_at or next(iter(finding.change_at), None)
    whereabouts = (printable(str(place or "")), phrases.when_text(finding.when))
    if any(whereabouts):
        yield Text.assemble(("  --> ", "blue"), ", ".join(filter(None, whereabouts)))
    lines = sources.get(place.unit, "").split("\n") if place else []
    if place is not None and 0 < place.line <= len(lines) and lines[place.line - 1]:
        yield from _snippet(place.line, lines[place.line - 1], finding.operands)
    for operand in finding.operands:
        yield from _trail(operand)
    for note in finding.notes:
        yield from wrapped("  note: ", "bold", note, width)
    if finding.alternatives:
        yield from wrapped(
            "  note: ", "bold", f"it may also be {' or '.join(finding.alternatives)}", width
        )
    yield from _samples(finding, lister)
    yield from wrapped("  help: ", "bold cyan", finding.help, width)
    for number, change in enumerate(finding.change_at):
        code = "".join(sources.get(change.unit, "").split("\n")[change.line - 1 : change.line])
        row = f"{printable(str(change))}  "
        yield Text.assemble(
            ("      or: " if number else "  change: ", "bold cyan"),
            row,
            (_cut(printable(code.strip()), width - 10 - len(row)), "dim"),
        )


def _cut(text: str, room: int) -> str:
    return text if len(text) <= max(room, 20) else f"{text[: max(room, 20) - 3]}..."


def _snippet(number: int, source: str, operands: tuple[Operand, ...]) -> Iterator[Text]:
    code, gutter = printable(source.strip()), " " * len(str(number))
    yield Text(f" {gutter} |", "blue")
    yield Text.assemble((f" {number} | ", "blue"), code)
    for start, operand in phrases.operand_starts(code, operands):
        marks = f"{' ' * start}{'^' * len(operand.text or '')} {shape_text(operand.shape)}"
        yield Text.assemble((f" {gutter} | ", "blue"), (marks, "red"))


def _trail(operand: Operand) -> Iterator[Text]:
    if not operand.trail:
        return
    name = f"`{printable(operand.text)}`" if operand.text else "an operand"
    yield Text(f"  how {name} came to be {shape_text(operand.shape)}")
    rows = [(printable(str(s.at or "")), printable(s.op), printable(s.note)) for s in operand.trail]
    if len(rows) > _MOST_TRAIL_STEPS:
        rows[2 : 3 - _MOST_TRAIL_STEPS] = [
            ("", "...", f"{len(rows) - _MOST_TRAIL_STEPS + 1} more in the JSON report")
        ]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for at, op, note in rows:
        yield Text.assemble((f"    {at:{widths[0]}}  ", "dim"), f"{op:{widths[1]}}  {note}")


def _samples(finding: Finding, lister: str) -> Iterator[Text]:
    count = len(finding.samples)
    if not count:
        return
    more = "" if finding.samples_complete else ", and perhaps more in data that was not searched"
    yield Text(f"  {counted(count, 'offending sample')}{more}")
    shown = [
        (printable(phrases.sample_name(sample)), printable(sample.detail))
        for sample in finding.samples[:_MOST_SAMPLES]
    ]
    width = max(len(name) for name, _ in shown)
    for name, detail in shown:
        yield Text.assemble(f"    {name:{width}}  ", (detail, "dim"))
    if count > _MOST_SAMPLES:
        yield Text(f"    and {count - _MOST_SAMPLES:,} more; {lister} lists them all", "dim")


def verdict_lines(report: Report, work: str, width: int) -> Iterator[Text]:
    covered, text = report.coverage, f"{phrases.tally(report)}. {work}"
    yield from wrapped(
        f"{report.verdict}: ", _COLOURS.get(report.verdict, "bold yellow"), text, width
    )
    for gap in covered.not_covered:
        yield from wrapped("not covered: ", "dim", gap, width)
    if not covered.not_covered:
        yield Text("not covered: nothing", "dim")
