"""A class id, token id or position lies outside the head, table or one-hot depth.

PyTorch raises when it meets the id. `tf.one_hot`, XLA and JAX do not: they give a row of zeros or
a NaN, so the run trains wrongly or fails later on a shape. dryfit warns of those too.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.repairs import TruncateTexts
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import bad_ids, datasets, measures, refusals, remedies
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.measures import Measure
from dryfit.evidence.attributes import Index, Lookup
from dryfit.lineage.axes import AxisStep, Trail
from dryfit.lineage.history import operations, reshape_that_lost_rows
from dryfit.lineage.mismatch import find_mismatch

EXAMPLE = """
    import torch

    CLASSES = 5
    features, labels = torch.rand(64, 8), torch.arange(64) % 5
    labels[41] = 5
    loader = torch.utils.data.DataLoader(list(zip(features, labels)), batch_size=8)
    model = torch.nn.Linear(8, CLASSES)
    for x, y in loader:
        torch.nn.functional.cross_entropy(model(x), y).backward()
"""
FIX = ("CLASSES = 5", "CLASSES = 6")
NEEDS_ALL_SAMPLES = True


def explain(case: Case) -> Diagnosis | None:
    op = case.op
    if op is not None and case.mismatch is not None and case.mismatch.kind == "range":
        if reshape_that_lost_rows(op):
            return None
        if bad_ids.are_positions(op) and (ids := op.id_input.ids):
            return _too_long(case, ids.high + 1, op.attrs.limit, bad_ids.limit_of(case, op))
        return bad_ids.diagnosis(case, op)
    for side, other in case.sides():
        if found := _through_mask(case, side, other) or _clipped_table(case, side, other):
            return found
    refused = refusals.refusal(case)
    if refused is None or not refused.is_a_limit:
        return None
    return _too_long(case, refused.given, refused.stated.size.value, refused.stated)


def _through_mask(case: Case, side: Trail, other: Trail) -> Diagnosis | None:
    """An id beyond a one-hot's depth gives a row of zeros, and a mask made of it drops rows."""
    if side.maker is None or side.ending != "selected":
        return None
    made = operations(side.maker.inputs[-1])
    op = next((op for op in made if op.get(Lookup).one_hot and find_mismatch(op)), None)
    if op is None:
        return None
    lost, total = len(op.id_input.bad_rows), (op.id_input.shape or (1,))[0]
    notes = [
        f"{lost} of the {total} ids are {op.attrs.limit} or more, "
        "so their one-hot rows are all zero",
        f"{words.operation(side.maker)} keeps one row for each 1, which leaves "
        f"{side.size} rows against {other.size}",
    ]
    name = case.name(other.tensor)
    warning = f". Do not mask {name} to match: that hides the error and drops those rows."
    return bad_ids.diagnosis(case, op, notes, warning)


def _clipped_table(case: Case, side: Trail, other: Trail) -> Diagnosis | None:
    """A slice of a position table comes out short, since a slice silently stops at the end."""
    if case.op is None or case.op.kind == "assign" or case.counts_samples(other):
        return None
    for step in side.steps:
        if (
            step.before
            and not step.before.tensor.fed
            and step.asked == other.size > step.after.size
        ):
            cut = next(step.op for step in side.steps if step.op.get(Index).asked)
            if cut.library is None:
                table = measures.of_origin(case, side)
            else:
                table = measures.of_op(case, cut, "limit", side.origin.size)
            if step.before.size - step.after.size >= step.asked:
                return _too_far(case, step, table)
            return _too_long(case, other.size, step.after.size, table)
    return None


def _too_far(case: Case, cut: AxisStep, table: Measure) -> Diagnosis:
    """The slice starts far into the table, so no sample is too long."""
    limit = cut.before.size if cut.before else 0
    start, assumes = limit - cut.after.size, "the position is meant to run on; if not, reset it"
    larger = remedies.resize(case, table, table.size.value + start + cut.asked - limit, assumes)
    return Diagnosis(
        f"a slice of {cut.asked} from position {start} outruns the table of {limit} positions",
        f"start the position from 0 again, or {larger.help} or more",
        [larger.place, cut.op.place, larger.used_at],
        repairs=larger.repairs,
    )


def _too_long(case: Case, length: int, limit: int, table: Measure) -> Diagnosis:
    dataset = case.dataset
    by_key = ([(r, f.shape[0]) for r, f in dataset.fields(key) if f.shape] for key in dataset.keys)
    lengths = next((rows for rows in by_key if any(n == length for _, n in rows)), [])
    long = [(row, n) for row, n in lengths if n > limit]
    longest = max((n for _, n in long), default=length)
    samples = datasets.in_order(datasets.sample(row, f"length {n}") for row, n in long)
    assumes = f"long sequences are to be kept whole; if not, cut them to {limit} items"
    cutting = "the end of a long text may be cut off; if not, make the table longer"
    larger = remedies.resize(case, table, table.size.value + longest - limit, assumes)
    return Diagnosis(
        f"a sequence of {length} outruns the table of {limit} positions",
        f"cut sequences to {limit} items, or {larger.help}",
        [larger.place, case.lines.data, larger.used_at, case.raised_at],
        [f"the longest sample has {longest} items" if long else None],
        samples if len(samples) < len(dataset.rows) else [],
        dataset.complete,
        repairs=[*larger.repairs, TruncateTexts(limit, assumes=cutting)],
    )
