"""Put a survey to the rules, and turn their answers into findings."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.stored.case import Fault, ScanCase
from dryfit.errors import show_if_debugging
from dryfit.evidence.survey import Survey
from dryfit.findings import Finding, When


class Judged(NamedTuple):
    findings: tuple[Finding, ...]
    gaps: list[str]
    troubles: list[str]  # rules that failed


def judge(survey: Survey, ignored: Collection[str]) -> Judged:
    case, findings, troubles = ScanCase(survey), [], []
    complete = not any(item.gap and not item.arrays for g in survey.groups for item in g.counts)
    for name, cause in CAUSES.items():
        try:
            faults = cause.survey(case) if cause.survey else ()
            findings += [_finding(name, fault, complete) for fault in faults]
        except Exception as error:  # one rule's bug must not silence the others
            show_if_debugging()
            troubles.append(f"dryfit failed at its rule for {name} ({error!r})")
    kept = [f for f in findings if f.severity == "error" or f.cause not in ignored]
    kept.sort(key=lambda finding: finding.severity != "error")
    return Judged(tuple(kept), case.gaps, troubles)


def _finding(cause: str, fault: Fault, complete: bool) -> Finding:
    return Finding(
        cause=cause,
        alternatives=fault.alternatives,
        severity=fault.severity,
        message=fault.message,
        notes=tuple(filter(None, fault.notes)),
        help=fault.help,
        raised_at=None,
        change_at=(),
        when=When(),
        operands=(),
        samples=tuple(fault.samples),
        samples_complete=complete,
    )
