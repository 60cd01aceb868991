"""How a spatial axis shrinks and grows along its trail."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction

from dryfit.evidence.attributes import Spatial
from dryfit.lineage import shapes
from dryfit.lineage.axes import AxisStep, Trail

_FURTHEST = 512


def resizing(trail: Trail) -> list[AxisStep]:
    """The hops that can change the size, oldest first."""
    return trail.having("windowed", "scaled", "cut")[::-1]


def factor(step: AxisStep) -> Fraction:
    """By how much a hop divides the size."""
    if step.relation == "windowed":
        stride = shapes.stride_of(step.op.get(Spatial), step.position)
        return Fraction(1, stride) if step.op.get(Spatial).transposed else Fraction(stride)
    if step.relation == "scaled" and step.before and step.before.size > 0 and step.after.size > 0:
        return Fraction(step.before.size, step.after.size).limit_denominator(16)
    return Fraction(1)


def stride(trail: Trail) -> Fraction:
    """By how much the whole trail divides the size."""
    total = Fraction(1)
    for step in resizing(trail):
        total *= factor(step)
    return total


def deepest_stride(trail: Trail) -> int:
    deepest = total = Fraction(1)
    for step in resizing(trail):
        total *= factor(step)
        deepest = max(deepest, total)
    return int(deepest)


def after(step: AxisStep, size: int) -> int:
    """The hop's output for another input size."""
    if step.relation == "windowed" and not step.op.get(Spatial).transposed:
        return shapes.after_window(size, step.op.get(Spatial), step.position)
    before = step.before.size if step.before else size
    return step.after.size + int((size - before) / factor(step))


def simulate(trail: Trail, size: int) -> int:
    """The axis's final size had it started at `size`; 0 if it runs out on the way."""
    for step in resizing(trail):
        size = after(step, size)
        if size < 1:
            return 0
    return size


def rounds(step: AxisStep) -> bool:
    """Whether a strided hop left part of its input over, or padded it up."""
    divisor = factor(step)
    if step.before is None or divisor <= 1:
        return False
    return step.after.size * divisor != step.before.size


def common_factor(pairs: Iterable[tuple[int, int]]) -> int | None:
    """The whole factor by which every pair of sizes differs, allowing for rounding."""
    factors = {_whole_factor(min(pair), max(pair)) for pair in pairs}
    return factors.pop() if len(factors) == 1 else None


def _whole_factor(small: int, large: int) -> int | None:
    whole = round(large / small) if small > 0 else 0
    return whole if whole > 1 and abs(large - small * whole) < whole else None


def nearest(size: int, works: Callable[[int], bool]) -> list[int]:
    """The closest sizes below and above that work."""
    below = (n for n in range(size - 1, max(size - _FURTHEST, 0), -1) if works(n))
    above = (n for n in range(size + 1, size + _FURTHEST) if works(n))
    return [n for n in (next(below, None), next(above, None)) if n is not None]
