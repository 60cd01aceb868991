"""A reshape mixes the batch axis with another axis.

Flattening one side only, or `view(-1, n)` with the wrong `n`, changes the number of rows; at batch
size 1 that can go unnoticed. A reshape that stands in for a transpose raises nothing, and hands
each sample values from the others. dryfit warns of that.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from dryfit.diagnosis import places, words
from dryfit.diagnosis.case import Case
from dryfit.diagnosis.logs.clues import Clues
from dryfit.diagnosis.rule import Cause, Diagnosis, Guess
from dryfit.evidence.graph import Op, Shape
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, Hop, Trail, follow, is_batch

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
    clash = case.clash
    if clash is None or clash.right is None:
        return None
    sides = list(case.sides())
    if clash.kind == "rank" and not clash.is_declared and clash.left.shape and clash.right.shape:
        left, right = follow(Axis(clash.left, 0)), follow(Axis(clash.right, 0))
        sides = [(left, right), (right, left)]
    for side, other in sides:
        hop = _merging(case, side)
        twin = _merging(case, other)
        if hop is not None and (
            twin is None or (hop.relation, twin.relation) == ("regrouped", "merged")
        ):
            return _diagnosis(case, hop, other)
    return None


def _merging(case: Case, trail: Trail) -> Hop | None:
    hop = trail.last
    if (
        hop is None
        or hop.relation not in ("merged", "regrouped")
        or trail.axis.size != hop.after.size
    ):
        return None
    batch = next((part for part in hop.parts if case.counts_samples(follow(part))), None)
    return hop if batch is not None else None


def _diagnosis(case: Case, hop: Hop, other: Trail) -> Diagnosis:
    op, size = hop.op, hop.after.size
    batch = next(part.size for part in hop.parts if case.counts_samples(follow(part)))
    each = math.prod(part.size for part in hop.parts) // batch
    before, after = words.shape(op.inputs[0].shape), words.shape(hop.after.tensor.shape)
    notes = [f"{words.operation(op)} turns {before} into {after}", places.library_note(case, op)]
    if hop.relation == "merged":
        message = (
            f"{words.operation(op)} merges the batch axis: "
            f"{size} is the batch of {batch} times {each}"
        )
        advice = (
            f"keep the batch axis, so that it is [{batch}, {each}], or flatten both sides alike"
        )
        if other.axis.size == each:
            notes.append(f"batch size 1 works because 1 x {each} is {each}, which is what it meets")
    elif len(hop.parts) == 1:
        message = f"{words.operation(op)} folds a batch of {batch} into {size} rows"
        advice = f"unfold the result into {batch} rows again, or fold what it meets in the same way"
    else:
        message = f"{words.operation(op)} turns a batch of {batch} into {size} rows"
        advice = (
            f"reshape to `(x.shape[0], -1)`, and size the next layer for the {each} values of each "
            "sample"
        )
        notes.append(f"each sample has {each} = {words.product(hop.parts[1:])} values")
    if op.library is not None and not words.is_layers_own(op):
        advice = (
            f"use a version of {op.library.name} or a function of your own that keeps the "
            "batch axis"
        )
    width = hop.after.tensor.shape[-1]
    stated = (
        places.op_setting(case, op, "makes", width).place if hop.relation == "regrouped" else None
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


def guess(clues: Clues) -> Iterator[Guess]:
    advice = "keep the batch axis, as in `reshape(x.shape[0], -1)`, or flatten both sides alike"
    flattened = "one side may have been flattened, so that its batch axis is merged with another"
    regrouped = "a reshape such as `view(-1, n)` with the wrong `n` may have changed the rows"
    if weight := _weight_of_flattening(clues):
        yield Guess(weight, flattened, advice)
    if rows := clues.rows:
        grew = clues.is_scoring and rows.left > rows.right and clues.may_be_batch_size(rows.right)
        is_whole = rows.factor and clues.may_be_batch_size(rows.small)
        yield Guess(54 + 20 * grew + 10 * bool(is_whole), regrouped, advice)
    elif clues.problem == "count" and not clues.is_loading:
        yield Guess(33, regrouped, advice)


def _weight_of_flattening(clues: Clues) -> int:
    if clues.is_meeting and (both := clues.short_and_long):
        short, long = both
        merged = {math.prod(long[:n]) for n in range(2, len(long) + 1)} - {long[0]}
        return 90 if short and short[0] in merged else 24
    only = clues.only
    if only is None or not only.factor or only.small == 1:
        return 0
    if clues.kind == "contract":
        one_row = (clues.left or ())[:-1] in ((), (1,)) and only.left > only.right
        return 78 if one_row and clues.may_be_batch_size(only.factor) else 38
    if clues.is_meeting and clues.says(r"(view|reshape)\(-1\)|flatten\(\)|ravel\("):
        return 84
    if clues.rows:
        return 82 if only.large > 64 and not clues.may_be_batch_size(only.large) else 0
    if clues.is_meeting and clues.rank is None and only.axis == 1:
        return 58 if clues.may_be_batch_size(only.factor) else 38
    return 55 if clues.kind == "pairing" else 0


CAUSE = Cause("merged-axes", __doc__, EXAMPLE, FIX, explain, suspect, guess=guess)
