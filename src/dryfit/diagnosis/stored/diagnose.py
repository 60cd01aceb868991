"""Ask the rules about stored data, and turn their answers into findings."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from typing import NamedTuple

from dryfit.diagnosis.rule import Diagnosis, ask
from dryfit.diagnosis.stored import (
    defects,
    ids,
    lossy,
    mixed,
    non_finite,
    odd,
    records,
    splits,
    texts,
    unpaired,
    unreadable,
    yolo_rows,
)
from dryfit.diagnosis.stored.case import ScanCase
from dryfit.evidence.survey import Survey
from dryfit.findings import Finding


def _empty(case: ScanCase) -> Iterator[Diagnosis]:
    yield from records.find_empty(case)
    yield from defects.find(case, "empty-sample")


def _unpaired(case: ScanCase) -> Iterator[Diagnosis]:
    yield from unpaired.find(case)
    yield from defects.find(case, "unpaired-data")
    yield from splits.find(case)


def _odd(case: ScanCase) -> Iterator[Diagnosis]:
    """The most particular first, since a sample is named only once."""
    yield from yolo_rows.find(case)
    yield from defects.find(case, "odd-sample")
    yield from records.find_odd(case)
    yield from texts.find(case)
    yield from odd.find(case)


# An error is a fault in every loader. A warning's notes say in which loaders it is one.
_RULES = {
    "unreadable-sample": unreadable.find,
    "lossy-mask": lossy.find,
    "label-range": ids.find,
    "empty-sample": _empty,
    "unpaired-data": _unpaired,
    "odd-sample": _odd,
    "ragged-batch": mixed.find,
    "non-finite-sample": non_finite.find,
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
