"""All the data disagrees with the model's input: size, or a missing or extra axis.

The model was written for other data, or a channel, time or batch axis was never added.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.repairs import Repair
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, places, refusals, remedies, restructuring
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import LayerCall
from dryfit.evidence.graph import ANY, Op, Tensor
from dryfit.lineage import history, shapes
from dryfit.wording import shape_text

EXAMPLE = """
    import torch
    from torch.utils.data import DataLoader

    model = torch.nn.Conv2d(3, 8, 3)
    for images in DataLoader(torch.rand(16, 1, 12, 12), batch_size=4):
        model(images).mean().backward()
"""
FIX = ("Conv2d(3,", "Conv2d(1,")

_ADD_AXIS = (
    "add the missing axis (batch, channel or time) with `x[None]`, `x[:, None]` or `x[..., None]`"
)
_REMOVE_AXIS = "remove the extra axis, or fold it into the batch if it holds separate samples"


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or mismatch.right is None or mismatch.kind == "count":
        return _refused(case)
    if found := _patch_count(case):
        return found
    against_weight = op.kind == "contract" and not mismatch.right.fed and mismatch.kind == "axes"
    if not mismatch.is_declared and not against_weight:
        return None
    if mismatch.kind == "rank":
        return _rank(case, op, mismatch.left, mismatch.right)
    return _size(case, op, mismatch.left, mismatch.right)


def _refused(case: Case) -> Diagnosis | None:
    refused = None if case.follows_a_step else refusals.refusal(case)
    if refused is None:
        return None
    stated, data = refused.stated, measures.of_data(case, refused.given)
    resize = f"bring the data to {stated.size.value}"
    own = remedies.resize(case, stated, data.size, f"the data is right; if not, {resize}")
    other = remedies.resize(case, data, stated.size, f"the model is right; if not, {own.help}")
    return Diagnosis(
        f"the model is built for a size of {stated.size.value}, but the data has {refused.given}",
        f"{own.help}, or {resize}",
        [own.place, other.place, case.lines.sizing, case.lines.data],
        repairs=own.repairs + other.repairs,
    )


def _patch_count(case: Case) -> Diagnosis | None:
    """An image is cut into more or fewer patches than a table of positions was made for."""
    found = history.patches_against_table(case.sides())
    if found is None:
        return None
    patches, table, side = found
    stated = remedies.named_place(measures.of_data(case, side))
    return Diagnosis(
        f"an input of {side} gives {patches.size} patches, "
        f"but the model has positions for {table.size}",
        "resize the images to the size that the model was built for, or build it for this size",
        [
            stated,
            places.data_origin(case, patches.tensor),
            remedies.place_of(measures.of_trail(case, table)),
        ],
        [words.size_note(trail) for trail in (patches, table)],
    )


def _size(case: Case, op: Op, given: Tensor, wanted: Tensor) -> Diagnosis:
    trail, declared = case.pairs[-1]
    if op.kind == "window" and case.counts_samples(trail):  # it read the batch as channels
        return _rank(case, op, given, Tensor((ANY, *wanted.shape), role="declared"))
    name, data = words.operation(op), places.data_origin(case, given)
    found = f"but {'gets' if given.learned else 'the data is'} {shape_text(given.shape)}"
    if op.get(LayerCall).sized_at_init:
        return Diagnosis(
            f"{name} was initialised for a width of {declared.size}, {found}",
            "initialise the model on a real batch, or on an example with a last axis of "
            f"{given.shape[-1]}",
            [case.lines.init, data, case.lines.entry],
            repairs=restructuring.initialising(given),
        )
    takes, gives = measures.of_input(case, op, declared), measures.of_trail(case, trail)
    help, repairs = f"bring the data to {declared.size} there", tuple[Repair, ...]()
    if case.follows_a_step:  # so the model is right, and this data is not
        change_at = [data, case.lines.entry, remedies.place_of(takes)]
        if given.learned:
            help = (
                f"keep the data at the size of the earlier steps, or pool to one size before {name}"
            )
            change_at = [data, takes.used_at, case.lines.entry]
    else:
        own = remedies.resize(case, takes, gives.size, f"the data is right; if not, {help}")
        other = remedies.resize(case, gives, takes.size, f"the model is right; if not, {own.help}")
        help, repairs = f"{own.help}, or {help}", own.repairs + other.repairs
        change_at = [own.place, other.place if other.repairs else data, own.used_at, data]
    return Diagnosis(
        f"{name} expects {declared.size} on axis {trail.axis.index}, {found}",
        help,
        change_at,
        [words.size_note(trail), f"the expected shape is {shape_text(wanted.shape)}"],
        repairs=[*restructuring.for_input(case, op, given, wanted.shape), *repairs],
    )


def _rank(case: Case, op: Op, given: Tensor, wanted: Tensor) -> Diagnosis:
    missing, feed, entry = wanted.ndim - given.ndim, case.batch.feed, case.lines.entry
    dropper = history.axis_dropper(given) if given.learned and missing > 0 else None
    if dropper is not None and dropper.get(LayerCall).last_step_only:
        help = f"pass `return_sequences=True` to {words.operation(dropper)}"
    elif missing == 1 and feed and feed.kind == "tf.data" and feed.batch_size is None:
        help = "the data set gives single samples: add `.batch(n)` to it"
    elif missing == 1 and len(axes := shapes.insertions(given.shape, wanted.shape)) == 1:
        index = "..., None" if axes[0] == given.ndim else ":, " * axes[0] + "None"
        help = f"add the missing axis with `{case.text(given) or 'x'}[{index}]`"
    else:
        help = _ADD_AXIS if missing > 0 else _REMOVE_AXIS
    if given.learned:
        change_at = [
            dropper.place if dropper else places.feeding(case, given),
            places.taking(case, given),
            op.place,
        ]
    else:
        # Where earlier steps passed, the model's declaration is not at fault.
        declares = op.layer and op.layer.kind == "InputLayer" and not case.follows_a_step
        change_at = [places.data_origin(case, given), op.place if declares else None, entry]
    is_stated = any(size != ANY for size in wanted.shape)
    return Diagnosis(
        f"{words.operation(op)} expects {words.axes(wanted.ndim)}, "
        f"but gets {given.ndim}: {shape_text(given.shape)}",
        help,
        change_at,
        [
            f"the expected shape is {shape_text(wanted.shape)}" if is_stated else None,
            f"{words.operation(dropper)} dropped an axis" if dropper else None,
        ],
        repairs=list(restructuring.for_input(case, op, given, wanted.shape)),
    )
