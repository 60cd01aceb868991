"""How a spatial axis shrinks and grows along its trail."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import accumulate

from dryfit.evidence.attributes import Spatial
from dryfit.lineage import shapes
from dryfit.lineage.axes import AxisStep, Trail, follow, is_batch

_FURTHEST = 512


def resizing(trail: Trail) -> list[AxisStep]:
    """The steps that can change the size, oldest first."""
    return trail.having("windowed", "scaled", "cut")[::-1]


def factor(step: AxisStep) -> Fraction:
    """By how much a step divides the size."""
    if step.relation == "windowed":
        stride = shapes.stride_of(step.op.get(Spatial), step.position)
        return Fraction(1, stride) if step.op.get(Spatial).transposed else Fraction(stride)
    if step.relation == "scaled" and step.before and step.before.size > 0 and step.after.size > 0:
        return Fraction(step.before.size, step.after.size).limit_denominator(16)
    return Fraction(1)


def stride(trail: Trail) -> Fraction:
    """By how much the whole trail divides the size."""
    return math.prod(map(factor, resizing(trail)), start=Fraction(1))


def deepest_stride(trail: Trail) -> int:
    return int(max(accumulate(map(factor, resizing(trail)), operator.mul, initial=Fraction(1))))


def strided(trail: Trail) -> list[AxisStep]:
    return [step for step in resizing(trail) if factor(step) != 1]


def after(step: AxisStep, size: int) -> int:
    """The step's output for another input size."""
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


def is_inexact(step: AxisStep) -> bool:
    """Whether a step's output is not exactly its input divided by its factor."""
    return step.before is not None and step.after.size * factor(step) != step.before.size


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


def unflattened(left: Trail, right: Trail) -> list[tuple[Trail, Trail]]:
    """Two axes, or where both were flattened in the same way, their parts that differ."""
    if left.last and right.last and left.ending == right.ending == "merged":
        mine, theirs = left.last.parts, right.last.parts
        if len(mine) == len(theirs) and is_batch(follow(mine[0])) == is_batch(follow(theirs[0])):
            parts = zip(mine, theirs, strict=True)
            return [(follow(a), follow(b)) for a, b in parts if a.size != b.size]
    return [(left, right)]


def spatial_pairs(pairs: Iterable[tuple[Trail, Trail]]) -> Iterator[tuple[Trail, Trail]]:
    """The pairs of axes that lie on a grid. The side that layers changed most comes first."""
    for pair in (inner for outer in pairs for inner in unflattened(*outer)):
        a, b = sorted(pair, key=lambda trail: -len(resizing(trail)))
        if a.having("windowed", "scaled") and b.ending != "made" and min(a.size, b.size) > 0:
            yield a, b


class Grids:
    """Two grids that disagree, as the pairs from `spatial_pairs`."""

    def __init__(self, pairs: list[tuple[Trail, Trail]]) -> None:
        self.pairs = pairs
        self.network, self.other = network, other = pairs[0]
        # The other side came ready-made, as targets do.
        is_resized = other.having("windowed", "scaled")
        self.other_is_given = not is_resized and other.origin != network.origin

    @property
    def stride_factor(self) -> int | None:
        """The whole factor between the two, where different strides can explain it."""
        strides_differ = self.other_is_given or stride(self.other) != stride(self.network)
        whole = common_factor((a.size, b.size) for a, b in self.pairs)
        return whole if strides_differ and strided(self.network) else None

    @property
    def given_stride(self) -> int:
        """The stride that the ready-made side was laid out for."""
        start, size, own = self.network.origin.size, self.other.size, int(stride(self.network))
        if own > 0 and size in (start // own, -(-start // own)):
            return own
        return round(Fraction(start, size))

    def other_size(self, size: int) -> int:
        """The other side's size, had the input been of this size."""
        if not self.other_is_given:
            return simulate(self.other, size)
        start, given = self.network.origin.size, self.given_stride
        if given < 1:
            return size * round(self.other.size / start)
        if start // given == self.other.size:
            return size // given
        return -(-size // given) if -(-start // given) == self.other.size else self.other.size

    def agree_at(self, size: int) -> bool:
        return simulate(self.network, size) == self.other_size(size)
