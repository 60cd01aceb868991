"""Put evidence to the rules, and turn their answers into findings."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from dryfit.diagnosis import words
from dryfit.diagnosis.catalogue import CAUSES
from dryfit.diagnosis.rule import Cause, Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import ANY, Place, Shape, Tensor
from dryfit.evidence.run import Failure, Overflow, Trace
from dryfit.findings import Finding, Location, Operand, Severity, TrailStep, When
from dryfit.lineage.axes import Axis, follow

_MOST_PLACES = 3
_MOST_OPERANDS = 4


class Candidate(NamedTuple):
    """A rule's answer on a case."""

    case: Case
    cause: Cause
    diagnosis: Diagnosis


def explain(case: Case) -> Candidate | None:
    """The first cause that the evidence supports; None if the failure is not about shapes."""
    if case.mismatch is not None and not case.is_about_shapes:
        return None
    for cause in CAUSES.values():
        if diagnosis := _ask(cause, cause.explain, case):
            return Candidate(case, cause, diagnosis)
    return None


def _ask(
    cause: Cause, rule: Callable[[Case], Diagnosis | None] | None, case: Case
) -> Diagnosis | None:
    """One rule's bug must not silence the others."""
    try:
        return rule(case) if rule else None
    except Exception as error:
        case.troubles.append(f"dryfit failed at its rule for {cause.name} ({error!r})")
        return None


def overflowing(base: Case, overflow: Overflow) -> Candidate | None:
    op = overflow.op
    inputs = [
        dataclasses.replace(t, ids=overflow.ids) if t is op.id_input else t for t in op.inputs
    ]
    op = dataclasses.replace(op, inputs=tuple(inputs))
    failure = Failure("", "", at=op.at, op=op, moment=overflow.moment, stage="step")
    failure = dataclasses.replace(failure, batch=overflow.batch, variables=overflow.variables)
    case = dataclasses.replace(base, failure=failure)
    for cause in (CAUSES["lossy-mask"], CAUSES["label-range"]):
        if diagnosis := _ask(cause, cause.explain, case):
            return Candidate(case, cause, diagnosis)
    return None


def suspicious(base: Case, trace: Trace) -> Iterator[Candidate]:
    """The silent faults in a step that passed."""
    for output in trace.outputs:
        op = output.op
        if (
            op is None
            or not op.at
            or op.kind not in ("elementwise", "loss", "reshape", "layer", "lookup")
        ):
            continue
        failure = Failure(
            "", "", at=op.at, op=op, moment=trace.moment, stage="step", batch=trace.batch
        )
        case = dataclasses.replace(base, failure=failure, trace=trace, output=output)
        for cause in CAUSES.values():
            if diagnosis := _ask(cause, cause.suspect, case):
                yield Candidate(case, cause, diagnosis)


def finding_of(
    candidate: Candidate, severity: Severity, extra_notes: Iterable[str] = ()
) -> Finding:
    case, cause, diagnosis = candidate
    failure, moment = case.failure, case.failure.moment
    wanted = dict.fromkeys(place for place in (*diagnosis.change_at, case.raised_at) if place)
    notes = [*filter(None, diagnosis.notes), *extra_notes]
    if failure.error and failure.message not in diagnosis.message:
        notes.append(f"the error was {failure.error}: {_shortened(failure.message)}")
    return Finding(
        cause=cause.name,
        alternatives=diagnosis.alternatives,
        severity=severity,
        message=diagnosis.message,
        notes=tuple(dict.fromkeys(notes)),
        help=diagnosis.help,
        raised_at=_location(case, case.raised_at) if failure.error else None,
        change_at=tuple(map(case.location, wanted))[:_MOST_PLACES],
        when=When(moment.phase, moment.epoch, moment.step, moment.rank),
        operands=_operands(case),
        samples=tuple(
            dataclasses.replace(sample, files=tuple(map(case.path, sample.files)))
            for sample in diagnosis.samples
        ),
        samples_complete=diagnosis.samples_complete,
    )


def _shortened(message: str) -> str:
    return message if len(message) <= 240 else f"{message[:237]}..."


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
            _public(step.after.tensor.shape),
            _location(case, places.place_of(step.op)),
            words.step_note(step),
            step.after.index,
        )
        for step in reversed(steps)
        if step.before is None or step.before.size != step.after.size
    ]
    shape, dtype = _public(tensor.shape), tensor.dtype or None
    return Operand(case.text(tensor), shape, dtype, tuple(trail), axis)


def _public(shape: Shape) -> tuple[int | None, ...]:
    return tuple(None if size == ANY else size for size in shape)
