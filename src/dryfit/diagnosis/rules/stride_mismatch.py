"""Two grids differ by a whole factor.

A grid is the height and width of an image or feature map. The targets are made for one stride and
the network shrinks the image by another, or a decoder upsamples fewer times than its encoder
pools.
"""

from __future__ import annotations

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import measures, regridding, remedies, strides
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Place
from dryfit.lineage import grids
from dryfit.lineage.axes import AxisStep
from dryfit.wording import counted

EXAMPLE = """
    import torch
    from torch import nn

    STRIDE = 4
    model = nn.Sequential(*[nn.Conv2d(3, 3, 3, stride=2, padding=1) for _ in range(3)])
    images = torch.rand(2, 3, 64, 64)
    heatmaps = torch.rand(2, 3, 64 // STRIDE, 64 // STRIDE)
    ((model(images) - heatmaps) ** 2).mean().backward()
"""
FIX = ("STRIDE = 4", "STRIDE = 8")


def explain(case: Case) -> Diagnosis | None:
    found = strides.grids_of(case)
    if found is None:
        return _after_a_resize(case)
    if (factor := found.stride_factor) is None:
        return None
    ours, steps = grids.stride(found.network), grids.strided(found.network)
    theirs = ours * factor if found.network.size > found.other.size else ours / factor
    division = strides.divisor(case, found, int(theirs))
    help, remedy = f"change the network's strides or upsampling by a factor of {factor}", None
    if division is not None and ours.denominator == 1:
        remedy = remedies.resize(case, division, int(ours), f"the network is right; if not, {help}")
        help = f"{remedy.help}, or {help}"
    verb, a, b = ("shrinks", ours, theirs) if ours >= 1 else ("enlarges", 1 / ours, 1 / theirs)
    partner = "the targets" if found.other_is_given else "the other branch"
    stride_at = remedies.place_of(division) if division else _named_stride(case, steps[-1])
    return Diagnosis(
        f"the network {verb} the input by {a}, but {partner} by {b}: "
        f"{' against '.join(words.both_grids(found.pairs))}",
        help,
        [stride_at, steps[-1].op.place, case.raised_at, division and division.used_at],
        [
            f"the input is {words.grid(trail.origin.size for trail, _ in found.pairs)}",
            _layers_note(case, [step for step in steps if grids.factor(step) > 1], "shrink"),
            _layers_note(case, [step for step in steps if grids.factor(step) < 1], "enlarge"),
        ],
        repairs=remedy.repairs if remedy and remedy.repairs else regridding.enlarging(case),
    )


def _named_stride(case: Case, step: AxisStep) -> Place | None:
    """Where a layer's stride is set, if that is a named value on another line."""
    own = max(grids.factor(step), 1 / grids.factor(step))
    place = remedies.named_place(measures.of_op(case, step.op, "stride", int(own)))
    return place if place != step.op.place else None


def _layers_note(case: Case, steps: list[AxisStep], verb: str) -> str | None:
    verb = "halve" if all(grids.factor(step) == 2 for step in steps) else verb
    subject = counted(len(steps), f"layer {verb}s", f"layers {verb}")
    return f"{subject} it: {strides.named(case, steps)}" if steps else None


def _after_a_resize(case: Case) -> Diagnosis | None:
    """A resize to a stated size hides the strides before it, but the factor still shows."""
    factor = grids.common_factor((a.size, b.size) for a, b in case.pairs)
    resized = next((side for side, _ in case.sides() if side.ending == "fixed"), None)
    if resized is None or factor is None:
        return None
    left, right = words.both_grids(case.pairs)
    return Diagnosis(
        f"a grid of {left} meets one of {right}, a factor of {factor} apart",
        "resize one to the other's size here, with `interpolate` or `resize`",
        [case.raised_at, resized.made_at],
        [words.size_note(resized)],
        repairs=regridding.enlarging(case),
    )
