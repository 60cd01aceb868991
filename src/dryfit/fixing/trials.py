"""A rehearsal of a draft, and what it shows when it is set beside the one before."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dryfit.checking.attempts import Rehearsal
from dryfit.diagnosis import words
from dryfit.diagnosis.runs.diagnose import Candidate
from dryfit.evidence.run import Failure
from dryfit.findings import Finding, Location, Report
from dryfit.fixing.change import Change
from dryfit.fixing.draft import Draft
from dryfit.lineage.history import ancestors


class Fault(NamedTuple):
    """What tells one finding from another across trials. The line is one of the user's own."""

    cause: str
    at: Location | None
    message: str
    operation: str
    phase: str = ""
    operand: int = 0  # an LSTM refuses its two states one after the other

    @property
    def site(self) -> tuple[str, Location | None]:
        return self.cause, self.at


class Round(NamedTuple):
    """One edit, with the trial and the finding that it answers."""

    before: Trial
    finding: Finding
    candidate: Candidate
    change: Change


@dataclass(frozen=True, eq=False)
class Trial:
    """The first is the check of the user's own files, and has no rounds."""

    draft: Draft
    rehearsal: Rehearsal
    rounds: tuple[Round, ...] = ()

    @property
    def report(self) -> Report:
        return self.rehearsal.outcome.report

    @cached_property
    def faults(self) -> dict[Finding, Fault]:
        """Errors first."""
        found = {}
        for finding in self.report.findings:
            if finding not in self.rehearsal.causes:  # it comes from no rule, and has no repair
                found[finding] = Fault(finding.cause, None, finding.message, "")
                continue
            case = self.rehearsal.causes[finding].case
            at = self.draft.in_original(case.location(case.raised_at)) if case.raised_at else None
            name, phase = case.op.name if case.op else "", case.failure.moment.phase
            left = case.mismatch.left if case.mismatch else None
            operand = next((n for n, tensor in enumerate(case.inputs) if tensor is left), 0)
            found[finding] = Fault(finding.cause, at, finding.message, name, phase, operand)
        return found

    def obstacle(self, start: Trial) -> Finding | None:
        """The first error, or else the first warning that `start` did not have."""
        faults = self.faults.items()
        return next(
            (f for f, fault in faults if f.severity == "error" or not start.has(fault)), None
        )

    def has(self, fault: Fault) -> bool:
        return any(own.site == fault.site for own in self.faults.values())

    @property
    def got_further(self) -> bool:
        """Whether it failed later than the trial before: by step, by line or by layer."""
        before, _, _, change = self.rounds[-1]
        mine, theirs = self.rehearsal.failure, before.rehearsal.failure
        if mine is None or theirs is None:
            return mine is None
        lines = [place.line for place in reversed(mine.at)]
        is_below = lines > [change.moved(place).line for place in reversed(theirs.at)]
        return _reach(mine) > _reach(theirs) or is_below

    @property
    def passes_the_clash_on(self) -> bool:
        """Whether a guess left one of the sizes that disagreed to disagree in the same step."""
        _, _, candidate, change = self.rounds[-1]
        old, cases = candidate.case, (found.case for found in self.rehearsal.causes.values())
        now = (c for c in cases if c.failure.moment.number == old.failure.moment.number)
        sizes = {side.size for side, _ in old.sides()} - {1}
        return bool(change.assumes) and any(s.size in sizes for c in now for s, _ in c.sides())

    @property
    def outlasts_the_fault(self) -> bool:
        """Whether it trained on beyond the fault, and then failed for another reason."""
        return self.report.verdict == "inconclusive" and self.steps_gained > 1

    @property
    def steps_gained(self) -> int:
        earlier = self.rounds[-1].before if self.rounds else self
        return self.report.coverage.steps - earlier.report.coverage.steps

    def objection(self, change: Change, failure: Failure) -> str:
        """What is wrong with the failure of the next trial, where that is plain at first sight."""
        known = self.rehearsal.failure
        if not failure.faithful and not failure.settled:
            return ""  # it may come of stand-in values, which a second attempt will show
        if known is None:
            return "" if self.report.verdict == "faulty" else "the script now crashes"
        if failure.moment.number < known.moment.number:
            return "the script fails sooner"
        lines = [change.moved(place) for place in known.at]
        is_same = _facts(failure) == _facts(known) and list(failure.at) == lines
        return "the fault remains" if is_same else ""

    @cached_property
    def setback(self) -> str:
        """Why the last round's edit is no good; empty if its fault is gone."""
        before, mended, _, change = self.rounds[-1]
        target, failure, faults = before.faults[mended], self.rehearsal.failure, self.faults.items()
        if failure is not None and (objection := before.objection(change, failure)):
            return objection
        if any(done.before.faults[done.finding] in self.faults.values() for done in self.rounds):
            return "the fault remains"
        known = {fault.site for fault in before.faults.values()} - {target.site}
        for finding, fault in faults:
            is_there = (fault.at, fault.operation) == (target.at, target.operation)
            if finding.severity == "warning" and is_there and fault.site not in known:
                return f"it only hides the fault, and brings a {fault.cause} warning"
        if self.report.verdict == "faulty":
            return ""
        return self._shortfall(before)

    def _shortfall(self, before: Trial) -> str:
        """With no error left, why that still proves nothing."""
        failure, covered = self.rehearsal.failure, self.report.coverage
        if self.report.verdict == "inconclusive":
            error = f" with {failure.error}: {words.shortened(failure.message)}" if failure else ""
            return f"the script fails{error}"
        # After training, a script may fail only because the model is not trained.
        if failure is not None and (failure.op is not None or failure.stage != "outside"):
            return "only real training would settle it; try `--full`"
        if covered.steps < before.report.coverage.steps / 2 - 0.5:
            return "far fewer steps run"
        return ""


def _reach(failure: Failure) -> tuple[int, int]:
    inputs = failure.op.inputs if failure.op else ()
    return failure.moment.number, sum(tensor.learned for tensor in ancestors(*inputs))


def _facts(failure: Failure) -> object:
    inputs = failure.op.inputs if failure.op else ()
    shapes = [tensor.shape for tensor in inputs]
    return failure.error, failure.message, shapes, _reach(failure)
