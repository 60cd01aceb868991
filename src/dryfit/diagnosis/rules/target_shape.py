"""Output and target differ by an axis, and it raises.

One side has a last axis of one that the other lacks, or lost its time axis to a reduction or to a
recurrent layer that returns only its last step.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Loss
from dryfit.evidence.graph import Op, Place, Tensor
from dryfit.lineage import history
from dryfit.lineage.axes import Axis, follow

EXAMPLE = """
    import torch

    scores = torch.nn.Linear(8, 1)(torch.rand(16, 8))
    clicked = torch.randint(2, (16,)).float()
    torch.nn.functional.binary_cross_entropy_with_logits(scores, clicked).backward()
"""
FIX = ("(scores, clicked)", "(scores.squeeze(1), clicked)")


def explain(case: Case) -> Diagnosis | None:
    op = case.op
    if op is None or case.scored is None:
        return None
    scores, target = case.scored
    rank = len(scores.shape) - (op.get(Loss).wants == "ids")
    if rank == len(target.shape):
        return None
    short, long = (scores, target) if rank < len(target.shape) else (target, scores)
    extra = list((Counter(long.shape) - Counter(short.shape)).elements())
    if (
        long is scores
        and op.get(Loss).wants == "ids"
        and scores.shape[op.get(Loss).class_axis] in extra
    ):
        extra.remove(_classes(scores, op.get(Loss).class_axis, extra))
    size = extra[0] if extra else None
    dropper = history.axis_dropper(short, size) if size and size > 1 else None
    if dropper is not None:
        return _dropped(case, short, long, dropper, size or 0)
    here = places.chosen_place(case) if op.kind == "loss" or op.library else None
    head = places.definition_of(case, scores)
    if size == 1:
        advice = (
            f"drop the axis of 1 from {case.name(long)} with `squeeze({long.shape.index(1)})`, "
            f"or add it to {case.name(short)}"
        )
        change_at = [
            head if here else case.raised_at,
            head if long is scores else places.data_place(case),
            case.raised_at,
        ]
    else:
        advice = (
            f"reduce {case.name(long)} over its extra axis (pool it, "
            f"flatten it or take the last step), or give {case.name(short)} that axis"
        )
        change_at = [
            _joined_at(long, size),
            head,
            case.raised_at if here is None else places.data_origin(case, target),
            here,
        ]
    return Diagnosis(
        f"{case.shown(scores)}, but {case.shown(target)}", advice, change_at, [_what_is(long, size)]
    )


def _classes(scores: Tensor, class_axis: int, extra: list[int]) -> int:
    """The size of the axis that a layer made for the classes, wherever the loss looks for them."""
    axes = (Axis(scores, n % len(scores.shape)) for n in (class_axis, -1))
    made = (axis.size for axis in axes if axis.size in extra and follow(axis).ending == "made")
    return next(made, scores.shape[class_axis])


def _joined_at(tensor: Tensor, size: int | None) -> Place | None:
    """Where the extra axis came of joining tensors."""
    trail = follow(Axis(tensor, tensor.shape.index(size))) if size else None
    is_joined = trail is not None and trail.ending in ("joined", "stacked") and tensor.learned
    return places.place_of(trail.last.op) if is_joined and trail and trail.last else None


def _dropped(case: Case, short: Tensor, long: Tensor, dropper: Op, size: int) -> Diagnosis:
    name = words.operation(dropper)
    advice = f"keep that axis: do not reduce {case.name(short)} over it"
    if dropper.get(LayerCall).last_step_only:
        advice = f"pass `return_sequences=True` to {name}, or give targets for the last step only"
    elif dropper.library is not None and not words.is_layers_own(dropper):
        advice = (
            f"use a version of {dropper.library.name} or a function of your own that keeps "
            "that axis"
        )
    broadcasts_at_one = (
        case.op is not None and case.op.kind == "elementwise" and len(short.shape) == 1
    )
    return Diagnosis(
        f"{name} drops the axis of {size} from {case.name(short)}, which leaves "
        f"{words.shape(short.shape)} against {words.shape(long.shape)}",
        advice,
        [places.users_line(case, dropper), case.raised_at],
        [
            _what_is(long, size),
            places.library_note(case, dropper),
            "batch size 1 works only because an axis of 1 broadcasts, and the result is then wrong"
            if broadcasts_at_one
            else None,
        ],
    )


def _what_is(tensor: Tensor, size: int | None) -> str | None:
    if size is None:
        return None
    index = len(tensor.shape) - 1 - tensor.shape[::-1].index(size)
    return f"the {size} is {words.origin(follow(Axis(tensor, index)))}"
