"""Code that assumes one batch size meets another, usually the last batch.

The batch size is written into a reshape, a noise tensor, a hidden state or a queue, and the last
batch of the epoch, or a validation batch, is smaller.
"""

from __future__ import annotations

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Join, LayerCall, Reshape
from dryfit.evidence.graph import ANY, Op, Place
from dryfit.lineage.axes import Trail, ancestors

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
    if case.op is None or not case.is_about_shapes:
        return None
    op = case.op
    return (
        _stacked_results(case, op)
        or _stated_in_reshape(case, op)
        or _split_evenly(case)
        or _other_side(case)
    )


def _split_evenly(case: Case) -> Diagnosis | None:
    """A reshape that cuts each batch into shards or groups, and has done so until now."""
    mismatch = case.mismatch
    if (
        mismatch is None
        or mismatch.kind != "count"
        or mismatch.right is None
        or not case.failure.moment.number
    ):
        return None
    given, target = mismatch.left.shape, mismatch.right.shape
    if len(target) != len(given) + 1 or target[2:] != given[1:]:
        return None
    if case.failure.stage == "outside" and ANY not in target:
        return None  # nothing shows that this line has ever run, or that this axis is the batch
    parts = next(size for size in target if size != ANY)
    return Diagnosis(
        f"a batch of {given[0]} cannot be cut into groups by {parts}",
        f"drop the last batch, or pad it to a multiple of {parts}",
        [case.raised_at, places.batching_place(case), *case.failure.at[1:]],
        [
            f"earlier batches were reshaped to {words.shape(target)} without trouble",
            _leftover(case),
        ],
    )


def _stacked_results(case: Case, op: Op) -> Diagnosis | None:
    shapes = [tensor.shape for tensor in op.inputs]
    if (
        not op.get(Join).stacks
        or len(shapes) < 2
        or not all(shapes)
        or case.failure.stage in ("sample", "batching")
    ):
        return None
    full, last = shapes[0], shapes[-1]
    if (
        set(shapes[:-1]) != {full}
        or last[1:] != full[1:]
        or last[0] >= full[0]
        or case.failure.files
    ):
        return None
    total = sum(shape[0] for shape in shapes)
    return Diagnosis(
        f"per-batch results of {full[0]} rows are stacked with the last batch's {last[0]}",
        "concatenate them (`torch.cat`, `np.concatenate`) rather than stack them",
        [case.raised_at],
        [words.leftover(total, full[0])],
    )


def _stated_in_reshape(case: Case, failed: Op) -> Diagnosis | None:
    size, usual = case.batch.size, case.batch.usual_size
    if not size or not usual or size == usual:
        return None
    earlier = (tensor.op for tensor in ancestors(*failed.inputs))
    for op in filter(None, (failed, *earlier)):
        target = op.get(Reshape).target
        if target and size in op.inputs[0].shape and size not in target:
            stated = next((n for n in target if n > 0 and n % usual == 0), None)
            if usual in target or (op is failed and stated == target[0]):
                return _diagnosis(
                    case, size, usual, words.operation(op), [places.users_line(case, op)]
                )
    return None


def _other_side(case: Case) -> Diagnosis | None:
    batch = case.batch
    if found := _stale_state(case):
        return found
    for side, other in case.sides():
        size, stated = side.axis.size, other.axis.size
        # Two views of each sample, or its tokens in a row, make both sizes multiples.
        times, left = divmod(size, batch.size or size or 1)
        is_short = not left and size != stated == times * (batch.usual_size or 0) > 0
        if not (case.counts_samples(side) or is_short):
            continue
        if batch.short_size and _is_clipped(other):
            return _queue(case, size, stated)
        if is_short or (case.failure.moment.number and _is_stated_batch(side, other)):
            return _made_for(case, size, other)
    return None


def _is_stated_batch(side: Trail, other: Trail) -> bool:
    """Whether the code states a size on the axis where the other side has its batch."""
    mine, theirs = side.axis, other.axis
    stated = other.ending in ("created", "declared") and not other.having("cut")
    aligned = mine.index == theirs.index and len(mine.tensor.shape) == len(theirs.tensor.shape)
    return stated and aligned and sorted(mine.tensor.shape) != sorted(theirs.tensor.shape)


def _made_for(case: Case, size: int, other: Trail) -> Diagnosis:
    tensor, maker = other.axis.tensor, other.last.op if other.last else None
    if maker is not None and other.ending == "created":
        holder, made_at = words.operation(maker), places.place_of(maker)
    elif tensor.role == "declared" and case.op is not None:
        holder, made_at = words.operation(case.op), places.origin_setting(case, other).used_at
    else:
        holder, made_at = case.name(tensor), places.definition_of(case, tensor)
    stated = other.axis.size
    if (
        case.batch.size
        and case.batch.usual_size
        and size * case.batch.usual_size == stated * case.batch.size
    ):
        size, stated = case.batch.size, case.batch.usual_size
    return _diagnosis(case, size, stated, holder, [made_at])


def _stale_state(case: Case) -> Diagnosis | None:
    """A recurrent layer is handed a state that was made for another batch."""
    op, mismatch = case.op, case.mismatch
    if (
        op is None
        or mismatch is None
        or not op.get(LayerCall).has_state
        or mismatch.left is op.inputs[0]
    ):
        return None
    axis = len(mismatch.left.shape) - 2
    if mismatch.right is None or mismatch.pairs != ((axis, axis),):
        return None
    size, stated = mismatch.right.shape[axis], mismatch.left.shape[axis]
    if stated in op.inputs[0].shape[:2] and stated != case.batch.usual_size:
        return None
    if stated == case.batch.size:
        return None  # the state is right for the batch, so the layer misreads its input
    made = places.definition_of(case, mismatch.left)
    return _diagnosis(case, size, stated, "the hidden state", [made])


def _is_clipped(trail: Trail) -> bool:
    return any(step.asked > step.after.size for step in trail.steps)


def _queue(case: Case, size: int, room: int) -> Diagnosis:
    return Diagnosis(
        f"a batch of {size} is written into the last {room} places of a buffer",
        "pass `drop_last=True` to the loader, or let the write wrap round the buffer's end",
        [places.batching_place(case), case.raised_at],
        [
            f"an earlier batch of {case.batch.short_size} moved the position off the multiples of "
            f"{size}",
            _leftover(case),
        ],
    )


def _diagnosis(
    case: Case, size: int, stated: int, holder: str, made_at: list[Place | None]
) -> Diagnosis:
    dropping = ", or drop the last batch" if size < stated and _leftover(case) else ""
    first, *others = made_at
    return Diagnosis(
        f"{holder} is made for a batch of {stated}, but this batch has {size}",
        advice.SIZE_FROM_BATCH + dropping,
        [first, places.batching_place(case) if dropping else None, *others, case.raised_at],
        [_leftover(case)],
    )


def _leftover(case: Case) -> str | None:
    feed, usual = case.batch.feed, case.batch.usual_size
    if feed is None or not feed.length or not usual or feed.length % usual != case.batch.short_size:
        return None
    return words.leftover(feed.length, usual)
