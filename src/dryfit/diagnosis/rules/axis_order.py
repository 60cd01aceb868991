"""The right sizes in the wrong order: channels first or last, batch first, class axis.

Image files give channels last and PyTorch wants them first; its losses want classes second; its
recurrent layers want the batch second unless told otherwise. The fix is a permutation. A reshape
to the same sizes raises no error, and scrambles the data. Nor does a sequence layer that takes
the batch for time, and dryfit warns of that.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Loss, Spatial
from dryfit.evidence.graph import ANY, Op, Shape, Tensor
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, Trail, follow, is_batch
from dryfit.lineage.mismatch import Mismatch

EXAMPLE = """
    import torch

    images = torch.rand(4, 24, 24, 3)
    model = torch.nn.Conv2d(3, 8, 3)
    model(images).mean().backward()
"""
FIX = ("model(images)", "model(images.permute(0, 3, 1, 2))")


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is not None and mismatch is not None and mismatch.kind == "window":
        return _channels_first(case, op, mismatch)
    if op is None or mismatch is None or mismatch.right is None or mismatch.kind != "axes":
        return None
    if mismatch.is_declared:
        return _batch_first(case, op, mismatch, mismatch.right) or _for_layer(
            case, op, mismatch, mismatch.right
        )
    if op.get(Loss).wants == "ids":
        return _class_axis(case, op, mismatch.left, mismatch.right)
    return _for_operands(case, op, mismatch.left, mismatch.right)


def _channels_first(case: Case, op: Op, mismatch: Mismatch) -> Diagnosis | None:
    """An image three rows high with dozens of channels runs out of rows within a layer or two."""
    origin = follow(Axis(mismatch.left, mismatch.pairs[0][0])).origin
    image = origin.tensor
    if op.get(Spatial).channel_axis != 3 or len(image.shape) != 4 or origin.index != 1:
        return None
    if image.op is not None or origin.size not in (1, 3, 4) or min(image.shape[2:]) <= 4:
        return None
    return Diagnosis(
        f"the input {words.shape(image.shape)} has its channels first, "
        f"and {words.operation(op)} reads them last",
        _permuting((0, 2, 3, 1), image.shape),
        [*(image.layer.built_at[:1] if image.layer else ()), places.data_place(case)],
        [f"it is taken for {origin.size} rows of {image.shape[3]} channels"],
    )


def _batch_first(case: Case, op: Op, mismatch: Mismatch, wanted: Tensor) -> Diagnosis | None:
    """A state or mask fits the input's other leading axis."""
    given, batch_axis = op.inputs[0], op.get(LayerCall).batch_axis
    if batch_axis is None or mismatch.left is given or len(given.shape) != 3:
        return None
    read, other = given.shape[batch_axis], given.shape[1 - batch_axis]
    mismatched = [(mismatch.left.shape[i], wanted.shape[j]) for i, j in mismatch.pairs]
    crossed = len(mismatch.left.shape) == 3 and case.batch.size == other and batch_axis == 1
    if not crossed and not all(pair in ((other, read), (read, other)) for pair in mismatched):
        return None
    return Diagnosis(
        f"{words.operation(op)} reads axis {batch_axis} of {words.shape(given.shape)} as the "
        "batch, "
        f"but the batch is {other}, not {read}",
        f"build it with `batch_first={batch_axis == 1}`, or swap the first two axes of its input",
        [places.place_of(op), case.raised_at],
        [f"{case.shown(mismatch.left)}, and the layer wants {words.shape(wanted.shape)}"],
    )


def _for_layer(case: Case, op: Op, mismatch: Mismatch, wanted: Tensor) -> Diagnosis | None:
    given = mismatch.left
    order = shapes.order_between(given.shape, wanted.shape)
    if order is None or (order[0] != 0 and not _has_batch_elsewhere(given)):
        return None
    axis = mismatch.pairs[0][0]
    found, read = follow(Axis(given, order[axis])), follow(Axis(given, axis))
    if is_batch(found) or (found.ending != "made" and _is_a_width_in_its_place(op, read)):
        return None
    if found.having("windowed") and found.axis.size != found.origin.size:
        return None  # a grid that happens to have shrunk to that size
    size = wanted.shape[axis]
    entering = places.entry_stack(case)[:1] if not given.learned else ()
    return Diagnosis(
        f"{words.operation(op)} wants {size} on axis {axis}, but in {words.shape(given.shape)} "
        f"the {size} is on axis {order[axis]}",
        _permuting(order, given.shape),
        [
            places.data_place(case) if not given.learned else None,
            case.raised_at,
            *entering,
            places.definition_of(case, given),
        ],
        [f"it reads {given.shape[axis]} there, which is {words.origin(read)}"],
    )


def _is_a_width_in_its_place(op: Op, read: Trail) -> bool:
    """Whether the axis that was read is another layer's width, laid out as this one expects."""
    if read.last is None or read.ending not in ("made", "merged", "joined"):
        return False
    return op.kind != "window" or read.last.op.kind in ("join", "reshape", "window")


def _has_batch_elsewhere(tensor: Tensor) -> bool:
    return any(is_batch(follow(Axis(tensor, n))) for n in range(1, len(tensor.shape)))


def _class_axis(case: Case, op: Op, scores: Tensor, target: Tensor) -> Diagnosis | None:
    rank = len(scores.shape)
    read = op.get(Loss).class_axis % rank
    for axis in range(rank)[::-1]:
        wanted = (*target.shape[:read], scores.shape[axis], *target.shape[read:])
        order = shapes.order_between(scores.shape, wanted)
        is_width = follow(Axis(scores, axis)).ending not in ("data", "given") or scores.op is None
        if order is not None and is_width and (axis != read or sorted(order) != list(order)):
            return Diagnosis(
                f"{words.operation(op)} reads axis {read} of {words.shape(scores.shape)} as the "
                f"classes, but the {scores.shape[axis]} classes are on axis {axis}"
                if axis != read
                else f"{case.shown(scores)}, in another order than the target's "
                f"{words.shape(target.shape)}",
                f"on the scores, {_permuting(order, scores.shape)}",
                [places.chosen_place(case) or case.raised_at, places.definition_of(case, scores)],
                [case.shown(target)],
            )
    return None


def _for_operands(case: Case, op: Op, left: Tensor, right: Tensor) -> Diagnosis | None:
    if op.kind == "contract":
        return _transposed_factor(case, left, right)
    if case.scored is not None:
        right, left = case.scored
    order = shapes.order_between(left.shape, right.shape)
    if order is None or ANY in left.shape or op.kind == "checkpoint":
        return None
    return Diagnosis(
        f"{case.shown(left)} and {case.shown(right)}: the same sizes in another order",
        f"on {case.name(left)}, {_permuting(order, left.shape)}",
        [
            places.data_place(case) if not left.learned else None,
            case.raised_at,
            places.definition_of(case, left),
            places.definition_of(case, right),
        ],
    )


def _transposed_factor(case: Case, left: Tensor, right: Tensor) -> Diagnosis | None:
    if len(right.shape) < 2 or left.shape[-1] != right.shape[-1] or not (left.fed and right.fed):
        return None
    return Diagnosis(
        f"{case.shown(left)} and {case.shown(right)}: the second needs transposing",
        f"swap the last two axes of {case.name(right)}",
        [case.raised_at, places.definition_of(case, right)],
    )


def suspect(case: Case) -> Diagnosis | None:
    """A sequence layer that takes a loader's batch axis for time raises nothing."""
    op, batch = case.op, case.batch
    batch_axis = op.get(LayerCall).batch_axis if op and op.inputs else None
    if op is None or batch_axis is None or not batch.rows or len(op.inputs[0].shape) != 3:
        return None
    given = op.inputs[0]
    time = follow(Axis(given, 1 - batch_axis))
    if time.ending != "data" or time.axis.size != time.origin.size or time.axis.size != batch.size:
        return None
    # Each sample's own shape must not hold that size, or it may be a length after all.
    if batch.size == 1 or given.shape[batch_axis] == batch.size or _in_a_sample(case, batch.size):
        return None
    return Diagnosis(
        f"{words.operation(op)} runs across the {batch.size} samples of the batch, "
        "as if they were a sequence",
        f"build it with `batch_first={batch_axis == 1}`, or swap the first two axes of its input",
        [places.place_of(op), *op.at[:1]],
        [f"its input is {words.shape(given.shape)}, and it reads axis {batch_axis} as the batch"],
    )


def _in_a_sample(case: Case, size: int | None) -> bool:
    return any(size in field.shape for row in case.batch.rows[:1] for field in row.fields)


def _permuting(order: Shape, shape: Shape) -> str:
    result = words.shape(shape[axis] for axis in order)
    listed = ", ".join(map(str, order))
    return (
        f"reorder the axes to {result} with `permute({listed})`, or `transpose` outside PyTorch. "
        "Do not reshape: that scrambles the values."
    )
