"""Ask the rules about a run, and turn their answers into findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from dryfit.diagnosis import words
from dryfit.diagnosis.catalogue import CAUSES, Cause
from dryfit.diagnosis.rule import Diagnosis, ask
from dryfit.diagnosis.runs import ranking
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.tested import OF_ANY_ERROR, as_tested
from dryfit.evidence.graph import Op, Place, Tensor
from dryfit.evidence.run import Failure, Overflow, Trace
from dryfit.findings import Finding, Location, Operand, Severity, TrailStep, When
from dryfit.lineage.axes import Axis, follow

_MOST_PLACES = 3
_MOST_OPERANDS = 4
_MAY_FAIL_SILENTLY = ("elementwise", "loss", "reshape", "layer", "lookup")


class Candidate(NamedTuple):
    """A cause that the evidence of a case supports."""

    case: Case
    cause: Cause
    diagnosis: Diagnosis


def explain(case: Case, names: Iterable[str] = CAUSES) -> Candidate | None:
    """The best cause that the evidence supports; None if the failure is not about shapes."""
    return next(iter(ranked(case, names)), None)


def ranked(case: Case, names: Iterable[str] = CAUSES) -> list[Candidate]:
    """Every cause that the evidence supports, best first."""
    if case.failure.error and case.mismatch is not None and not case.is_about_shapes:
        names = [name for name in names if name in OF_ANY_ERROR]
    answers = list(ask({name: CAUSES[name].explain for name in names}, case, case.troubles))
    found = [Candidate(case, CAUSES[name], own) for name, own in ranking.ranked(case, answers)]
    return [c._replace(diagnosis=as_tested(case, c.diagnosis)) for c in found[:1]] + found[1:]


def overflowing(base: Case, overflow: Overflow) -> Candidate | None:
    """The cause of ids that are out of range, where the framework raised nothing."""
    op = overflow.op
    inputs = tuple(replace(t, ids=overflow.ids) if t is op.id_input else t for t in op.inputs)
    failure = replace(_passed(replace(op, inputs=inputs), overflow), variables=overflow.variables)
    return explain(replace(base, failure=failure), ("lossy-mask", "label-range"))


def suspicious(base: Case, trace: Trace) -> Iterator[Candidate]:
    """The silent faults in a step that passed."""
    rules = {name: cause.suspect for name, cause in CAUSES.items()}
    for output in trace.outputs:
        if output.op is not None and output.op.at and output.op.kind in _MAY_FAIL_SILENTLY:
            case = replace(base, failure=_passed(output.op, trace), trace=trace, output=output)
            for name, found in ask(rules, case, case.troubles):
                yield Candidate(case, CAUSES[name], found)


def _passed(op: Op, record: Overflow | Trace) -> Failure:
    """An operation that raised nothing, in the form that the rules take."""
    return Failure("", "", at=op.at, op=op, moment=record.moment, stage="step", batch=record.batch)


def finding_of(
    candidate: Candidate, severity: Severity, extra_notes: Iterable[str] = ()
) -> Finding:
    case, cause, diagnosis = candidate
    failure, moment = case.failure, case.failure.moment
    lines = dict.fromkeys(filter(None, (*diagnosis.change_at, case.raised_at)))
    notes = [*filter(None, diagnosis.notes), *extra_notes]
    if failure.error and failure.message not in diagnosis.message:
        notes.append(f"the error was {failure.error}: {words.shortened(failure.message)}")
    return replace(
        diagnosis.as_finding(cause.name),
        severity=severity,
        notes=tuple(dict.fromkeys(notes)),
        raised_at=_location(case, case.raised_at) if failure.error else None,
        change_at=tuple(map(case.location, lines))[:_MOST_PLACES],
        when=When(moment.phase, moment.epoch, moment.step, moment.rank),
        operands=_operands(case),
        samples=tuple(replace(s, files=tuple(map(case.path, s.files))) for s in diagnosis.samples),
    )


def _location(case: Case, place: Place | None) -> Location | None:
    return case.location(place) if place else None


def _operands(case: Case) -> tuple[Operand, ...]:
    mismatch, op = case.mismatch, case.op
    if mismatch is None or mismatch.kind == "range":
        tensors = op.inputs[:_MOST_OPERANDS] if op else ()
        return tuple(_operand(case, tensor, None) for tensor in tensors)
    left, right = mismatch.pairs[0] if mismatch.pairs else (None, None)
    found = [_operand(case, mismatch.left, left)]
    if mismatch.right is not None and not mismatch.is_declared:
        found.append(_operand(case, mismatch.right, right))
    return tuple(found)


def _operand(case: Case, tensor: Tensor, axis: int | None) -> Operand:
    steps = follow(Axis(tensor, axis)).steps if axis is not None else ()
    trail = [
        TrailStep(
            words.operation(step.op).replace("`", ""),
            words.public_shape(step.after.tensor.shape),
            _location(case, step.op.place),
            words.step_note(step),
            step.after.index,
        )
        for step in reversed(steps)
        if step.before is None or step.before.size != step.after.size
    ]
    shape, dtype = words.public_shape(tensor.shape), tensor.dtype or None
    return Operand(case.text(tensor), shape, dtype, tuple(trail), axis)
