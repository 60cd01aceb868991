"""The report as one offline page. It runs no script, and its policy forbids any request."""

from __future__ import annotations

from importlib import resources

from dryfit.findings import Coverage, Report
from dryfit.report import phrases, pictures
from dryfit.report.as_html.finding import finding_card
from dryfit.report.as_html.markup import Content, Markup, prose, tag
from dryfit.report.as_html.spread import spread_card
from dryfit.report.outcome import Outcome
from dryfit.report.summary import memory_text, work_text, writes_text

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MEANINGS = {
    "partial": "It stopped before the end, so part of it is unchecked.",
    "inconclusive": "This says nothing of whether the shapes fit.",
}


def render(outcome: Outcome) -> str:
    report = outcome.report
    taken = outcome.pictures or pictures.take(report.findings)
    style = resources.files(__name__).joinpath("style.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"dryfit: {report.verdict}, {phrases.tally(report)}"),
        tag("style", Markup(style)),
    )
    body = tag(
        "main",
        _header(report),
        (
            finding_card(finding, number, outcome.sources, taken, outcome.diffs.get(finding, ""))
            for number, finding in enumerate(report.findings, 1)
        ),
        _traceback(outcome.traceback),
        spread_card(report.data),
        _gaps(report.coverage),
        tag("p", f"Memory: {memory_text(report.memory)}") if report.memory else None,
        outcome.writes and tag("p", f"{work_text(report.coverage)} {writes_text(outcome.writes)}"),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _header(report: Report) -> Markup:
    covered, meaning = report.coverage, _MEANINGS.get(report.verdict)
    figures = [
        ("samples read", covered.samples and f"{covered.samples:,}"),
        ("steps computed", covered.steps and f"{covered.steps_computed:,} of {covered.steps:,}"),
        ("file guard", covered.guard),
    ]
    contents = (
        tag(
            "li",
            tag(
                "a",
                tag(f"span.cause.{f.severity}", phrases.cause_text(f)),
                prose(f.message),
                href=f"#f{n}",
            ),
        )
        for n, f in enumerate(report.findings, 1)
    )
    return tag(
        "header",
        tag(
            "div",
            tag("p.brand", "dryfit"),
            tag(
                "h1",
                tag(f"span.verdict.{report.verdict}", report.verdict),
                " ",
                phrases.tally(report),
            ),
            tag("p.dim", meaning) if meaning else None,
        ),
        tag("dl", (tag("div", tag("dt", name), tag("dd", text)) for name, text in figures if text)),
        tag("ol.contents", contents) if len(report.findings) > 1 else None,
    )


def _traceback(text: str) -> Content:
    lines = (tag("div", line or " ") for line in text.splitlines())
    return text and tag("section.card", tag("h2", "The script's error"), tag("pre.log", lines))


def _gaps(covered: Coverage) -> Markup:
    gaps = tag("ul.facts", (tag("li", prose(gap)) for gap in covered.not_covered))
    body = gaps if covered.not_covered else tag("p.dim", "Nothing.")
    return tag("section.card.gaps", tag("h2", "Not covered"), body)
