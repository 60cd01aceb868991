"""One finding: what failed, what to change, and the evidence."""

from __future__ import annotations

import shlex
import textwrap
from collections.abc import Iterator, Mapping

from dryfit.findings import Finding, Fix, Location, Operand
from dryfit.report import phrases
from dryfit.report.as_html.markup import Content, Markup, place, prose, shape, tag
from dryfit.report.as_html.paths import paths
from dryfit.report.as_html.samples import samples
from dryfit.report.pictures import Pictures

_LINES_AROUND = 2
_LONGEST_LINE = 400
_LANES = ("a", "b")
_DIFF_ROWS = {"+": "div.added", "-": "div.removed", "@": "div.dim"}


def finding_card(
    finding: Finding, number: int, sources: Mapping[str, str], pictures: Pictures, diff: str
) -> Markup:
    at = finding.raised_at or next(iter(finding.change_at), None)
    when = phrases.when_text(finding.when)
    others = [(tag("span.dim", " or "), tag("span.place", name)) for name in finding.alternatives]
    notes = [tag("li", prose(note)) for note in finding.notes]
    return tag(
        f"article.card.{finding.severity}",
        tag(
            "p.kind",
            tag("span.severity", finding.severity),
            " ",
            tag("span.cause", phrases.cause_text(finding)),
            others,
        ),
        tag("h2", prose(finding.message)),
        tag("p.dim", place(at), ", " if at and when else "", when),
        _listing(at, sources, finding.operands) if at else None,
        _legend(finding.operands),
        _fix(finding, sources),
        _patch(finding.fix, diff) if finding.fix else None,
        paths(finding),
        samples(finding, pictures),
        notes and (tag("h3", "Notes"), tag("ul.facts", notes)),
        id=f"f{number}",
    )


def _listing(at: Location, sources: Mapping[str, str], operands: tuple[Operand, ...]) -> Content:
    lines = sources.get(at.unit, "").split("\n")
    near = range(max(at.line - _LINES_AROUND, 1), min(at.line + _LINES_AROUND, len(lines)) + 1)
    written = [number for number in near if lines[number - 1].strip()]
    if at.line not in written:
        return None
    text = "\n".join(
        line.expandtabs(4)[:_LONGEST_LINE] for line in lines[written[0] - 1 : written[-1]]
    )
    rows = (
        tag("div.here", tag("i", str(number)), _marked(code, operands))
        if number == at.line
        else tag("div", tag("i", str(number)), code)
        for number, code in enumerate(textwrap.dedent(text).split("\n"), written[0])
    )
    return tag("pre.listing", rows)


def _marked(code: str, operands: tuple[Operand, ...]) -> Iterator[Content]:
    done = 0
    for start, operand in sorted(phrases.operand_starts(code, operands), key=lambda pair: pair[0]):
        if start >= done:
            yield code[done:start]
            done = start + len(operand.text or "")
            yield tag(f"mark.{_LANES[operands.index(operand) % 2]}", code[start:done])
    yield code[done:]


def _legend(operands: tuple[Operand, ...]) -> Content:
    items = [
        tag(
            f"li.{_LANES[number % 2]}",
            tag("mark", operand.text or f"operand {number + 1}"),
            " ",
            shape(operand.shape, operand.axis),
            " ",
            tag("span.dim", operand.dtype),
        )
        for number, operand in enumerate(operands)
    ]
    return items and tag("ul.legend", items)


def _fix(finding: Finding, sources: Mapping[str, str]) -> Markup:
    rows = []
    for number, at in enumerate(finding.change_at):
        code = "".join(sources.get(at.unit, "").split("\n")[at.line - 1 : at.line])
        rows.append(
            tag(
                "li",
                tag("span.dim", "or" if number else "change"),
                place(at),
                tag("span.source", code.strip()[:_LONGEST_LINE]),
            )
        )
    advice = tag("p", prose(finding.help))
    return tag("section.fix", tag("h3", "How to fix it"), advice, rows and tag("ol", rows))


def _patch(fix: Fix, diff: str) -> Markup:
    lines = [line.expandtabs(4) for line in diff.split("\n") if line]
    rows = [tag(_DIFF_ROWS[line[0]], line.removeprefix("@ ")) for line in lines]
    if fix.arguments is not None:
        rows.append(tag("div.added", f"arguments: {shlex.join(fix.arguments)}"))
    return tag("section", tag("h3", f"The fix: {phrases.fix_text(fix)}"), tag("pre.diff", rows))
