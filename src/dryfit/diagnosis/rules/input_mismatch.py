"""All the data disagrees with the model's input: size, or a missing or extra axis.

The model was written for other data, or a channel, time or batch axis was never added.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import ANY, Op, Tensor
from dryfit.lineage import history

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    model = torch.nn.Conv2d(3, 8, 3)
    for images in DataLoader(torch.rand(16, 1, 12, 12), batch_size=4):
        model(images).mean().backward()
"""
FIX = ("Conv2d(3,", "Conv2d(1,")


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or mismatch.right is None or mismatch.kind == "count":
        return None
    if found := _patch_count(case):
        return found
    against_weight = op.kind == "contract" and not mismatch.right.fed and mismatch.kind == "axes"
    if not mismatch.is_declared and not against_weight:
        return None
    if mismatch.kind == "rank":
        return _rank(case, op, mismatch.left, mismatch.right)
    return _size(case, op, mismatch.left, mismatch.right)


def _patch_count(case: Case) -> Diagnosis | None:
    """An image is cut into more or fewer patches than a table of positions was made for."""
    found = history.patches_against_table(case.sides())
    if found is None:
        return None
    patches, table, side = found
    constant = places.named_number(case, side)
    return Diagnosis(
        f"an input of {side} gives {patches.axis.size} patches, "
        f"but the model has positions for {table.axis.size}",
        "resize the images to the size that the model was built for, or build it for this size",
        [
            constant and constant.place,
            places.data_origin(case, patches.axis.tensor),
            case.raised_at,
        ],
        [f"{trail.axis.size} is {words.origin(trail)}" for trail in (patches, table)],
    )


def _size(case: Case, op: Op, given: Tensor, wanted: Tensor) -> Diagnosis:
    trail, declared = case.pairs[-1]
    size, expected = trail.axis.size, declared.axis.size
    if op.kind == "contract":
        setting = places.origin_setting(case, declared)
    else:
        setting = places.op_setting(case, op, "takes", expected)
    unbatched = op.kind == "window" and case.counts_samples(trail)
    if unbatched:
        return _rank(case, op, given, Tensor((ANY, *wanted.shape), role="declared"))
    data = places.data_origin(case, given)
    if op.get(LayerCall).sized_at_init:
        return _sized_at_init(case, op, given, expected)
    # Where earlier steps passed, the model is right and this data is the stranger.
    passed = case.failure.moment.number > 0
    change_at = (
        [data, *places.entry_stack(case)[:1], setting.place]
        if passed
        else [setting.place, data, setting.used_at]
    )
    return Diagnosis(
        f"{words.operation(op)} expects {expected} on axis {trail.axis.index}, "
        f"but the data is {words.shape(given.shape)}",
        f"bring the data to {expected} there"
        + ("" if passed else f", or {setting.advice(case, size)}"),
        [*change_at, case.raised_at],
        [f"{size} is {words.origin(trail)}", f"the expected shape is {words.shape(wanted.shape)}"],
    )


def _sized_at_init(case: Case, op: Op, given: Tensor, expected: int) -> Diagnosis:
    init = places.init_place(case)
    return Diagnosis(
        f"{words.operation(op)} was initialised for a width of {expected}, "
        f"but the data is {words.shape(given.shape)}",
        "initialise the model on a real batch, or on an example with a last axis of "
        f"{given.shape[-1]}",
        [init, places.data_origin(case, given), *places.entry_stack(case)[:1]],
    )


def _rank(case: Case, op: Op, given: Tensor, wanted: Tensor) -> Diagnosis:
    missing = len(wanted.shape) - len(given.shape)
    dropper = history.axis_dropper(given) if given.learned and missing > 0 else None
    if missing > 0:
        advice = (
            "add the missing axis (batch, channel or time) with `x[None]`, `x[:, "
            "None]` or `x[..., None]`"
        )
    else:
        advice = "remove the extra axis, or fold it into the batch if it holds separate samples"
    feed = case.batch.feed
    if missing == 1 and feed and feed.kind == "tf.data" and feed.batch_size is None:
        advice = "the data set gives single samples: add `.batch(n)` to it"
    if dropper is not None and dropper.get(LayerCall).last_step_only:
        advice = f"pass `return_sequences=True` to {words.operation(dropper)}"
    stated = any(size != ANY for size in wanted.shape)
    if given.learned:
        change_at = [
            places.place_of(dropper) if dropper else places.definition_of(case, given),
            places.place_of(op),
        ]
    else:
        # Where earlier steps passed, the model's declaration is not at fault.
        declares = op.layer and op.layer.kind == "InputLayer" and not case.failure.moment.number
        entry = next(iter(places.entry_stack(case)), None)
        change_at = [
            places.data_origin(case, given),
            places.place_of(op) if declares else entry,
            entry,
        ]
    return Diagnosis(
        f"{words.operation(op)} expects {words.axes(len(wanted.shape))}, "
        f"but gets {len(given.shape)}: {words.shape(given.shape)}",
        advice,
        [*change_at, case.raised_at],
        [
            f"the expected shape is {words.shape(wanted.shape)}" if stated else None,
            f"{words.operation(dropper)} dropped an axis" if dropper else None,
        ],
    )
