"""The right sizes in the wrong order: channels first or last, batch first, class axis.

Image files have their channels last, and PyTorch expects them first. Its losses expect the classes
on the second axis, and its recurrent layers expect the batch there by default. Fix it with a
permutation: a reshape to the same sizes raises no error, but scrambles the data. dryfit also warns
if a sequence layer reads the batch axis as time, which raises no error either.
"""

from __future__ import annotations

from dryfit.diagnosis import repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall, Loss, Spatial
from dryfit.evidence.graph import ANY, Op, Shape, Tensor
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, Trail, follow, is_batch
from dryfit.lineage.history import ancestors, is_displaced, operations
from dryfit.lineage.mismatch import Mismatch
from dryfit.wording import shape_text

EXAMPLE = """
    import torch

    images = torch.rand(4, 24, 24, 3)
    model = torch.nn.Conv2d(3, 8, 3)
    model(images).mean().backward()
"""
FIX = ("model(images)", "model(images.permute(0, 3, 1, 2))")

_SET_BATCH_FIRST = "build it with `batch_first={}`, or swap the first two axes of its input"


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None:
        return None
    if mismatch.kind == "window":
        return _channels_first(case, op, mismatch)
    left, right = mismatch.left, mismatch.right
    if right is None or mismatch.kind != "axes":
        return None
    if mismatch.is_declared:
        return _batch_first(case, op, left, right) or _for_layer(case, op, left, right)
    if op.get(Loss).wants == "ids":
        return _class_axis(case, op, left, right)
    if op.kind == "contract":
        return _transposed_factor(case, left, right)
    return None if op.kind == "checkpoint" else _for_operands(case, left, right)


def _channels_first(case: Case, op: Op, mismatch: Mismatch) -> Diagnosis | None:
    """An image three rows high with dozens of channels runs out of rows within a layer or two."""
    origin = follow(Axis(mismatch.left, mismatch.pairs[0][0])).origin
    image = origin.tensor
    if op.get(Spatial).channel_axis != 3 or image.ndim != 4 or origin.index != 1:
        return None
    if image.op is not None or origin.size not in (1, 3, 4) or min(image.shape[2:]) <= 4:
        return None
    return Diagnosis(
        f"the input {shape_text(image.shape)} has its channels first, "
        f"and {words.operation(op)} reads them last",
        _permuting((0, 2, 3, 1), image.shape),
        [*(image.layer.built_at[:1] if image.layer else ()), case.lines.data],
        [f"it is taken for {origin.size} rows of {image.shape[3]} channels"],
        repairs=_reordering(image, (0, 2, 3, 1)),
    )


def _batch_first(case: Case, op: Op, state: Tensor, wanted: Tensor) -> Diagnosis | None:
    """A state or mask fits the input's other leading axis."""
    given, batch_axis = op.inputs[0], op.get(LayerCall).batch_axis
    if batch_axis is None or state is given or given.ndim != 3:
        return None
    read, other = given.shape[batch_axis], given.shape[1 - batch_axis]
    crossed = state.ndim == 3 and case.batch.size == other and batch_axis == 1
    if not crossed and any({a.size, b.size} != {read, other} for a, b in case.pairs):
        return None
    return Diagnosis(
        f"{words.operation(op)} reads axis {batch_axis} of {shape_text(given.shape)} as the "
        f"batch, but the batch is {other}, not {read}",
        _SET_BATCH_FIRST.format(batch_axis == 1),
        [op.place, places.feeding(case, given), case.raised_at],
        [f"{case.shown(state)}, and the layer wants {shape_text(wanted.shape)}"],
        repairs=[_other_layout(op, "the input is laid out as meant; if not, transpose it")],
    )


def _for_layer(case: Case, op: Op, given: Tensor, wanted: Tensor) -> Diagnosis | None:
    order = shapes.order_between(given.shape, wanted.shape)
    if order is None or (order[0] != 0 and not _has_batch_elsewhere(given)):
        return None
    read = case.pairs[0][0]
    axis = read.axis.index
    found = follow(Axis(given, order[axis]))
    if is_batch(found) or (found.ending != "made" and _is_a_width_in_its_place(op, read)):
        return None
    if found.having("windowed") and found.size != found.origin.size:
        return None  # a grid that happens to have shrunk to that size
    data, entry = (None, None) if given.learned else (case.lines.data, case.lines.entry)
    return Diagnosis(
        f"{words.operation(op)} wants {found.size} on axis {axis}, but in "
        f"{shape_text(given.shape)} the {found.size} is on axis {order[axis]}",
        _permuting(order, given.shape),
        [data, case.raised_at, entry, places.feeding(case, given)],
        [f"it reads {read.size} there, which is {words.origin(read)}"],
        repairs=_reordering(given, order),
    )


def _is_a_width_in_its_place(op: Op, read: Trail) -> bool:
    """Whether the axis that was read is another layer's width, laid out as this one expects."""
    if read.last is None or read.ending not in ("made", "merged", "joined"):
        return False
    return op.kind != "window" or read.last.op.kind in ("join", "reshape", "window")


def _has_batch_elsewhere(tensor: Tensor) -> bool:
    return any(is_batch(follow(Axis(tensor, n))) for n in range(1, tensor.ndim))


def _class_axis(case: Case, op: Op, scores: Tensor, target: Tensor) -> Diagnosis | None:
    read = op.get(Loss).class_axis % scores.ndim
    for axis in reversed(range(scores.ndim)):
        wanted = (*target.shape[:read], scores.shape[axis], *target.shape[read:])
        order = shapes.order_between(scores.shape, wanted)
        is_width = follow(Axis(scores, axis)).ending not in ("data", "given") or scores.op is None
        if order is not None and is_width and (axis != read or sorted(order) != list(order)):
            return Diagnosis(
                f"{words.operation(op)} reads axis {read} of {shape_text(scores.shape)} as the "
                f"classes, but the {scores.shape[axis]} classes are on axis {axis}"
                if axis != read
                else f"{case.shown(scores)}, in another order than the target's "
                f"{shape_text(target.shape)}",
                f"on the scores, {_permuting(order, scores.shape)}",
                [case.lines.chosen_loss or case.raised_at, places.definition_of(case, scores)],
                [case.shown(target)],
                repairs=[_permutation(scores, order)],
            )
    return None


def _for_operands(case: Case, left: Tensor, right: Tensor) -> Diagnosis | None:
    if case.scored is not None:
        right, left = case.scored
    elif is_displaced(right) and not is_displaced(left):
        left, right = right, left
    order = shapes.order_between(left.shape, right.shape)
    if order is None or ANY in left.shape:
        return None
    inverse = tuple(map(order.index, range(len(order))))
    made = (places.feeding(case, tensor) for tensor in (left, right))
    # Data that has been cut, or that the other side was made from, has its axes as the code wants.
    is_in_use = left in ancestors(right) or any(op.kind == "index" for op in operations(left))
    either = [_permutation(left, order), _permutation(right, inverse)]
    return Diagnosis(
        f"{case.shown(left)} and {case.shown(right)}: the same sizes in another order",
        f"on {case.name(left)}, {_permuting(order, left.shape)}",
        [None if left.learned or is_in_use else case.lines.data, case.raised_at, *made],
        repairs=either[::-1] if left in ancestors(right) else either,  # a branch before its source
    )


def _transposed_factor(case: Case, left: Tensor, right: Tensor) -> Diagnosis | None:
    if right.ndim < 2 or left.shape[-1] != right.shape[-1] or not (left.fed and right.fed):
        return None
    if len(case.inputs) != 2 or shapes.disagreeing(
        left.shape[:-2], right.shape[:-2], broadcasts=True
    ):
        return None  # that would not mend their leading axes
    return Diagnosis(
        f"{case.shown(left)} and {case.shown(right)}: the second needs transposing",
        f"swap the last two axes of {case.name(right)}",
        [case.raised_at, places.definition_of(case, right)],
        repairs=[repairs.Permute(right, shapes.moving(right.ndim, right.ndim - 1, right.ndim - 2))],
    )


def suspect(case: Case) -> Diagnosis | None:
    """A sequence layer that takes a loader's batch axis for time raises nothing."""
    op, batch = case.op, case.batch
    batch_axis = op.get(LayerCall).batch_axis if op and op.inputs else None
    if op is None or batch_axis is None or not batch.rows or op.inputs[0].ndim != 3:
        return None
    given = op.inputs[0]
    time = follow(Axis(given, 1 - batch_axis))
    if time.ending != "data" or not time.size == time.origin.size == batch.size:
        return None
    # If a sample's own shape holds that size, it may be a length after all.
    in_a_sample = any(batch.size in field.shape for field in batch.rows[0].fields)
    if in_a_sample or batch.size in (1, given.shape[batch_axis]):
        return None
    return Diagnosis(
        f"{words.operation(op)} runs across the {batch.size} samples of the batch, "
        "as if they were a sequence",
        _SET_BATCH_FIRST.format(batch_axis == 1),
        [op.place, *op.at[:1]],
        [f"its input is {shape_text(given.shape)}, and it reads axis {batch_axis} as the batch"],
        repairs=[_other_layout(op, "")],
    )


def _other_layout(op: Op, assumes: str) -> repairs.SetKeyword:
    batch_first = op.get(LayerCall).batch_axis == 1
    return repairs.SetKeyword(op, "batch_first", str(batch_first), assumes=assumes)


def _reordering(tensor: Tensor, order: Shape) -> list[repairs.Repair]:
    moved, shape = _permutation(tensor, order), tuple(tensor.shape[axis] for axis in order)
    return restructuring.redeclaring(tensor, shape[1:], moved.assumes) or [moved]


def _permutation(tensor: Tensor, order: Shape) -> repairs.Permute:
    """A size can fit by chance, so only the usual moves of a channel or class axis are safe."""
    last = tensor.ndim - 1
    usual = (shapes.moving(tensor.ndim, last, 1), shapes.moving(tensor.ndim, 1, last))
    moved = tensor.shape[last if order == usual[0] else 1]
    is_plain = order in usual and last > 1 and tensor.shape[1:].count(moved) == 1
    guess = "" if is_plain else "the axes are out of order, and their sizes do not fit by chance"
    return repairs.Permute(tensor, order, assumes=guess)


def _permuting(order: Shape, shape: Shape) -> str:
    result = shape_text(shape[axis] for axis in order)
    listed = ", ".join(map(str, order))
    return (
        f"reorder the axes to {result} with `permute({listed})`, or `transpose` outside PyTorch. "
        "Do not reshape: that scrambles the values."
    )
