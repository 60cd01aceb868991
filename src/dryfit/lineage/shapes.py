"""Arithmetic on shapes."""

from __future__ import annotations

import itertools
import math

from dryfit.evidence.attributes import Spatial
from dryfit.evidence.graph import ANY, Shape

_UNKNOWN = 1_000_003  # a prime that stands for an unknown size in products

Group = tuple[tuple[int, ...], tuple[int, ...]]


def regroup(before: Shape, after: Shape) -> list[Group]:
    """Pair runs of axes that hold the same elements on both sides of a reshape.

    Axes of size 1 belong to no run. Shapes of different counts give no groups.
    """
    old = [(axis, _UNKNOWN if n == ANY else n) for axis, n in enumerate(before) if n != 1]
    new = [(axis, _UNKNOWN if n == ANY else n) for axis, n in enumerate(after) if n != 1]
    if 0 in before or math.prod(n for _, n in old) != math.prod(n for _, n in new):
        return []
    groups: list[Group] = []
    while old:
        left, right = [old.pop(0)], [new.pop(0)]
        while (a := math.prod(n for _, n in left)) != (b := math.prod(n for _, n in right)):
            left.append(old.pop(0)) if a < b else right.append(new.pop(0))
        groups.append((tuple(axis for axis, _ in left), tuple(axis for axis, _ in right)))
    return groups


def disagreeing(left: Shape, right: Shape, *, broadcasts: bool) -> list[tuple[int, int]]:
    """The pairs of axes, aligned from the right, whose sizes do not go together."""
    free = (ANY, 1) if broadcasts else (ANY,)
    pairs = zip(range(len(left))[::-1], range(len(right))[::-1], strict=False)
    mismatches = [(i, j) for i, j in pairs if left[i] != right[j]]
    return [(i, j) for i, j in mismatches if left[i] not in free and right[j] not in free][::-1]


def fits_reshape(shape: Shape, target: Shape) -> bool:
    stated = math.prod(size for size in target if size != ANY)
    if ANY in shape:
        shape, target = shape[1:], target[1:]
        return ANY in shape or fits_reshape(shape, target)
    count = math.prod(shape)
    return (stated > 0 and count % stated == 0) if ANY in target else count == stated


def without(shape: Shape, axis: int) -> Shape:
    axis %= len(shape) or 1
    return (*shape[:axis], *shape[axis + 1 :])


def moving(rank: int, source: int, target: int) -> Shape:
    """The permutation that moves one axis."""
    rest = [axis for axis in range(rank) if axis != source]
    return (*rest[:target], source, *rest[target:])


def swapping(rank: int, first: int, second: int) -> Shape:
    """The permutation that swaps two axes."""
    return tuple({first: second, second: first}.get(axis, axis) for axis in range(rank))


def order_between(have: Shape, want: Shape) -> Shape | None:
    """The permutation that turns one shape into the other, moving as little as it can."""
    if len(have) != len(want):
        return None
    # Moving one axis keeps the others in order, so the sides of a square are not swapped.
    moves = itertools.product(reversed(range(len(have))), range(len(have)))
    for moved in (tuple(range(len(have))), *(moving(len(have), *move) for move in moves)):
        if all(size in (ANY, have[axis]) for axis, size in zip(moved, want, strict=True)):
            if moved[:1] in ((), (0,)):
                return moved
    order: list[int | None] = [n if want[n] == have[n] else None for n in range(len(want))]
    for position, size in enumerate(want):
        if order[position] is None and size != ANY:
            free = [n for n in range(len(have)) if have[n] == size and n not in order]
            if not free:
                return None
            order[position] = free[-1] if position < free[0] else free[0]
    rest = iter(n for n in range(len(have)) if n not in order)
    return tuple(next(rest) if axis is None else axis for axis in order)


def _entry(values: Shape | str, position: int, default: int) -> int:
    known = isinstance(values, tuple) and position < len(values)
    return int(values[position]) if known else default


def span_of(window: Spatial, position: int) -> int:
    """How far a window reaches along one spatial axis."""
    return (_entry(window.kernel, position, 1) - 1) * _entry(window.dilation, position, 1) + 1


def stride_of(window: Spatial, position: int) -> int:
    return _entry(window.stride, position, 1)


def after_window(size: int, window: Spatial, position: int) -> int:
    stride = stride_of(window, position)
    if window.padding == "same":
        return -(-size // stride)
    room = size + 2 * _entry(window.padding, position, 0) - span_of(window, position)
    return (-(-room // stride) if window.ceil else room // stride) + 1


def letters_of(equation: str | None, shapes: list[Shape]) -> tuple[list[str], str] | None:
    """An einsum equation with one letter for every axis; a matrix product's if there is none."""
    if equation is None:
        if len(shapes) != 2 or not all(shapes):
            return None
        left, right = ("...ij", "j")[len(shapes[0]) == 1], ("...jk", "j")[len(shapes[1]) == 1]
        equation = f"{left},{right}->...{'i' * (left != 'j')}{'k' * (right != 'j')}"
    given, arrow, result = equation.partition("->")
    terms = given.split(",")
    if len(terms) != len(shapes) or not arrow:
        return None
    extra = [len(shape) - len(term) + 3 for term, shape in zip(terms, shapes, strict=True)]
    widest = max((n for n, term in zip(extra, terms, strict=True) if "..." in term), default=0)
    leading = "0123456789"[: max(widest, 0)]
    spelled = [
        t.replace("...", leading[len(leading) - max(n, 0) :])
        for t, n in zip(terms, extra, strict=True)
    ]
    return spelled, result.replace("...", leading)


def uneven_splits(shape: Shape, target: Shape) -> list[tuple[int, int]]:
    """The axes that a reshape splits into a count and a length which does not divide them."""
    found, rest = [], list(target)
    for axis, size in enumerate(shape):
        if rest[1:] and rest[1] > 1 and rest[0] in (ANY, size // rest[1]) and rest[0] != size:
            found += [(axis, rest[1])] if size % rest[1] else []
            del rest[:2]
        elif rest[:1] in ([size], [ANY]):
            del rest[0]
        else:
            return []
    return [] if rest else found


def insertions(shape: Shape, wanted: Shape) -> list[int]:
    """The positions at which a new axis of one makes a shape fit a pattern."""
    grown = ((*shape[:axis], 1, *shape[axis:]) for axis in range(len(shape) + 1))
    return [n for n, new in enumerate(grown) if not disagreeing(new, wanted, broadcasts=False)]
