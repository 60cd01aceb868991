"""A reshape mixes the batch axis with another axis.

Flattening one side only, or `view(-1, n)` with the wrong `n`, changes the number of rows; at batch
size 1 that can go unnoticed. A reshape that is used in place of a transpose raises no error, but
mixes the values of different samples. dryfit warns of that.
"""

from __future__ import annotations

import itertools
import math

from dryfit.diagnosis import advice, repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Shape
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, AxisStep, Trail, follow, is_batch
from dryfit.wording import shape_text

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    data = TensorDataset(torch.rand(32, 10, 4), torch.randint(3, (32, 10)))
    model = torch.nn.Linear(4, 3)
    for x, labels in DataLoader(data, batch_size=8):
        hits = model(x).argmax(-1) == labels.reshape(-1)
"""
FIX = ("labels.reshape(-1)", "labels")


def explain(case: Case) -> Diagnosis | None:
    mismatch, sides = case.mismatch, list(case.sides())
    if mismatch and mismatch.right and mismatch.kind == "rank" and not mismatch.is_declared:
        firsts = [follow(Axis(t, 0)) for t in (mismatch.left, mismatch.right) if t.shape]
        sides = list(itertools.permutations(firsts, 2))
    for side, other in sides:
        step, twin = _merging(case, side), _merging(case, other)
        if step and _merges_alike(step, other.last):
            continue
        if step and (twin is None or (step.relation, twin.relation) == ("regrouped", "merged")):
            return _diagnosis(case, step, other)
    return None


def _merging(case: Case, trail: Trail) -> AxisStep | None:
    """The reshape that set an axis, if the batch axis went into it."""
    step = trail.last
    if (
        step
        and step.relation == "regrouped"
        and trail.size == case.batch.size
        and not trail.axis.index
    ):
        return None  # it has one row for each sample again
    if step and step.relation in ("merged", "regrouped") and trail.size == step.after.size:
        return step if any(case.counts_samples(follow(part)) for part in step.parts) else None
    return None


def _merges_alike(step: AxisStep, other: AxisStep | None) -> bool:
    """Then both sides have merged the batch, even if one's trail does not show it."""
    if other is None or not step.relation == other.relation == "merged":
        return False
    return len(step.parts) == len(other.parts) and step.parts[0].size == other.parts[0].size


def _diagnosis(case: Case, step: AxisStep, other: Trail) -> Diagnosis:
    op, name, size = step.op, words.operation(step.op), step.after.size
    batch = next(part.size for part in step.parts if case.counts_samples(follow(part)))
    each = math.prod(part.size for part in step.parts) // batch
    before, after = shape_text(op.inputs[0].shape), shape_text(step.after.tensor.shape)
    notes = [f"{name} turns {before} into {after}", places.library_note(case, op)]
    if step.relation == "merged":
        message = f"{name} merges the batch axis: {size} is the batch of {batch} times {each}"
        help = f"keep the batch axis, so that it is [{batch}, {each}], or flatten both sides alike"
        if other.size == each:
            notes.append(f"batch size 1 works because 1 x {each} is {each}, which is what it meets")
    elif len(step.parts) == 1:
        message = f"{name} folds a batch of {batch} into {size} rows"
        help = f"unfold the result into {batch} rows again, or fold what it meets in the same way"
    else:
        message = f"{name} turns a batch of {batch} into {size} rows"
        help = "reshape to `(x.shape[0], -1)`, "
        help += f"and size the next layer for the {each} values of each sample"
        notes.append(f"each sample has {each} = {words.product(step.parts[1:])} values")
    if op.library is not None and not op.is_built_in:
        help = advice.OTHER_VERSION.format(op.library.name, "the batch axis")
    change_at = [places.users_line(case, op)]
    if step.relation == "regrouped":
        width = measures.of_op(case, op, "makes", step.after.tensor.shape[-1])
        change_at.append(remedies.place_of(width))
    guess = "each sample should stay one row; if not, reshape what it meets in the same way"
    keeping = repairs.KeepBatchAxis(op, assumes="" if other.size == batch else guess)
    proposed = restructuring.for_rows(case, keeping, each) if step.parts[1:] else []
    return Diagnosis(message, help, change_at, notes, repairs=proposed)


def suspect(case: Case) -> Diagnosis | None:
    op, output = case.op, case.output
    if op is None or output is None or op.kind != "reshape" or not op.inputs or op.library:
        return None
    source = op.inputs[0]
    trails = (follow(Axis(source, n)) for n in range(source.ndim))
    axes = [trail.axis.index for trail in trails if trail.size > 1 and is_batch(trail)]
    if len(axes) != 1 or not _scrambles(source.shape, output.shape, axes[0]):
        return None
    size, before, after = source.shape[axes[0]], shape_text(source.shape), shape_text(output.shape)
    return Diagnosis(
        f"{words.operation(op)} mixes the {size} samples of the batch with each other",
        "move the batch axis with `transpose` or `permute` first, then reshape",
        [op.place],
        [
            f"it turns {before} into {after} by reading the values in order",
            f"the batch was axis {axes[0]}; the new axis of {size} holds values from different "
            "samples",
        ],
        repairs=[
            repairs.PermuteBeforeReshape(op, order)
            for order in _batch_moves(source.shape, output.shape, axes[0])[:1]
        ],
    )


def _batch_moves(before: Shape, after: Shape, axis: int) -> list[Shape]:
    """The moves of the batch axis after which the reshape keeps each sample together."""
    ahead = math.prod(after[: after.index(before[axis])])
    orders = [shapes.moving(len(before), axis, target) for target in range(len(before))]
    return [o for o in orders if math.prod(before[n] for n in o[: o.index(axis)]) == ahead]


def _scrambles(before: Shape, after: Shape, axis: int) -> bool:
    """Whether the batch's size comes out on an axis that does not hold the samples."""
    size = before[axis]
    group = next((g for g in shapes.regroup(before, after) if axis in g[0]), None)
    if group is None or before.count(size) != 1 or len(group[0]) < 2 or len(group[1]) < 2:
        return False
    landed = [n for n in group[1] if after[n] == size]
    start = math.prod(before[:axis])
    if len(landed) != 1 or math.prod(after[: landed[0]]) == start:
        return False
    bounds = [math.prod(after[:n]) for n in range(len(after) + 1)]
    folded = any(
        start % low == 0 and high % (start * size) == 0 for low, high in itertools.pairwise(bounds)
    )
    split = start in bounds and start * size in bounds
    permuted = sorted(n for n in before if n != 1) == sorted(n for n in after if n != 1)
    return permuted or not (folded or split)
