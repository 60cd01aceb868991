"""The findings of all the rounds as one list, each with its fix, in the user's own lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from dryfit.diagnosis.runs.diagnose import finding_of
from dryfit.findings import Finding, Fix, Location
from dryfit.fixing.draft import Draft
from dryfit.fixing.search import Search
from dryfit.fixing.trials import Round

_MOST_PLACES = 3
_LOCATION = re.compile(r"([^\s(`]+\.\w+)(?::cell (\d+))?:(\d+)")


def findings_of(search: Search) -> Iterator[tuple[Finding, Draft]]:
    """Each with a draft that holds its fix alone."""
    last, proven = search.furthest, len(search.proven.rounds)
    for number, done in enumerate(last.rounds):
        own = (search.proven if number < proven else last).draft.of_round(number)
        args = (last.rounds[number + 1].before if last.rounds[number + 1 :] else last).draft.args
        arguments = args if args != done.before.draft.args else None
        fix = Fix(tuple(own.edits()), arguments, not done.change.assumes, number < proven)
        yield _mended(done, fix), own
    for finding, fault in last.faults.items():
        tried = search.tried.get(fault, ())
        moved = _in_original(finding, last.draft)
        yield replace(moved, notes=(*moved.notes, *dict.fromkeys(tried))), Draft(())


def _mended(done: Round, fix: Fix) -> Finding:
    """What the trial proved comes first."""
    finding, candidate, draft = done.finding, done.candidate, done.before.draft
    if fix.proven and candidate.cause.name not in (finding.cause, "shape-mismatch"):
        others = (finding.cause, *finding.alternatives)
        finding = finding_of(candidate, finding.severity)
        finding = replace(finding, alternatives=tuple(c for c in others if c != finding.cause))
    edited = [candidate.case.location(at.place) for at, _ in done.change.replacements[:1]]
    places = dict.fromkeys((*(edited if fix.proven else ()), *finding.change_at))
    finding = _in_original(replace(finding, change_at=tuple(places)[:_MOST_PLACES]), draft)
    assumed = [f"the fix assumes that {done.change.assumes}"] * (not fix.safe)
    return replace(finding, notes=(*finding.notes, *assumed), fix=fix)


def _in_original(finding: Finding, draft: Draft) -> Finding:
    def place(at: Location | None) -> Location | None:
        return at and draft.in_original(at)

    def mention(found: re.Match[str]) -> str:
        return str(place(Location(found[1], int(found[3]), int(found[2]) if found[2] else None)))

    def prose(text: str) -> str:
        return _LOCATION.sub(mention, text) if draft.pieces else text

    return replace(
        finding,
        message=prose(finding.message),
        notes=tuple(map(prose, finding.notes)),
        help=prose(finding.help),
        raised_at=place(finding.raised_at),
        change_at=tuple(dict.fromkeys(map(draft.in_original, finding.change_at))),
        operands=tuple(
            replace(operand, trail=tuple(replace(s, at=place(s.at)) for s in operand.trail))
            for operand in finding.operands
        ),
    )
