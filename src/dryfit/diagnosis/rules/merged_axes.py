"""A reshape mixes the batch axis with another axis.

Flattening one side only, or `view(-1, n)` with the wrong `n`, changes the number of rows; at batch
size 1 that can go unnoticed. A reshape that stands in for a transpose raises nothing, and hands
each sample values from the others. dryfit warns of that.
"""

from __future__ import annotations

import itertools
import math

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Op, Shape
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, AxisStep, Trail, follow, is_batch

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
    mismatch = case.mismatch
    if mismatch is None or mismatch.right is None:
        return None
    sides = list(case.sides())
    if (
        mismatch.kind == "rank"
        and not mismatch.is_declared
        and mismatch.left.shape
        and mismatch.right.shape
    ):
        left, right = follow(Axis(mismatch.left, 0)), follow(Axis(mismatch.right, 0))
        sides = [(left, right), (right, left)]
    for side, other in sides:
        step = _merging(case, side)
        twin = _merging(case, other)
        if step is not None and (
            twin is None or (step.relation, twin.relation) == ("regrouped", "merged")
        ):
            return _diagnosis(case, step, other)
    return None


def _merging(case: Case, trail: Trail) -> AxisStep | None:
    step = trail.last
    if (
        step is None
        or step.relation not in ("merged", "regrouped")
        or trail.axis.size != step.after.size
    ):
        return None
    batch = next((part for part in step.parts if case.counts_samples(follow(part))), None)
    return step if batch is not None else None


def _diagnosis(case: Case, step: AxisStep, other: Trail) -> Diagnosis:
    op, size = step.op, step.after.size
    batch = next(part.size for part in step.parts if case.counts_samples(follow(part)))
    each = math.prod(part.size for part in step.parts) // batch
    before, after = words.shape(op.inputs[0].shape), words.shape(step.after.tensor.shape)
    notes = [f"{words.operation(op)} turns {before} into {after}", places.library_note(case, op)]
    if step.relation == "merged":
        message = (
            f"{words.operation(op)} merges the batch axis: "
            f"{size} is the batch of {batch} times {each}"
        )
        advice = (
            f"keep the batch axis, so that it is [{batch}, {each}], or flatten both sides alike"
        )
        if other.axis.size == each:
            notes.append(f"batch size 1 works because 1 x {each} is {each}, which is what it meets")
    elif len(step.parts) == 1:
        message = f"{words.operation(op)} folds a batch of {batch} into {size} rows"
        advice = f"unfold the result into {batch} rows again, or fold what it meets in the same way"
    else:
        message = f"{words.operation(op)} turns a batch of {batch} into {size} rows"
        advice = (
            f"reshape to `(x.shape[0], -1)`, and size the next layer for the {each} values of each "
            "sample"
        )
        notes.append(f"each sample has {each} = {words.product(step.parts[1:])} values")
    if op.library is not None and not words.is_layers_own(op):
        advice = (
            f"use a version of {op.library.name} or a function of your own that keeps the "
            "batch axis"
        )
    width = step.after.tensor.shape[-1]
    stated = (
        places.op_setting(case, op, "makes", width).place if step.relation == "regrouped" else None
    )
    return Diagnosis(message, advice, [places.users_line(case, op), stated, case.raised_at], notes)


def suspect(case: Case) -> Diagnosis | None:
    op, output = case.op, case.output
    if op is None or output is None or op.kind != "reshape" or not op.inputs or op.library:
        return None
    source = op.inputs[0]
    batches = [
        n
        for n in range(len(source.shape))
        if source.shape[n] > 1 and is_batch(follow(Axis(source, n)))
    ]
    if len(batches) != 1 or not _scrambles(source.shape, output.shape, batches[0]):
        return None
    return _scrambled(op, source.shape, output.shape, batches[0])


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


def _scrambled(op: Op, before: Shape, after: Shape, axis: int) -> Diagnosis:
    size = before[axis]
    return Diagnosis(
        f"{words.operation(op)} mixes the {size} samples of the batch with each other",
        "move the batch axis with `transpose` or `permute` first, then reshape",
        [places.place_of(op)],
        [
            f"it turns {words.shape(before)} into {words.shape(after)} by reading the values "
            "in order",
            f"the batch was axis {axis}; the new axis of {size} holds values from different "
            "samples",
        ],
    )
