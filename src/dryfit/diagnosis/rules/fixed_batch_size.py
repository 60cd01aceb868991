"""Code that assumes one batch size meets another, usually the last batch.

The batch size is written into a reshape, a noise tensor, a hidden state or a queue, and the last
batch of the epoch, or a validation batch, is smaller.
"""

from __future__ import annotations

from dataclasses import replace

from dryfit.diagnosis import advice, repairs, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Join, LayerCall, Reshape
from dryfit.evidence.graph import ANY, Op, Place
from dryfit.lineage.axes import Trail
from dryfit.lineage.history import operations
from dryfit.wording import shape_text

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    BATCH = 16
    model = torch.nn.Linear(8, 1)
    for x in DataLoader(torch.rand(70, 8), batch_size=BATCH):
        real = torch.ones(BATCH, 1)
        torch.nn.functional.binary_cross_entropy_with_logits(model(x), real).backward()
"""
FIX = ("torch.ones(BATCH, 1)", "torch.ones(len(x), 1)")


def explain(case: Case) -> Diagnosis | None:
    if case.op is not None and case.is_about_shapes:
        for rule in (_stacked_results, _in_reshape, _split_evenly, _stale_state, _other_side):
            if found := rule(case, case.op):
                return found
    return None


def _split_evenly(case: Case, op: Op) -> Diagnosis | None:
    """A reshape that cuts each batch into shards or groups, and has done so until now."""
    if case.mismatch is None or case.mismatch.kind != "count" or not case.follows_a_step:
        return None
    given, target = op.inputs[0].shape, op.get(Reshape).target or ()
    if len(target) != len(given) + 1 or target[2:] != given[1:]:
        return None
    if case.failure.stage == "sample":
        return None  # there is no batch yet
    if case.failure.stage == "outside" and ANY not in target:
        return None  # nothing shows that this line has ever run, or that this axis is the batch
    parts = next(size for size in target if size != ANY)
    return Diagnosis(
        f"a batch of {given[0]} cannot be cut into groups by {parts}",
        f"drop the last batch, or pad it to a multiple of {parts}",
        [case.raised_at, case.lines.batching, *case.failure.at[1:]],
        [f"earlier batches were reshaped to {shape_text(target)} without trouble", _leftover(case)],
        repairs=restructuring.dropping(case),
    )


def _stacked_results(case: Case, op: Op) -> Diagnosis | None:
    shapes = [tensor.shape for tensor in op.inputs]
    of_samples = case.failure.stage in ("sample", "batching") or case.failure.files
    if not op.get(Join).stacks or of_samples or len(shapes) < 2 or not all(shapes):
        return None
    full, last = shapes[0], shapes[-1]
    if set(shapes[:-1]) != {full} or last[1:] != full[1:] or last[0] >= full[0]:
        return None
    return Diagnosis(
        f"per-batch results of {full[0]} rows are stacked with the last batch's {last[0]}",
        advice.CONCATENATE,
        [case.raised_at],
        [words.leftover(sum(shape[0] for shape in shapes), full[0])],
        repairs=[repairs.Concatenate(op)],
    )


def _in_reshape(case: Case, failed: Op) -> Diagnosis | None:
    size, usual = case.batch.size, case.batch.usual_size
    if not size or not usual or size == usual:
        return None
    for op in (failed, *operations(*failed.inputs)):
        target = op.get(Reshape).target
        if target and size in op.inputs[0].shape and size not in target:
            if usual in target or (op is failed and target[0] > 0 and target[0] % usual == 0):
                made_at = places.users_line(case, op)
                found = _diagnosis(case, size, usual, words.operation(op), made_at)
                return _reading(found, op, target.index(usual)) if usual in target else found
    return None


def _other_side(case: Case, op: Op) -> Diagnosis | None:
    batch = case.batch
    for side, other in case.sides():
        # Two views of each sample, or its tokens in a row, make both sizes multiples.
        times, left = divmod(side.size, batch.size or side.size or 1)
        is_short = not left and side.size != other.size == times * (batch.usual_size or 0) > 0
        if not (case.counts_samples(side) or is_short):
            continue
        is_full = batch.size == batch.usual_size and side.size > other.size
        if batch.short_size and is_full and case.has_passed and other.ending != "made":
            return _after_a_short_batch(case, side.size, other)
        if is_full and case.has_passed and (cut := other.clipped) and not other.tensor.fed:
            return _not_a_multiple(case, side.size, other, cut.op)
        if is_short or (case.follows_a_step and _is_stated_batch(side, other)):
            return _made_for(case, op, side.size, other)
    return None


def _after_a_short_batch(case: Case, size: int, other: Trail) -> Diagnosis:
    """Full batches have passed this line, so what it keeps between steps has changed since."""
    return Diagnosis(
        f"a batch of {size} meets {other.size} rows, "
        f"after an earlier batch of {case.batch.short_size}",
        f"pass `drop_last=True` to the loader, or let {case.name(other.tensor)} allow for a "
        "short batch",
        [case.lines.batching, case.raised_at],
        [words.size_note(other), _leftover(case)],
        repairs=restructuring.dropping(case),
    )


def _not_a_multiple(case: Case, size: int, other: Trail, cut: Op) -> Diagnosis:
    whole, measure = other.origin.size, measures.of_origin(case, other)
    smaller = remedies.resize(case, measure, whole - other.size, "it may be a little smaller")
    return Diagnosis(
        f"a batch of {size} meets the last {other.size} of {whole} rows",
        f"{smaller.help}, which batches of {size} fill exactly, or wrap round its end",
        [smaller.place, cut.place],
        repairs=smaller.repairs,
    )


def _is_stated_batch(side: Trail, other: Trail) -> bool:
    """Whether the code states a size on the axis where the other side has its batch."""
    mine, theirs = side.axis, other.axis
    stated = other.ending in ("created", "declared") and not other.having("cut")
    aligned = mine.index == theirs.index and mine.tensor.ndim == theirs.tensor.ndim
    return stated and aligned and sorted(mine.tensor.shape) != sorted(theirs.tensor.shape)


def _made_for(case: Case, op: Op, size: int, other: Trail) -> Diagnosis:
    if other.maker is not None and other.ending == "created":
        holder, made_at = words.operation(other.maker), other.maker.place
    elif other.tensor.role == "declared":
        holder, made_at = words.operation(op), measures.of_origin(case, other).used_at
    else:
        holder, made_at = case.name(other.tensor), places.definition_of(case, other.tensor)
    stated, actual, usual = other.size, case.batch.size, case.batch.usual_size
    if actual and usual and size * usual == stated * actual:
        size, stated = actual, usual
    return _read_at_origin(_diagnosis(case, size, stated, holder, made_at), other)


def _stale_state(case: Case, op: Op) -> Diagnosis | None:
    """A recurrent layer is handed a state that was made for another batch."""
    if not op.get(LayerCall).has_state or len(case.pairs) != 1:
        return None
    state, wanted = case.pairs[0]
    if state.tensor is op.inputs[0] or state.axis.index != state.tensor.ndim - 2:
        return None
    if state.size in op.inputs[0].shape[:2] and state.size != case.batch.usual_size:
        return None
    if state.size == case.batch.size:
        return None  # the state is right for the batch, so the layer misreads its input
    made_at = places.definition_of(case, state.tensor)
    # A helper that makes the state is told its size by its caller.
    maker = state.maker or state.origin.tensor.op
    callers = (at for at in (maker.at[1:2] if maker else ()) if at not in case.failure.at)
    found = _diagnosis(case, wanted.size, state.size, "the hidden state", made_at, *callers)
    return _read_at_origin(found, state)


def _diagnosis(
    case: Case, size: int, stated: int, holder: str, made_at: Place | None, *more: Place
) -> Diagnosis:
    dropping = ", or drop the last batch" if size < stated and _leftover(case) else ""
    return Diagnosis(
        f"{holder} is made for a batch of {stated}, but this batch has {size}",
        advice.SIZE_FROM_BATCH + dropping,
        [made_at, case.lines.batching if dropping else None, *more, case.raised_at],
        [_leftover(case)],
        repairs=restructuring.dropping(case) if size < stated else (),
    )


def _read_at_origin(found: Diagnosis, stated: Trail) -> Diagnosis:
    is_written = stated.maker is not None and stated.ending in ("created", "regrouped")
    return (
        _reading(found, stated.maker, stated.origin.index) if stated.maker and is_written else found
    )


def _reading(found: Diagnosis, op: Op, axis: int) -> Diagnosis:
    return replace(found, repairs=[repairs.ReadBatchSize(op, axis), *found.repairs])


def _leftover(case: Case) -> str | None:
    feed, usual = case.batch.feed, case.batch.usual_size
    if feed is None or not feed.length or not usual or feed.length % usual != case.batch.short_size:
        return None
    return words.leftover(feed.length, usual)
