"""Output and target differ by an axis, but broadcasting hides it and the result is wrong.

[N, 1] against [N] gives an N x N table of every output against every target. The loss falls, and
the model learns only the mean. Code that compares all pairs on purpose is not reported.
"""

from __future__ import annotations

from collections.abc import Sequence

from dryfit.diagnosis import repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Lookup, Loss
from dryfit.evidence.graph import Op, Tensor
from dryfit.lineage.axes import Axis, Trail, follow

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    model = torch.nn.Linear(8, 1)
    for x, prices in DataLoader(TensorDataset(torch.rand(60, 8), torch.rand(60)), batch_size=30):
        ((model(x) - prices) ** 2).mean().backward()
"""
FIX = ("model(x) -", "model(x).squeeze(1) -")

_DIFFERENCES = ("sub", "subtract", "rsub")
_SQUARES = ("square", "pow", "integer_pow")
_KEEPS_ITS_ROOT = ("copy", "reshape", "index", "permute", "elementwise")


def suspect(case: Case) -> Diagnosis | None:
    op = case.op
    if op is not None and op.kind == "lookup":
        return _picked_for_all(case, op)
    if op is None or op.kind not in ("elementwise", "loss") or len(op.inputs) != 2:
        return None
    if op.kind == "loss" and not op.get(Loss).broadcasts:
        return None
    return _table_of_pairs(case, op) or _stretched(case, op) or _summed_away(case, op)


def _picked_for_all(case: Case, op: Op) -> Diagnosis | None:
    """`scores[:, picks]` gives every sample every sample's pick."""
    if op.name != "indexing" or op.get(Lookup).table_axis != 1 or op.inputs[1].ndim != 2:
        return None
    picks, scores = op.inputs
    size = scores.shape[0]
    per_sample = picks.shape == (size,) and size != scores.shape[1] and size == case.batch.size
    if size < 2 or not per_sample or not scores.learned or not _is_averaged(case):
        return None
    return Diagnosis(
        f"`[:, picks]` makes a table of {size} x {size} values, "
        f"not one for each of the {size} samples",
        "pick one value in each row, with `gather` or `[arange(n), picks]`",
        [places.users_line(case, op)],
    )


def _summed_away(case: Case, op: Op) -> Diagnosis | None:
    """A sum with no axis leaves one number, which is then scored against every target."""
    total, targets = sorted(op.inputs, key=lambda tensor: tensor.ndim)
    summing = total.op
    if total.shape or summing is None or summing.name not in ("sum", "reduce_sum"):
        return None
    size, summed = case.batch.size, summing.inputs[0]
    if not summed.learned or summed.ndim != 2 or not size or size < 2:
        return None
    if targets.shape != (size,) or summed.shape[0] != size or not _is_squared_error(case, op):
        return None
    return Diagnosis(
        f"one sum over the whole batch is compared with each of {size} targets",
        "sum over axis 1 only, so that each sample keeps its own value",
        [summing.place, places.users_line(case, op)],
        repairs=[repairs.SetKeyword(summing, "axis", "1")],
    )


def _stretched(case: Case, op: Op) -> Diagnosis | None:
    """One output is scored against several targets, or one target against several outputs."""
    first, second = op.inputs
    shapes, rank = [first.shape, second.shape], max(first.ndim, second.ndim)
    if op.get(Loss).lenient:
        shapes = [(*shape, 1)[:rank] for shape in shapes]
    if len(shapes[0]) != len(shapes[1]) or rank < 2 or shapes[0][0] != shapes[1][0]:
        return None
    axis = next((n for n, (a, b) in enumerate(zip(*shapes, strict=True)) if a != b), None)
    if axis is None or min(shapes[0][axis], shapes[1][axis]) != 1:
        return None
    narrow, wide = (first, second) if shapes[0][axis] == 1 else (second, first)
    output = first if op.kind == "loss" else narrow
    head = follow(Axis(output, axis)) if axis < output.ndim else None
    if op.kind == "loss":
        is_fault = first.learned and (second.fed or second.op is None)
    else:
        is_fault = (
            rank == 2 and bool(head and head.ending == "made") and _is_squared_error(case, op)
        )
    if not is_fault:
        return None
    count = wide.shape[axis]
    resized: Sequence[repairs.Repair] = ()
    if head is not None and head.ending == "made":
        goal, guess = count if output is narrow else 1, "the targets are right, and not the head"
        resized = remedies.resize(case, measures.of_trail(case, head), goal, guess).repairs
        resized = restructuring.for_one_column(case, head, resized) if goal == 1 else resized
    return Diagnosis(
        f"{case.shown(narrow)} and {case.shown(wide)}, "
        f"so the loss averages {count} errors for each sample, not 1",
        "make the two shapes equal: change the number of outputs, or reduce the wider side",
        [head.made_at if head else None, case.lines.chosen_loss or op.place],
        [f"{words.operation(op)} repeats the one value {count} times along axis {axis}"],
        repairs=resized,
    )


def _is_squared_error(case: Case, op: Op) -> bool:
    later = (tensor.op for tensor in (case.trace.outputs if case.trace else ()) if tensor.op)
    uses = [use.name for use in later if case.output in use.inputs]
    squared = op.name in _DIFFERENCES and len(uses) == 1 and uses[0] in _SQUARES
    return (squared or op.name == "squared_difference") and _is_averaged(case)


def _column_and_row(op: Op) -> tuple[Tensor, Tensor] | None:
    """The two inputs, if they are [N, 1, ...] and [N, ...] and one depends on weights."""
    row, column = sorted(op.inputs, key=lambda tensor: tensor.ndim)
    if not row.shape or row.shape[0] < 2 or column.shape != (row.shape[0], 1, *row.shape[1:]):
        return None
    return (column, row) if column.learned or row.learned else None


def _table_of_pairs(case: Case, op: Op) -> Diagnosis | None:
    if op.get(Loss).lenient or not (inputs := _column_and_row(op)):
        return None
    column, row = inputs
    down, across, one = follow(Axis(column, 0)), follow(Axis(row, 0)), follow(Axis(column, 1))
    per_sample = any(case.counts_samples(t) or _is_put_together(t) for t in (down, across))
    if not per_sample or "made" in (down.ending, across.ending):
        return None
    is_meant = _is_meant(op, column, row) and not _is_a_weighted_mean(case, op, one)
    if op.kind == "elementwise" and (is_meant or not _is_averaged(case)):
        return None
    name, size = words.operation(op), row.shape[0]
    return Diagnosis(
        f"{case.shown(column)} and {case.shown(row)}, "
        f"so the result averages {size} x {size} pairs, not {size}",
        f"drop the axis of 1 from {case.name(column)} with `squeeze(1)` or `[:, 0]`, "
        f"or add it to {case.name(row)}",
        [places.users_line(case, op), one.made_at],
        [
            f"{name} broadcasts them, which sets each sample against every other sample",
            f"the 1 is {words.origin(one)}",
            places.library_note(case, op),
        ],
        repairs=[repairs.DropAxis(column, 1), repairs.AddAxis(row, 1)],
    )


def _is_put_together(trail: Trail) -> bool:
    """A batch that the script stacked itself, as from a replay buffer, and gave to a layer."""
    in_a_layer = any(s.op.attrs.makes is not None and s.after.index == 0 for s in trail.steps)
    return in_a_layer and trail.ending in ("joined", "stacked")


def _is_meant(op: Op, column: Tensor, row: Tensor) -> bool:
    """Pairwise losses set scores against themselves, or add the axis by hand."""
    if _root(column) is _root(row):
        return True
    one = follow(Axis(column, 1))
    if one.ending != "inserted" or one.maker is None:
        return False
    on_this_line = one.maker.at[:1] == op.at[:1]
    left_over = one.maker.kind == "reduce" and op.name in ("eq", "equal", "add", "radd")
    against_a_target = column.learned != row.learned and (op.name in _DIFFERENCES or left_over)
    return (on_this_line and not left_over) or not against_a_target


def _is_a_weighted_mean(case: Case, op: Op, one: Trail) -> bool:
    """The mean of all products of two vectors is the product of their means, and weighs nothing."""
    later = (tensor for tensor in (case.trace.outputs if case.trace else ()) if tensor.op)
    uses = [use for use in later if use.op and case.output in use.op.inputs]
    is_reduced = bool(uses) and all(u.op and u.op.kind == "reduce" and not u.shape for u in uses)
    is_by_hand = one.maker is not None and one.maker.at[:1] == op.at[:1]
    return op.name in ("mul", "multiply") and is_reduced and not is_by_hand


def _root(tensor: Tensor) -> Tensor:
    """The tensor that this one is only another view or function of."""
    while tensor.op is not None and tensor.op.kind in _KEEPS_ITS_ROOT:
        varying = [given for given in tensor.op.inputs if given.shape]
        if len(varying) != 1:
            break
        tensor = varying[0]
    return tensor


def _is_averaged(case: Case) -> bool:
    """Whether the table ends in one number without meeting a table that was made on purpose."""
    if case.trace is None or case.output is None:
        return False
    table = {case.output}
    shape = case.output.shape
    for tensor in case.trace.outputs:
        op = tensor.op
        if op is None or not table.intersection(op.inputs):
            continue
        if op.kind in ("reduce", "loss") and not tensor.shape:
            return True
        if op.kind not in ("elementwise", "copy", "reduce", "reshape"):
            return False
        others = (given for given in op.inputs if given.shape == shape and given not in table)
        if shape[:1] == shape[1:2] and not all(map(_is_accident, others)):
            return False
        table.add(tensor)
    return False


def _is_accident(table: Tensor) -> bool:
    """Whether another table has the same fault, as the two halves of a cross-entropy do."""
    op = _root(table).op
    if op is None or op.kind != "elementwise" or len(op.inputs) != 2:
        return False
    return (inputs := _column_and_row(op)) is not None and not _is_meant(op, *inputs)
