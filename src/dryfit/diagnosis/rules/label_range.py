"""A class id, token id or position lies outside the head, table or one-hot depth.

PyTorch raises when it meets the id. `tf.one_hot`, XLA and JAX do not: they give a row of zeros or
a NaN, so the run trains wrongly or fails later on a shape. dryfit warns of those too.
"""

from __future__ import annotations

from collections.abc import Sequence

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.places import Setting
from dryfit.evidence.attributes import Index, Lookup, Loss
from dryfit.evidence.graph import VOID_IDS, Op, Place
from dryfit.findings import Sample
from dryfit.lineage.axes import Axis, Trail, ancestors, follow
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
    if case.mismatch is not None and case.mismatch.kind == "range" and case.op is not None:
        ids = case.op.id_input
        is_position = not ids.fed and any(t.op and t.op.name == "arange" for t in ancestors(ids))
        if is_position and ids.ids is not None:
            setting = _limit_setting(case, case.op)
            return _too_long(case, ids.ids.high + 1, case.op.attrs.limit, setting)
        return _bad_ids(case, case.op)
    for side, other in case.sides():
        if found := _through_mask(case, side, other) or _clipped_table(case, side, other):
            return found
    return None


def _through_mask(case: Case, side: Trail, other: Trail) -> Diagnosis | None:
    """An id beyond a one-hot's depth gives a row of zeros, and a mask made of it drops rows."""
    if side.last is None or side.ending != "selected":
        return None
    made = (tensor.op for tensor in ancestors(side.last.op.inputs[-1]))
    one_hots = (op for op in made if op and op.get(Lookup).one_hot and find_mismatch(op))
    op = next(one_hots, None)
    if op is None:
        return None
    lost, total = len(op.id_input.bad_rows), (op.id_input.shape or (1,))[0]
    notes = [
        f"{lost} of the {total} ids are {op.attrs.limit} or more, "
        "so their one-hot rows are all zero",
        f"{words.operation(side.last.op)} keeps one row for each 1, which leaves "
        f"{side.axis.size} rows against {other.axis.size}",
    ]
    warning = (
        f" Do not mask {case.name(other.axis.tensor)} to match: "
        "that hides the error and drops those rows."
    )
    return _bad_ids(case, op, notes, warning)


def _clipped_table(case: Case, side: Trail, other: Trail) -> Diagnosis | None:
    """A slice of a position table comes out short, since slices stop at the end without a word."""
    for step in side.steps:
        is_table = step.before is not None and not step.before.tensor.fed
        if (
            is_table
            and step.asked == other.axis.size > step.after.size
            and not case.counts_samples(other)
        ):
            if case.op is not None and case.op.kind != "assign":
                return _too_long(case, other.axis.size, step.after.size, _table_setting(case, side))
    return None


def _table_setting(case: Case, side: Trail) -> Setting:
    cut = next(step for step in side.steps if step.op.get(Index).asked)
    if cut.op.library is not None:
        return places.op_setting(case, cut.op, "limit", side.origin.size)
    return places.origin_setting(case, side)


def _too_long(case: Case, length: int, limit: int, setting: Setting) -> Diagnosis:
    dataset = case.dataset
    lengths = {
        key: [(row, f.shape[0]) for row, f in dataset.fields(key) if f.shape]
        for key in dataset.keys
    }
    key = next((k for k, rows in lengths.items() if any(n == length for _, n in rows)), None)
    long = [(row, n) for row, n in lengths.get(key or "", []) if n > limit]
    longest = max((n for _, n in long), default=length)
    everyone = len(long) == len(dataset.rows)
    return Diagnosis(
        f"a sequence of {length} outruns the table of {limit} positions",
        f"cut sequences to {limit} items, or {setting.advice(case, longest)}",
        [setting.place, places.data_place(case), setting.used_at, case.raised_at],
        [f"the longest sample has {longest} items" if long else None],
        [] if everyone else datasets.in_order(datasets.sample(r, f"length {n}") for r, n in long),
        dataset.complete,
    )


def _limit_setting(case: Case, op: Op) -> Setting:
    limit = op.attrs.limit
    table = op.inputs[0 if op.kind == "loss" else -1]
    axis = op.get(Loss).class_axis if op.kind == "loss" else op.get(Lookup).table_axis
    if axis is not None and table.shape:
        trail = follow(Axis(table, axis % len(table.shape)))
        if trail.ending in ("made", "created"):
            return places.origin_setting(case, trail)
    return places.op_setting(case, op, "limit", limit)


def _bad_ids(case: Case, op: Op, notes: Sequence[str] = (), warning: str = "") -> Diagnosis:
    limit, allowed = op.attrs.limit, op.attrs.allowed
    if not case.failure.error:
        allowed += VOID_IDS
    samples, bad, complete = offenders.with_bad_ids(case, op.id_input, limit, allowed)
    worst = bad[-1] if bad[-1] >= limit else bad[0]
    setting, noun = _limit_setting(case, op), "id" if op.attrs.makes is not None else "class id"
    if op.get(Lookup).one_hot:
        holder = f"a one-hot of depth {limit}"
    elif op.kind == "loss" or op.get(Lookup).table_axis:
        holder = f"an output of {limit} classes"
    else:
        holder = f"a table of {limit} rows"
    advice, change_at = _remedy(case, op, bad, setting, samples)
    silent = "nothing is raised, but these ids are not trained as the classes that they name"
    return Diagnosis(
        f"{noun} {worst} does not fit {holder}",
        advice + "." * bool(warning) + warning,
        change_at,
        [
            *notes,
            f"{words.operation(op)} takes ids from 0 to {limit - 1}, "
            f"and the data has {'ids up to' if worst > 0 else 'id'} {worst}",
            None if case.failure.error else silent,
        ],
        samples,
        complete,
        explains=op,
    )


def _remedy(
    case: Case, op: Op, bad: list[int], setting: Setting, samples: Sequence[Sample]
) -> tuple[str, list[Place | None]]:
    limit, here, data = op.attrs.limit, places.users_line(case, op), places.data_place(case)
    if set(bad) <= set(VOID_IDS) and limit != bad[-1]:
        option = "ignore_class" if op.get(Loss).lenient else "ignore_index"
        skip = (
            f"pass `{option}={bad[-1]}` to the loss"
            if op.kind == "loss"
            else "mask those positions"
        )
        advice = (
            f"if {bad[-1]} means no label, {skip}; if it is a class, map it onto 0..{limit - 1}"
        )
        built = op.layer.built_at[:1] if op.layer and op.layer.kind.endswith("Loss") else ()
        return advice, [*built, places.chosen_place(case) or here, data, setting.place]
    if bad[0] < 0:
        return f"map the ids onto 0..{limit - 1}", [data, here]
    lows = [f.ids.low for _, f in case.dataset.fields(op.id_input.source) if f.ids]
    if bad == [limit] and len(lows) > 2 * limit and min(lows) == 1:
        advice = (
            f"the ids run from 1 to {limit}: subtract 1 from them, "
            f"or {setting.advice(case, limit + 1)}"
        )
        return advice, [data or here, setting.place, setting.used_at]
    advice = f"{setting.advice(case, bad[-1] + 1)}, or map the ids onto 0..{limit - 1}"
    return advice, [*setting.places, data if samples else None, here]
