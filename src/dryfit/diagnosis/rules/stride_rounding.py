"""Two grids differ by a little: odd sizes, floor against ceiling, padding.

Pooling an odd size loses a row that upsampling does not bring back, `same` padding rounds up where
`//` rounds down, and an unpadded convolution trims the border. Only some input sizes work.
"""

from __future__ import annotations

import functools

from dryfit.diagnosis import words
from dryfit.diagnosis.rule import Diagnosis
from dryfit.diagnosis.runs import datasets, measures, offenders, regridding, remedies, strides
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.graph import Place
from dryfit.lineage import grids, shapes
from dryfit.lineage.axes import Axis, Trail, follow
from dryfit.lineage.grids import Grids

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
    if found is None or found.stride_factor is not None:
        return _into_patches(case)
    network, start = found.network, found.network.origin.size
    steps, deepest = grids.resizing(network), grids.deepest_stride(network)
    multiples = grids.nearest(start, lambda n: n % deepest == 0 and _works(found, n))
    others = grids.nearest(start, functools.partial(_works, found))
    safe = multiples or others
    trimming = [step for step in steps if grids.is_inexact(step)]
    rounding = [step for step in trimming if grids.factor(step) > 1]
    culprit = next(iter(rounding if multiples else trimming or steps), None)
    # After the first step, the size comes from the data and not from a constant.
    side = measures.of_origin(case, network) if safe and not case.failure.moment.step else None
    assumes = "the input may change its size; if not, round the same way on both sides"
    named = side is not None and any(s.is_number and s.name for s in side.size.written)
    resized = [remedies.resize(case, side, n, assumes) for n in safe[::-1] if side and named]
    sizes = [start, *(step.after.size for step in steps if step.changes_size)]
    notes = [f"along axis {network.axis.index} {words.progression(sizes)}"]
    if culprit and culprit.before:
        name = strides.named(case, [culprit])
        notes.append(f"{name} turns {culprit.before.size} into {culprit.after.size}")
    layer_at = culprit.op.place if culprit else None
    change_at = [resized[0].place, case.raised_at] if resized else [*_padded_at(network), layer_at]
    division = strides.divisor(case, found, found.given_stride) if deepest > 1 else None
    if division and division.used_at:
        where = case.where(division.used_at)
        notes.append(f"the targets' size is divided by {found.given_stride} at {where}")
        change_at.append(division.used_at)
    samples = offenders.by_size(case, network, found.agree_at)
    return Diagnosis(
        _message(found, start, bool(rounding and safe)),
        _advice(resized[0].help if resized else "", safe, deepest if multiples else None),
        [*change_at, case.raised_at, layer_at],
        notes,
        samples,
        case.dataset.complete or not samples,
        repairs=[
            *(repair for remedy in resized for repair in remedy.repairs[:1]),
            *regridding.interpolating(case),
            *regridding.rounding(network, found.other.size),
        ],
    )


def _into_patches(case: Case) -> Diagnosis | None:
    """A grid is cut into patches, and for some samples one side leaves a remainder."""
    mismatch = case.mismatch
    if mismatch is None or mismatch.kind != "count" or mismatch.right is None:
        return None
    given, target = mismatch.left, mismatch.right.shape
    for axis, patch in shapes.uneven_splits(given.shape, target):
        trail = follow(Axis(given, axis))
        every = (follow(Axis(given, n)) for n in range(given.ndim))
        sides = [side for side in every if side.having("windowed")] or [trail]
        found = (offenders.by_size(case, s, functools.partial(_divides, s, patch)) for s in sides)
        if samples := datasets.in_order({sample for side in found for sample in side}):
            multiple = patch * grids.deepest_stride(trail)
            step = measures.of_data(case, multiple // patch)  # to which sides may be rounded now
            coarser = remedies.resize(case, step, multiple, "the samples may be cropped further")
            return Diagnosis(
                f"an input of {trail.origin.size} comes out as {trail.size}, "
                f"which cannot be cut into patches of {patch}",
                f"crop, pad or resize each side of the samples to a multiple of {multiple}",
                [case.lines.sizing, case.lines.data, case.raised_at],
                [case.shown(given)],
                samples,
                case.dataset.complete,
                repairs=coarser.repairs if coarser.place and step.size.written else (),
            )
    return None


def _padded_at(trail: Trail) -> list[Place | None]:
    """Where the borders that were joined to a grid got their size."""
    parts = map(follow, trail.last.parts if trail.last and trail.ending == "joined" else ())
    return [step.op.place for part in parts for step in part.having("cut")[:1]]


def _works(found: Grids, size: int) -> bool:
    return found.agree_at(size) and found.other_size(size) > 0


def _divides(trail: Trail, patch: int, size: int) -> bool:
    return grids.simulate(trail, size) % patch == 0


def _message(found: Grids, start: int, rounded: bool) -> str:
    if rounded and found.other_is_given and found.given_stride > 1:
        ways = ("up", "down") if found.network.size > found.other.size else ("down", "up")
        return (
            f"a size of {start} is rounded {ways[0]} to {found.network.size} by the network, "
            f"and {ways[1]} to {found.other.size} for the targets"
        )
    ours, theirs = words.both_grids(found.pairs)
    partner = "the targets have" if found.other_is_given else "the other side has"
    return f"an input of {start} comes out as {ours}, where {partner} {theirs}"


def _advice(setting: str, safe: list[int], multiple: int | None) -> str:
    if not safe:
        return (
            "no input size works: pad the convolutions so that they keep the size, or crop or "
            "resize one side to the other"
        )
    resize = setting or f"pad or resize the input to {safe[-1]}"
    resize += f" or {safe[0]}" * (len(safe) > 1)
    rule = f" (multiples of {multiple} are safe)" if multiple and multiple > 1 else ""
    return f"{resize}{rule}, or round the same way on both sides"
