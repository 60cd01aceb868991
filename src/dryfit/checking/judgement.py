"""Gather an attempt's findings: its crash, the errors that it swallowed, and silent faults."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from dryfit.checking import hardware, log_reading, retry
from dryfit.checking.run_record import RunRecord
from dryfit.diagnosis.runs import diagnose, tested
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.diagnose import Candidate
from dryfit.evidence.graph import Op
from dryfit.evidence.plan import Plan
from dryfit.evidence.run import Failure, NonFinite, Overflow, Progress, Swallowed, Tested, Trace
from dryfit.findings import Finding, When
from dryfit.source import comments
from dryfit.wording import counted

_NOT_YET_MET = "the run stopped before it met these samples; they failed when they were tried"


class Judgement:
    def __init__(self, record: RunRecord, plan: Plan) -> None:
        self._record, self.plan = record, plan
        self._base = record.case()
        self.crash: Candidate | None = None
        self.causes: dict[Finding, Candidate] = {}  # what `findings` made each finding from
        # A failure that replay may have caused, with the cause that it would have had.
        self.doubt: tuple[Failure, Candidate | None] | None = None
        self._swallowed: list[tuple[Swallowed, Candidate, Progress]] = []
        self._bases = {name: self._base_of(name) for name in record.ranks or [record.trainer_name]}
        for name, base in self._bases.items():
            for caught in record.processes[name].all(Swallowed):
                candidate = diagnose.explain(dataclasses.replace(base, failure=caught.failure))
                if candidate is not None and retry.is_trusted(caught.failure, candidate, plan):
                    self._swallowed.append((caught, candidate, record.processes[name].progress))
                elif candidate is not None:
                    self.doubt = (caught.failure, candidate)
        if (failure := record.failure) is not None:
            case = dataclasses.replace(record.case(failure), troubles=self.troubles)
            candidate = diagnose.explain(case)
            if retry.is_trusted(failure, candidate, plan):
                self.crash = log_reading.at_least_explained(case, candidate)
            else:
                self.doubt = (failure, candidate)

    @property
    def troubles(self) -> list[str]:
        return self._base.troubles

    def _base_of(self, process: str) -> Case:
        return dataclasses.replace(self._base, datasets=self._record.case(name=process).datasets)

    def findings(self, ignored: Collection[str]) -> tuple[Finding, ...]:
        """One for each fault, errors first."""
        found: dict[object, Finding] = {}
        explained: set[object] = set()
        for candidate, finding in self._candidates():
            ops = filter(None, (candidate.diagnosis.explains, candidate.case.op))
            sites = {(finding.cause, _site(op)) for op in ops}
            dropped = finding.severity == "warning" and self._is_ignored(candidate, ignored)
            if not dropped and not sites & explained:
                kind = finding.samples[:1] if _NOT_YET_MET in finding.notes else None
                found.setdefault((finding.cause, finding.change_at[:1], kind), finding)
                self.causes[finding] = candidate
            explained |= sites
        return tuple(sorted(found.values(), key=lambda finding: finding.severity != "error"))

    def _candidates(self) -> Iterator[tuple[Candidate, Finding]]:
        if self.crash is not None:
            yield self.crash, diagnose.finding_of(self.crash, "error")
            for case in tested.other_kinds(self.crash.case, self._record.trainer.all(Tested)):
                if (other := diagnose.explain(case)) is not None:
                    finding = diagnose.finding_of(other, "warning", [_NOT_YET_MET])
                    yield other, dataclasses.replace(finding, when=When())
        for caught, candidate, progress in self._swallowed:
            lost, total = (
                progress.aborted.get(caught.site, 1),
                progress.training_steps,
            )
            fatal = caught.first_step or 2 * lost > total
            note = (
                "the script catches this error and goes on: "
                f"it aborted {lost:,} of {counted(max(total, lost), 'training step')}"
            )
            yield candidate, diagnose.finding_of(candidate, "error" if fatal else "warning", [note])
        for name, base in self._bases.items():
            process = self._record.processes[name]
            silent = [diagnose.overflowing(base, overflow) for overflow in process.all(Overflow)]
            silent += [v for trace in process.all(Trace) for v in diagnose.suspicious(base, trace)]
            silent += [self._non_finite(base, found) for found in process.all(NonFinite)[-1:]]
            yield from ((v, diagnose.finding_of(v, "warning")) for v in silent if v is not None)
        if excess := hardware.excess_of_memory(self._record, self.plan.device_memory):
            yield excess, diagnose.finding_of(excess, "warning")

    def _non_finite(self, base: Case, found: NonFinite) -> Candidate | None:
        if not found.is_harmful or (self.crash and self.crash.cause.name == "non-finite-sample"):
            return None
        passed = Failure("", "", moment=found.moment, stage="step", batch=found.batch)
        case = dataclasses.replace(base, failure=passed, non_finite=found)
        return diagnose.explain(case, ["non-finite-sample"])

    def _is_ignored(self, candidate: Candidate, ignored: Collection[str]) -> bool:
        return candidate.cause.name in {*ignored, *_ignored_by_comment(candidate.case, candidate)}


def _site(op: Op) -> object:
    return op.at[:1]


def _ignored_by_comment(case: Case, candidate: Candidate) -> Iterator[str]:
    for place in filter(None, (case.raised_at, *candidate.diagnosis.change_at)):
        line = "".join(
            case.project.files.get(place.file, "").split("\n")[place.line - 1 : place.line]
        )
        yield from comments.ignored_on(line)
