"""The report as SARIF 2.1.0, which code hosts show on a pull request."""

from __future__ import annotations

import importlib.metadata
import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dryfit.findings import Edit, Finding, Fix, Location, Operand, Sample
from dryfit.report import phrases
from dryfit.report.notebook_lines import line_in_file
from dryfit.report.outcome import Outcome
from dryfit.report.text import printable
from dryfit.wording import counted, shape_text

Json = dict[str, Any]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_NO_FILE = "unknown-file"
_MOST_NAMED = 10
_MOST_RELATED = 100


def render(outcome: Outcome) -> str:
    report = outcome.report
    causes = list(dict.fromkeys(finding.cause for finding in report.findings))
    driver: Json = {"name": "dryfit", "rules": list(map(_rule, causes))}
    with suppress(importlib.metadata.PackageNotFoundError):
        driver["version"] = importlib.metadata.version("dryfit")
    gaps = [
        {"level": "note", "message": _message(f"not covered: {gap}")}
        for gap in report.coverage.not_covered
    ]
    finished = report.verdict != "inconclusive"
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": finished, "toolExecutionNotifications": gaps}],
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(finding, causes.index(finding.cause), outcome.file_edits.get(finding, ()))
            for finding in report.findings
        ],
        "properties": {"verdict": report.verdict},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(cause: str) -> Json:
    return {
        "id": cause,
        "shortDescription": {"text": f"Tensor-shape fault: {cause}"},
        "help": {"text": f"`dryfit causes {cause}` describes it, with an example and its fix."},
    }


def _result(finding: Finding, rule: int, edits: Sequence[Edit]) -> Json:
    """It stands on the line to change, or else where it raised, or else on its first sample."""
    named = dict.fromkeys(finding.change_at, "change this")
    if finding.raised_at is not None:
        named[finding.raised_at] = "it raised here"
    places = [_in_code(place, text) for place, text in named.items()]
    places += [_in_data(sample) for sample in finding.samples[:_MOST_RELATED] if sample.files]
    flows = [flow for operand in finding.operands if (flow := _flow(operand))]
    return {
        "ruleId": finding.cause,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": _message(*_lines(finding)),
        "locations": [_as_primary(places[0] if places else _in_no_file())],
        "relatedLocations": [{"id": n, **place} for n, place in enumerate(places[1:], 1)],
        **({"codeFlows": flows} if flows else {}),
        **({"fixes": [fix]} if (fix := _fix(finding.fix, edits)) else {}),
    }


def _fix(fix: Fix | None, edits: Sequence[Edit]) -> Json | None:
    """A SARIF fix can only change files, so new arguments are given in the message."""
    if fix is None or not fix.proven or not edits:
        return None
    changes: dict[str, list[Json]] = {}
    for edit in edits:
        region = {
            "startLine": edit.line,
            "startColumn": edit.column + 1,
            "endLine": edit.end_line,
            "endColumn": edit.end_column + 1,
        }
        replacement = {"deletedRegion": region, "insertedContent": {"text": edit.text}}
        changes.setdefault(edit.file, []).append(replacement)
    return {
        "description": _message(phrases.fix_text(fix)),
        "artifactChanges": [
            {"artifactLocation": {"uri": _uri(file)}, "replacements": replacements}
            for file, replacements in changes.items()
        ],
        "properties": {"safe": fix.safe},
    }


def _lines(finding: Finding) -> list[str]:
    lines = [finding.message, *(f"note: {note}" for note in finding.notes)]
    if finding.raised_at is not None:
        lines.append(f"note: it raised at {finding.raised_at} {phrases.when_text(finding.when)}")
    if finding.alternatives and finding.certain:
        lines.append(f"note: it may also be {' or '.join(finding.alternatives)}")
    if finding.samples:
        names = "; ".join(map(phrases.sample_name, finding.samples[:_MOST_NAMED]))
        more = "; ..." * (len(finding.samples) > _MOST_NAMED)
        least = "" if finding.samples_complete else "at least "
        count = counted(len(finding.samples), "offending sample")
        lines.append(f"{least}{count}: {names}{more}")
    lines.append(f"help: {finding.help}")
    if finding.fix is not None and finding.fix.proven and finding.fix.arguments is not None:
        lines.append(f"fix: run it with the arguments {shlex.join(finding.fix.arguments)}")
    return lines


def _flow(operand: Operand) -> Json | None:
    steps = [
        {"location": _in_code(s.at, f"{s.op} gives {shape_text(s.shape)}: {s.note}")}
        for s in operand.trail
        if s.at is not None
    ]
    title = f"how {operand.text or 'an operand'} came to be {shape_text(operand.shape)}"
    return {"message": _message(title), "threadFlows": [{"locations": steps}]} if steps else None


def _in_code(place: Location, text: str) -> Json:
    physical: Json = {"artifactLocation": {"uri": _uri(place.file)}}
    line = place.line if place.cell is None else line_in_file(place.file, place.cell, place.line)
    if line is not None and line > 0:
        physical["region"] = {"startLine": line}
    if place.cell is None:
        return {"physicalLocation": physical, "message": _message(text)}
    return {
        "physicalLocation": physical,
        "message": _message(f"cell {place.cell}, line {place.line}: {text}"),
        "properties": {"cell": place.cell, "line": place.line},
    }


def _in_data(sample: Sample) -> Json:
    return {
        "physicalLocation": {"artifactLocation": {"uri": _uri(sample.files[0])}},
        "message": _message(f"{phrases.sample_name(sample)} {sample.detail}"),
    }


def _in_no_file() -> Json:
    """GitHub refuses the whole upload if one result has no location."""
    return {"physicalLocation": {"artifactLocation": {"uri": _NO_FILE}}}


def _as_primary(place: Json) -> Json:
    """GitHub shows a result only on a line."""
    return place | {"physicalLocation": {"region": {"startLine": 1}} | place["physicalLocation"]}


def _uri(file: str) -> str:
    """Code hosts take a relative path from the repository's root, wherever the command ran."""
    if "://" in file:  # GitHub takes no other scheme than `file:`, so the scheme becomes a folder
        return quote(os.fsencode(file.replace("://", "/", 1).lstrip("/")))
    folder, path = Path.cwd(), Path(os.path.abspath(file))
    root = next((f for f in (folder, *folder.parents) if os.path.exists(f / ".git")), folder)
    if not path.is_relative_to(root):
        return path.as_uri()
    return quote(os.fsencode(path.relative_to(root).as_posix()))


def _message(*lines: str) -> Json:
    """In SARIF, braces mark a placeholder and `[text](target)` is a link."""
    text = "\n".join(printable(line).strip() for line in lines)
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
