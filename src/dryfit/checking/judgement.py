"""Gather an attempt's findings: its crash, the errors that it swallowed, and silent faults."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator

from dryfit.checking import retry
from dryfit.checking.run_record import Dossier
from dryfit.diagnosis import diagnose, words
from dryfit.diagnosis.case import Case
from dryfit.diagnosis.diagnose import Verdict
from dryfit.evidence.graph import Op
from dryfit.evidence.run import Failure, Overflow, Plan, Progress, Swallowed, Trace
from dryfit.findings import Finding
from dryfit.source import comments


class Judgement:
    def __init__(self, dossier: Dossier, plan: Plan) -> None:
        self._dossier = dossier
        self._base = dossier.case()
        self.crash: Verdict | None = None
        # A failure that replay may have caused, with the cause that it would have had.
        self.doubt: tuple[Failure, Verdict | None] | None = None
        self._swallowed: list[tuple[Swallowed, Verdict, Progress]] = []
        self._bases = {
            name: self._base_of(name) for name in dossier.ranks or [dossier.trainer_name]
        }
        for name, base in self._bases.items():
            for caught in dossier.processes[name].all(Swallowed):
                verdict = diagnose.explain(dataclasses.replace(base, failure=caught.failure))
                if verdict is not None and retry.is_trusted(caught.failure, verdict, plan):
                    self._swallowed.append((caught, verdict, dossier.processes[name].progress))
                elif verdict is not None:
                    self.doubt = (caught.failure, verdict)
        if (failure := dossier.failure) is not None:
            verdict = diagnose.explain(dataclasses.replace(self._base, failure=failure))
            if retry.is_trusted(failure, verdict, plan):
                self.crash = verdict
            else:
                self.doubt = (failure, verdict)

    @property
    def troubles(self) -> list[str]:
        return self._base.troubles

    def _base_of(self, process: str) -> Case:
        return dataclasses.replace(self._base, datasets=self._dossier.case(name=process).datasets)

    def findings(self, ignored: Collection[str]) -> tuple[Finding, ...]:
        """One for each fault, errors first."""
        found: dict[object, Finding] = {}
        explained: set[object] = set()
        for verdict, finding in self._candidates():
            ops = filter(None, (verdict.diagnosis.explains, verdict.case.op))
            sites = {(finding.cause, _site(op)) for op in ops}
            dropped = finding.severity == "warning" and self._is_ignored(verdict, ignored)
            if not dropped and not sites & explained:
                found.setdefault((finding.cause, finding.change_at[:1]), finding)
            explained |= sites
        return tuple(sorted(found.values(), key=lambda finding: finding.severity != "error"))

    def _candidates(self) -> Iterator[tuple[Verdict, Finding]]:
        if self.crash is not None:
            yield self.crash, diagnose.finding_of(self.crash, "error")
        for caught, verdict, progress in self._swallowed:
            lost, total = (
                progress.aborted.get(caught.site, 1),
                progress.training_steps,
            )
            fatal = caught.first_step or 2 * lost > total
            note = (
                "the script catches this error and goes on: "
                f"it aborted {lost:,} of {words.counted(max(total, lost), 'training step')}"
            )
            yield verdict, diagnose.finding_of(verdict, "error" if fatal else "warning", [note])
        for name, base in self._bases.items():
            process = self._dossier.processes[name]
            silent = [diagnose.overflowing(base, overflow) for overflow in process.all(Overflow)]
            silent += [v for trace in process.all(Trace) for v in diagnose.suspicious(base, trace)]
            yield from ((v, diagnose.finding_of(v, "warning")) for v in silent if v is not None)

    def _is_ignored(self, verdict: Verdict, ignored: Collection[str]) -> bool:
        return verdict.cause.name in {*ignored, *_ignored_by_comment(verdict.case, verdict)}


def _site(op: Op) -> object:
    return op.at[:1]


def _ignored_by_comment(case: Case, verdict: Verdict) -> Iterator[str]:
    for place in filter(None, (case.raised_at, *verdict.diagnosis.change_at)):
        line = "".join(
            case.project.files.get(place.file, "").split("\n")[place.line - 1 : place.line]
        )
        yield from comments.ignored_on(line)
