"""Output and target differ by an axis, and it raises.

One side has a last axis of one that the other lacks, or lost its time axis to a reduction or to a
recurrent layer that returns only its last step.
"""

from __future__ import annotations

from collections import Counter

from dryfit.diagnosis import advice, repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Loss
from dryfit.evidence.graph import Op, Place, Tensor
from dryfit.lineage import history
from dryfit.lineage.axes import Axis, follow
from dryfit.wording import shape_text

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
    (scores, target), loss = case.scored, op.get(Loss)
    rank = scores.ndim - (loss.wants == "ids")
    if rank == target.ndim:
        return None
    short, long = (scores, target) if rank < target.ndim else (target, scores)
    extra = list((Counter(long.shape) - Counter(short.shape)).elements())
    if long is scores and loss.wants == "ids" and scores.shape[loss.class_axis] in extra:
        extra.remove(_classes(scores, loss.class_axis, extra))
    size = extra[0] if extra else None
    if size and size > 1 and (dropper := history.axis_dropper(short, size)):
        return _dropped(case, op, short, long, dropper, size)
    chosen = case.lines.chosen_loss if op.kind == "loss" or op.library else None
    head = places.definition_of(case, scores)
    proposed: list[repairs.Repair]
    if size == 1:
        help = (
            f"drop the axis of 1 from {case.name(long)} with `squeeze({long.shape.index(1)})`, "
            f"or add it to {case.name(short)}"
        )
        change_at = [
            head if chosen else case.raised_at,
            head if long is scores else case.lines.data,
        ]
        axis = long.ndim - 1 if long.shape[-1] == 1 else long.shape.index(1)
        if long is target and loss.wants == "ids" and long.shape[1:2] == (1,):
            axis = 1
        proposed = [repairs.DropAxis(long, axis), repairs.AddAxis(short, axis)]
    else:
        help = (
            f"reduce {case.name(long)} over its extra axis (pool it, "
            f"flatten it or take the last step), or give {case.name(short)} that axis"
        )
        data = places.data_origin(case, target) if chosen else None
        change_at = [_joined_at(long, size), head, data, chosen]
        proposed = list(restructuring.to_one_row(case, scores)) if long is scores else []
    message = f"{case.shown(scores)}, but {case.shown(target)}"
    return Diagnosis(message, help, change_at, [_what_is(long, size)], repairs=proposed)


def _classes(scores: Tensor, class_axis: int, extra: list[int]) -> int:
    """The size of the axis that a layer made for the classes, wherever the loss looks for them."""
    axes = (Axis(scores, n % scores.ndim) for n in (class_axis, -1))
    made = (axis.size for axis in axes if axis.size in extra and follow(axis).ending == "made")
    return next(made, scores.shape[class_axis])


def _joined_at(tensor: Tensor, size: int | None) -> Place | None:
    """Where tensors were joined, if that made the extra axis."""
    trail = follow(Axis(tensor, tensor.shape.index(size))) if size and tensor.learned else None
    return trail.made_at if trail and trail.ending in ("joined", "stacked") else None


def _dropped(case: Case, op: Op, short: Tensor, long: Tensor, dropper: Op, size: int) -> Diagnosis:
    name = words.operation(dropper)
    help = f"keep that axis: do not reduce {case.name(short)} over it"
    if dropper.get(LayerCall).last_step_only:
        help = f"pass `return_sequences=True` to {name}, or give targets for the last step only"
    elif dropper.library is not None and not dropper.is_built_in:
        help = advice.OTHER_VERSION.format(dropper.library.name, "that axis")
    guess = f"the axis of {size} should be kept; if not, reduce the other side too"
    proposed: list[repairs.Repair] = []
    if dropper.get(LayerCall).last_step_only:
        proposed.append(repairs.SetKeyword(dropper, "return_sequences", "True", assumes=guess))
    elif dropper.kind == "reduce":
        proposed.append(repairs.RemoveOperation(dropper, assumes=guess))
    notes = [_what_is(long, size), places.library_note(case, dropper)]
    if op.kind == "elementwise" and short.ndim == 1:
        notes.append(
            "batch size 1 works only because an axis of 1 broadcasts, and the result is then wrong"
        )
    return Diagnosis(
        f"{name} drops the axis of {size} from {case.name(short)}, which leaves "
        f"{shape_text(short.shape)} against {shape_text(long.shape)}",
        help,
        [places.users_line(case, dropper), case.raised_at],
        notes,
        repairs=proposed,
    )


def _what_is(tensor: Tensor, size: int | None) -> str | None:
    if size is None:
        return None
    index = tensor.ndim - 1 - tensor.shape[::-1].index(size)
    return f"the {size} is {words.origin(follow(Axis(tensor, index)))}"
