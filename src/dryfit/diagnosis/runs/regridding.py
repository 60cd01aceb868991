"""The repairs that make two grids agree by changing the layers, and not the input's size."""

from __future__ import annotations

from collections.abc import Iterator

from dryfit.diagnosis import repairs
from dryfit.diagnosis.repairs import Repair
from dryfit.diagnosis.runs.case import Case
from dryfit.evidence.attributes import Spatial
from dryfit.evidence.graph import Op
from dryfit.lineage import shapes
from dryfit.lineage.axes import Trail


def rounding(trail: Trail, size: int) -> Iterator[Repair]:
    """Have the windows along a trail round or pad the other way, so that it may end at `size`."""
    grows, pools = trail.size < size, []
    if grows:
        yield from keeping_size(trail)
    for step in trail.having("windowed"):
        window = step.op.get(Spatial)
        is_uneven = step.before and step.before.size % shapes.stride_of(window, step.position)
        if "pool" in step.op.name.lower() and is_uneven:
            padding = ("padding", '"same"' if grows else '"valid"')
            keyword = padding if isinstance(window.padding, str) else ("ceil_mode", str(grows))
            pools.append(repairs.SetKeyword(step.op, *keyword))
        elif window.transposed and grows and step.before:
            stride = shapes.stride_of(window, step.position)
            if 0 < (gap := step.before.size * stride - step.after.size) < stride:
                pools.append(repairs.SetKeyword(step.op, "output_padding", str(gap)))
    if pools:
        guess = "those layers may round the other way; if not, change the input's size"
        yield repairs.Together(tuple(pools), assumes=guess)


def interpolating(case: Case) -> Iterator[Repair]:
    """Where a skip connection meets a grid that was pooled and enlarged again."""
    for side, other in case.sides():
        is_enlarged = any(s.before and s.before.size < s.after.size for s in side.steps)
        is_short = 0 < other.size - side.size <= other.size // 4
        if is_enlarged and is_short and other.tensor.learned:
            guess = "the enlarged grid may be stretched to fit; if not, change the input's size"
            yield repairs.ResizeGrid(side.tensor, other.tensor, assumes=guess)
            return


def enlarging(case: Case) -> list[Repair]:
    """Where the output is a coarser grid than the target."""
    if case.scored is None or not 3 <= case.scored[1].ndim <= case.scored[0].ndim:
        return []
    scores, target = case.scored
    guess = "the output may be enlarged to the target's size; if not, change the strides"
    is_coarser = scores.shape[-1] < target.shape[-1]
    return [repairs.ResizeGrid(scores, target, assumes=guess)] if is_coarser else []


def keeping_size(trail: Trail, *later: Op) -> Iterator[Repair]:
    """Pad each convolution that trims the grid."""
    trimming = (step.op for step in trail.having("windowed") if step.changes_size)
    padded = tuple(
        repairs.SetKeyword(op, "padding", '"same"')
        for op in (*later, *trimming)
        if "conv" in op.name.lower() and not op.get(Spatial).transposed
        if set(op.get(Spatial).stride) <= {1}
    )
    if padded:
        guess = "the convolutions may be padded; if not, change the input's size"
        yield repairs.Together(padded, assumes=guess)
