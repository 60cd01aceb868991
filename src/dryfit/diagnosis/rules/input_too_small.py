"""The input is too small for the stack of convolutions or poolings.

Each unpadded convolution trims the grid and each pooling halves it, until a kernel no longer fits.
"""

from __future__ import annotations

from dryfit.diagnosis import advice, words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, offenders, regridding, remedies
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Spatial
from dryfit.lineage import grids, shapes
from dryfit.lineage.axes import Axis, Trail, follow
from dryfit.wording import shape_text

EXAMPLE = """
    import torch
    from torch import nn

    SIDE = 12
    stages = [nn.Sequential(nn.Conv2d(3, 3, 3), nn.MaxPool2d(2)) for _ in range(3)]
    nn.Sequential(*stages)(torch.rand(4, 3, SIDE, SIDE)).mean().backward()
"""
FIX = ("SIDE = 12", "SIDE = 22")


def explain(case: Case) -> Diagnosis | None:
    op, mismatch = case.op, case.mismatch
    if op is None or mismatch is None or mismatch.kind != "window":
        return _shrunk_to_nothing(case) if case.is_about_shapes else None
    (axis, position), window = mismatch.pairs[0], op.get(Spatial)
    trail = follow(Axis(mismatch.left, axis))
    given, start, sizes = trail.origin.tensor, trail.origin.size, _sizes(trail)

    def works(size: int) -> bool:
        reaching = grids.simulate(trail, size)
        return reaching > 0 and shapes.after_window(reaching, window, position) > 0

    least = grids.nearest(start, works)
    larger = f"at least {least[-1]} along this axis to get past this layer" if least else "larger"
    samples, side = offenders.by_size(case, trail, works), measures.of_origin(case, trail)
    assumes = "the model is right; if the input is, pad the convolutions or remove a stage"
    enlarged = remedies.resize(case, side, least[-1], assumes) if least and not samples else None
    notes = [words.progression(sizes) if len(sizes) > 1 else case.shown(trail.tensor)]
    last_axis_fits = window.channel_axis == given.ndim - 1 and works(given.shape[-1])
    may_be_reordered = last_axis_fits and given.ndim == trail.tensor.ndim and not samples
    if may_be_reordered:
        notes.append(
            f"the input is {shape_text(given.shape)}, and its last axis is read as channels; "
            f"if the channels are the {start}, move them last"
        )
    needed = shapes.span_of(window, position)
    kernel = remedies.named_place(measures.of_op(case, op, "kernel", needed))
    declared_at = given.layer.built_at[:1] if given.layer else ()
    return Diagnosis(
        f"{words.operation(op)} needs {needed} along axis {axis}, and only {trail.size} is left",
        advice.ENLARGE_INPUT.replace("larger", larger),
        [
            case.lines.data if samples else remedies.named_place(side),
            kernel,
            op.place,
            *declared_at,
        ],
        notes,
        samples,
        case.dataset.complete or not samples,
        ("axis-order",) if may_be_reordered else (),
        repairs=[*(enlarged.repairs if enlarged else ()), *regridding.keeping_size(trail, op)],
    )


def _sizes(trail: Trail) -> list[int]:
    return [
        trail.origin.size,
        *(step.after.size for step in grids.resizing(trail) if step.changes_size),
    ]


def _shrunk_to_nothing(case: Case) -> Diagnosis | None:
    """Some frameworks let a window give an empty grid, and fail on what follows."""
    for trail in (follow(Axis(t, t.shape.index(0))) for t in case.inputs if 0 in t.shape):
        emptying = next((step for step in grids.resizing(trail) if step.after.size == 0), None)
        if emptying is not None and emptying.relation == "windowed":
            stated = remedies.named_place(measures.of_origin(case, trail))
            return Diagnosis(
                f"{words.operation(emptying.op)} shrinks an input of {trail.origin.size} to 0",
                advice.ENLARGE_INPUT,
                [stated, emptying.op.place, case.raised_at],
                [words.progression(_sizes(trail))],
            )
    return None
