"""Two grids differ by a little: odd sizes, floor against ceiling, padding.

Pooling an odd size loses a row that upsampling does not bring back, `same` padding rounds up where
`//` rounds down, and an unpadded convolution trims the border. Only some input sizes work.
"""

from __future__ import annotations

from collections.abc import Callable

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.rules import stride_mismatch
from dryfit.diagnosis.runs import offenders, places, strides
from dryfit.diagnosis.runs.case import Case
from dryfit.diagnosis.runs.strides import Grids
from dryfit.evidence.graph import Place
from dryfit.lineage import grids
from dryfit.lineage.axes import AxisStep
from dryfit.source.flow import Constant

EXAMPLE = """
    import torch
    from torch import nn

    SIDE = 30
    down = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.MaxPool2d(2), nn.MaxPool2d(2))
    model = nn.Sequential(down, nn.Upsample(scale_factor=4))
    images = torch.rand(2, 3, SIDE, SIDE)
    (model(images) - images).abs().mean().backward()
"""
FIX = ("SIDE = 30", "SIDE = 32")


def explain(case: Case) -> Diagnosis | None:
    found = strides.grids_of(case)
    if found is None or stride_mismatch.explain(case) is not None:
        return None
    network = found.network
    start, deepest = network.origin.size, grids.deepest_stride(network)
    other_size = _other_size(found)
    safe = grids.nearest(
        start, lambda n: n % deepest == 0 and grids.simulate(network, n) == other_size(n)
    )
    multiples = bool(safe)
    safe = safe or grids.nearest(start, lambda n: grids.simulate(network, n) == other_size(n) > 0)
    rounding = [step for step in strides.strided(network) if grids.rounds(step)]
    trimming = [step for step in grids.resizing(network) if _trims(step)]
    culprit = (rounding if multiples else trimming or rounding or grids.resizing(network))[:1]
    varies = bool(case.failure.moment.step)
    constant = places.named_number(case, start) if safe and not varies else None
    division = (
        strides.division_by(case, strides.given_stride(found)) if found.other_is_given else None
    )
    layer_at = places.place_of(culprit[0].op) if culprit else None
    samples = offenders.by_size(
        case, network, lambda n: grids.simulate(network, n) == other_size(n)
    )
    return Diagnosis(
        _message(found, start, bool(rounding) and bool(safe)),
        _advice(case, constant, safe, deepest if multiples else None),
        [
            constant and constant.place,
            case.raised_at if constant else layer_at,
            division and division[1],
            case.raised_at,
            layer_at,
        ],
        _notes(case, found, culprit, division),
        samples,
        case.dataset.complete or not samples,
    )


def _other_size(found: Grids) -> Callable[[int], int]:
    """The other side's size for any input size."""
    start, other = found.network.origin.size, found.other
    if not found.other_is_given:
        return lambda size: grids.simulate(other, size)
    stride = strides.given_stride(found)
    if stride < 1:
        return lambda size: size * round(other.axis.size / start)
    if start // stride == other.axis.size:
        return lambda size: size // stride
    if -(-start // stride) == other.axis.size:
        return lambda size: -(-size // stride)
    return lambda _: other.axis.size


def _trims(step: AxisStep) -> bool:
    if step.before is None:
        return False
    return step.after.size != step.before.size / grids.factor(step)


def _message(found: Grids, start: int, rounded: bool) -> str:
    ours, theirs = found.network.axis.size, found.other.axis.size
    if rounded and found.other_is_given and strides.given_stride(found) > 1:
        ways = ("up", "down") if ours > theirs else ("down", "up")
        return (
            f"a size of {start} is rounded {ways[0]} to {ours} by the network, "
            f"and {ways[1]} to {theirs} for the targets"
        )
    partner = "the targets have" if found.other_is_given else "the other side has"
    return f"an input of {start} comes out as {found.sizes(0)}, where {partner} {found.sizes(1)}"


def _advice(case: Case, constant: Constant | None, safe: list[int], multiple: int | None) -> str:
    if not safe:
        return (
            "no input size works: pad the convolutions so that they keep the size, or crop or "
            "resize one side to the other"
        )
    sizes = words.listed(safe[::-1], "or")
    resize = (
        places.constant_setting(constant).advice(case, sizes)
        if constant
        else f"pad or resize the input to {sizes}"
    )
    rule = f" (multiples of {multiple} are safe)" if multiple else ""
    return f"{resize}{rule}, or round the same way on both sides"


def _notes(
    case: Case, found: Grids, culprit: list[AxisStep], division: tuple[object, Place] | None
) -> list[str | None]:
    network = found.network
    changes = [
        step
        for step in grids.resizing(network)
        if step.before and step.before.size != step.after.size
    ]
    sizes = [network.origin.size, *(step.after.size for step in changes)]
    first = culprit[0] if culprit else None
    return [
        f"along axis {network.axis.index} the size goes {' -> '.join(map(str, sizes))}",
        f"{strides.named(case, culprit)} turns {first.before.size} into {first.after.size}"
        if first and first.before
        else None,
        f"the targets' size is divided by {strides.given_stride(found)} at "
        f"{case.where(division[1])}"
        if division
        else None,
    ]
