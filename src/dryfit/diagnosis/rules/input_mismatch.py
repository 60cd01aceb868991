"""All the data disagrees with the model's input: size, or a missing or extra axis.

The model was written for other data, or a channel, time or batch axis was never added.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from dryfit.diagnosis import words
from dryfit.diagnosis.logs.case import COLOUR_CHANNELS, LogCase
from dryfit.diagnosis.rule import Cause, Diagnosis, Guess
from dryfit.diagnosis.runs import places
from dryfit.diagnosis.runs.case import Case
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

_OFTEN_FIRST = ("the recurrent layer", "the parameter")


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
    if op.attrs.get("sized_at_init"):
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
    if dropper is not None and dropper.attrs.get("last_step_only"):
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


def guess(case: LogCase) -> Iterator[Guess]:
    only = case.only
    resize = "bring the data to the shape that the model expects, or build the model for the data"
    if case.differs_in_rank and case.kind in ("layer", "signature", "index", "contract"):
        yield Guess(
            62 if case.kind == "index" else 76,
            "the data may lack an axis (batch, channel or time), or have one too many",
            "add or remove that axis where the data is made",
        )
    elif case.colours and case.kind != "batch":
        reason = "all of the images may have another number of channels than the code expects"
        yield Guess(78, reason, resize)
    elif only and case.is_meeting and _are_patch_counts(only.left, only.right) and not case.grid:
        reason = "the images may give more or fewer patches than the model has positions for"
        yield Guess(88 if case.says("pos|embed") else 60, reason, resize)
    elif weight := _weight_of_a_size(case):
        reason = "all of the data may have another size than the model was written for"
        yield Guess(weight, reason, resize)


def _weight_of_a_size(case: LogCase) -> int:
    only = case.only
    if case.kind == "layer" and case.differences:
        unbatched = only and (case.left or ())[:1] == (1,) and only.right in COLOUR_CHANNELS
        comes_first = case.is_models_input or case.operation in _OFTEN_FIRST
        return 80 if comes_first or unbatched else 60
    if case.kind == "contract" and only:
        unflattened = only.left == 1 or only.left**2 in (only.right, only.right // 3)
        # Layers have round widths, and a table has any number of columns.
        are_columns = only.large < 200 and only.left % 8 and only.right % 8 and only.factor != 2
        return 77 if unflattened or are_columns else 61
    if case.kind in ("signature", "window", "reshape", "layer", "contract"):
        return 56 if case.kind == "signature" else 46
    if case.is_meeting and not case.rows:
        return 23 if case.is_scoring else 38
    return 0


def _are_patch_counts(*sizes: int) -> bool:
    """Squares, with or without a class token."""
    squares = ([n - token for n in sizes] for token in (0, 1))
    return any(all(n > 8 and math.isqrt(n) ** 2 == n for n in both) for both in squares)


CAUSE = Cause("input-mismatch", __doc__, EXAMPLE, FIX, explain, guess=guess)
