"""The input is too small for the stack of convolutions or poolings.

Each unpadded convolution trims the grid and each pooling halves it, until a kernel no longer fits.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import offenders, places
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Spatial
from dryfit.lineage import grids, shapes
from dryfit.lineage.axes import Axis, follow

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
        return _shrunk_to_nothing(case)
    axis, position = mismatch.pairs[0]
    trail = follow(Axis(mismatch.left, axis))
    span, start = shapes.span_of(op.get(Spatial), position), trail.origin.size

    def works(size: int) -> bool:
        reaching = grids.simulate(trail, size)
        return reaching > 0 and shapes.after_window(reaching, op.get(Spatial), position) > 0

    least = grids.nearest(start, works)[-1:]
    constant, declared = places.named_number(case, start), trail.origin.tensor.layer
    larger = (
        f"make the input at least {least[0]} along this axis to get past this layer"
        if least
        else "make the input larger"
    )
    samples = offenders.by_size(case, trail, works)
    sizes = [start, *(step.after.size for step in grids.resizing(trail))]
    given = trail.origin.tensor.shape
    last_axis_fits = op.get(Spatial).channel_axis == len(given) - 1 and works(given[-1])
    may_be_turned = last_axis_fits and len(given) == len(mismatch.left.shape) and not samples
    return Diagnosis(
        f"{words.operation(op)} needs {span} along axis {axis}, and only {trail.axis.size} is left",
        f"{larger}, pad the convolutions, or remove a stage",
        [
            places.data_place(case) if samples else constant and constant.place,
            places.place_of(op),
            *(declared.built_at[:1] if declared else ()),
            case.raised_at,
        ],
        [
            f"the size goes {' -> '.join(map(str, sizes))}"
            if len(sizes) > 1
            else case.shown(mismatch.left),
            f"the input is {words.shape(given)}, and its last axis is read as channels; "
            f"if the channels are the {start}, move them last"
            if may_be_turned
            else None,
        ],
        samples,
        case.dataset.complete or not samples,
        ("axis-order",) if may_be_turned else (),
    )


def _shrunk_to_nothing(case: Case) -> Diagnosis | None:
    """Some frameworks let a window give an empty grid, and fail on what follows."""
    for tensor in case.op.inputs if case.op and case.is_about_shapes else ():
        trail = follow(Axis(tensor, tensor.shape.index(0))) if 0 in tensor.shape else None
        emptying = [step for step in grids.resizing(trail) if step.after.size == 0] if trail else []
        if trail is not None and emptying and emptying[0].relation == "windowed":
            sizes = [trail.origin.size, *(step.after.size for step in grids.resizing(trail))]
            constant = places.named_number(case, trail.origin.size)
            return Diagnosis(
                f"{words.operation(emptying[0].op)} shrinks an input of {sizes[0]} to 0",
                "make the input larger, pad the convolutions, or remove a stage",
                [constant and constant.place, places.place_of(emptying[0].op), case.raised_at],
                [f"the size goes {' -> '.join(map(str, sizes))}"],
            )
    return None
