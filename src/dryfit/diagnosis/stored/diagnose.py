"""Ask the rules about stored data, and turn their answers into findings."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dryfit.diagnosis.rule import Diagnosis, ask
from dryfit.diagnosis.stored import ids, lossy, odd, unpaired, unreadable
from dryfit.diagnosis.stored.case import ScanCase
from dryfit.evidence.survey import Survey
from dryfit.findings import Finding

# An error is a fault in every loader. A warning's notes say in which loaders it is one.
_RULES = {
    "unreadable-sample": unreadable.find,
    "lossy-mask": lossy.find,
    "label-range": ids.find,
    "unpaired-data": unpaired.find,
    "odd-sample": odd.find,
}


class Judged(NamedTuple):
    findings: tuple[Finding, ...]
    gaps: list[str]
    troubles: list[str]  # rules that failed


def judge(survey: Survey, ignored: Collection[str]) -> Judged:
    case = ScanCase(survey)
    troubles: list[str] = []
    answers: Iterator[tuple[str, Diagnosis]] = ask(_RULES, case, troubles)
    complete = not any(item.gap and not item.arrays for g in survey.groups for item in g.counts)
    findings = [
        dataclasses.replace(diagnosis.as_finding(cause), samples_complete=complete)
        for cause, diagnosis in answers
        if diagnosis.severity == "error" or cause not in ignored
    ]
    findings.sort(key=lambda finding: finding.severity != "error")
    return Judged(tuple(findings), case.gaps, troubles)
