"""Two grids differ by a whole factor.

The targets are laid out for one stride and the network shrinks the image by another, or a decoder
upsamples fewer times than its encoder pools.
"""

from __future__ import annotations

from fractions import Fraction

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import places, strides
from dryfit.diagnosis.runs.case import Case
from dryfit.lineage import grids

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
    factor = grids.common_factor((a.axis.size, b.axis.size) for a, b in found.pairs)
    if factor is None:
        return None
    network, other = found.network, found.other
    ours = grids.stride(network)
    theirs = ours * factor if network.axis.size > other.axis.size else ours / factor
    if not strides.strided(network) or (not found.other_is_given and grids.stride(other) == ours):
        return None
    steps = strides.strided(network)
    shrinking = [step for step in steps if grids.factor(step) > 1]
    growing = [step for step in steps if grids.factor(step) < 1]
    division = strides.division_by(case, int(theirs)) if found.other_is_given else None
    partner = "the targets" if found.other_is_given else "the other branch"
    halves = "halve" if all(grids.factor(step) == 2 for step in shrinking) else "shrink"
    advice = f"change the network's strides or upsampling by a factor of {factor}"
    if division is not None and ours.denominator == 1:
        setting = places.constant_setting(division[0], "the stride")
        advice = f"{setting.advice(case, ours)}, or {advice}"
    last = steps[-1]
    own = max(grids.factor(last), 1 / grids.factor(last))
    built = places.op_setting(case, last.op, "stride", int(own))
    adjustable = (
        built.place if built.name.startswith("`") and built.place != built.used_at else None
    )
    return Diagnosis(
        f"the network {_scaling(ours)}, but {partner} by {_amount(theirs, ours)}: "
        f"{found.sizes(0)} against {found.sizes(1)}",
        advice,
        [
            division[0].place if division else adjustable,
            places.place_of(last.op),
            case.raised_at,
            division and division[1],
        ],
        [
            f"the input is {words.grid(a.origin.size for a, _ in found.pairs)}",
            f"{words.counted(len(shrinking), 'layer')} {halves}{'s' * (len(shrinking) == 1)} it: "
            f"{strides.named(case, shrinking)}"
            if shrinking
            else None,
            f"{words.counted(len(growing), 'layer')} enlarge{'s' * (len(growing) == 1)} it: "
            f"{strides.named(case, growing)}"
            if growing
            else None,
        ],
    )


def _after_a_resize(case: Case) -> Diagnosis | None:
    """A resize to a stated size hides the strides before it, but the factor is still plain."""
    factor = grids.common_factor((a.axis.size, b.axis.size) for a, b in case.pairs)
    resized = next((side for side, _ in case.sides() if side.ending == "fixed"), None)
    if resized is None or resized.last is None or factor is None:
        return None
    left, right = (words.grid(pair[n].axis.size for pair in case.pairs) for n in (0, 1))
    return Diagnosis(
        f"a grid of {left} meets one of {right}, a factor of {factor} apart",
        "resize one to the other's size here, with `interpolate` or `resize`",
        [case.raised_at, places.place_of(resized.last.op)],
        [f"{resized.axis.size} is {words.origin(resized)}"],
    )


def _scaling(stride: Fraction) -> str:
    return (
        f"shrinks the input by {stride}" if stride >= 1 else f"enlarges the input by {1 / stride}"
    )


def _amount(stride: Fraction, like: Fraction) -> Fraction:
    return stride if like >= 1 else 1 / stride
