"""None of the other causes is supported by the evidence. The facts are still given.

The report shows the operation, its operands, and where each disagreeing size came from as far as
it could be followed.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, offenders, places, remedies, restructuring, tested
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.remedies import Remedy
from dryfit.evidence import messages
from dryfit.evidence.graph import Place
from dryfit.wording import shape_text

EXAMPLE = """
    import torch

    ramp = torch.linspace(0, 1, 7)
    print(ramp + torch.ones(5))
"""
FIX = ("torch.ones(5)", "torch.ones(7)")

_OF_SHAPES = "compare the shapes above with what this line is meant to get"
_OF_SAMPLES = (
    "the other samples pass this line: change how the listed ones are prepared, or leave them out"
)
_OF_A_CAP = "raise `{}` ({}), since the listed samples all stop at its {}, or leave them out"
_OF_A_SLICE = "a slice asks for {} items where only {} are left: ask for fewer, or provide more"
_OF_WEIGHTS = (
    "to resize a weight, make a new `Parameter` and a new optimizer: with `.data`, its gradient "
    "and the optimizer's state keep the old shape"
)


def explain(case: Case) -> Diagnosis | None:
    if not case.is_about_shapes:
        return None
    op, mismatch, message = case.op, case.mismatch, case.failure.message
    if op is not None and mismatch is not None and mismatch.right is not None:
        left, right = shape_text(mismatch.left.shape), shape_text(mismatch.right.shape)
        message = f"{words.operation(op)} cannot combine {left} with {right}"
    operands = (mismatch.left, mismatch.right) if mismatch else case.inputs[:2]
    made_at = (places.definition_of(case, tensor) for tensor in operands if tensor)
    set_at = _set_at(case)
    notes = [words.size_note(trail) for pair in case.pairs[:2] for trail in pair]
    if (check := case.failure.size_check) and check not in message:
        notes.append(f"the check that raised is {check}")
    is_of_samples = bool(case.tested and case.tested.rows) and case.failure.stage != "sample"
    failed = offenders.that_failed(case) if case.failure.stage == "sample" else []
    if op and op.inputs and mismatch is None and (count := messages.parts_expected(message)):
        given = shape_text(op.inputs[0].shape)
        notes.append(f"{words.operation(op)} does not cut {given} into {count} parts")
    sizes = _stated_sizes(case)
    help, first = _advice(case, sizes) or (_OF_SAMPLES if is_of_samples else _OF_SHAPES, None)
    return Diagnosis(
        message[:300],
        help,
        [
            first,
            case.lines.data if is_of_samples else None,
            case.lines.chosen_loss if case.failure.library else None,
            case.raised_at,
            *set_at[:1],
            *made_at,
            *(remedy.place for remedy in sizes),
        ],
        [*notes, places.library_note(case, op) if op else None],
        failed if len(failed) < len(case.dataset.rows) else [],
        case.dataset.complete or not failed,
        repairs=[
            *restructuring.for_operands(case),
            *restructuring.other_axes(case, set_at),
            *restructuring.other_sizes(case),
        ],
    )


def _advice(case: Case, sizes: list[Remedy]) -> tuple[str, Place | None] | None:
    """With the line to change, where that is surely not the one that failed."""
    if (cap := tested.common_cap(case)) and cap.place:
        return _OF_A_CAP.format(cap.name, case.where(cap.place), cap.value), cap.place
    if _is_of_weights_alone(case) and case.lines.weight_swap:
        return _OF_WEIGHTS, case.lines.weight_swap
    for side, other in case.sides():
        if side.clipped and side.clipped.asked == other.size:
            return _OF_A_SLICE.format(other.size, side.clipped.after.size), None
    if not sizes:
        return None
    return ", or ".join(remedy.help for remedy in sizes), sizes[0].place if case.scored else None


def _stated_sizes(case: Case) -> list[Remedy]:
    """How each side could be given the other's size, the model's side first."""
    if len(case.pairs) != 1 or case.follows_a_step:
        return []
    sides = sorted(case.sides(), key=lambda pair: not pair[0].tensor.learned)
    sized = ([measures.of_trail(case, trail) for trail in pair] for pair in sides)
    found = (remedies.resize(case, own, other.size) for own, other in sized)
    return [remedy for remedy in found if remedy.repairs]


def _set_at(case: Case) -> list[Place | None]:
    """The lines that set, resize or move one side's axis and not the other's, latest first."""
    trails = [side for side, _ in case.sides()]
    uses = Counter(step.op for trail in trails for step in trail.steps)
    own = (
        (step.relation == "same", depth, step.op.place)
        for trail in trails
        for depth, step in enumerate(trail.steps)
        if not step.op.library and (uses[step.op] == 1 or len(case.pairs) > 1)
        if not step.before or step.changes_size or step.before.index != step.after.index
    )
    return [row[2] for row in sorted(own, key=lambda row: row[:2]) if row[2] != case.raised_at]


def _is_of_weights_alone(case: Case) -> bool:
    """The model has taken its data, so only a weight can be other than it was."""
    is_backward = case.op is not None and case.op.name == "backward"
    return case.follows_a_step and (is_backward or not any(tensor.fed for tensor in case.inputs))
