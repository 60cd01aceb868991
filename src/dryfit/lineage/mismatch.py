"""Work out from its inputs' shapes alone why an operation failed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from dryfit.evidence.attributes import (
    Contract,
    Join,
    Loss,
    Other,
    Permute,
    Reduce,
    Reshape,
    Select,
    Spatial,
)
from dryfit.evidence.graph import ANY, Op, Shape, Tensor
from dryfit.lineage import shapes

Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Mismatch:
    """`left` does not go with `right`, which may be a shape that the code declares."""

    kind: Literal["axes", "rank", "count", "range", "window"]
    left: Tensor
    right: Tensor | None = None
    pairs: Pairs = ()  # the axes that disagree, left's first; for a window, its spatial axis

    @property
    def is_declared(self) -> bool:
        return self.right is not None and self.right.role == "declared"


def find_mismatch(op: Op) -> Mismatch | None:
    finder = _FINDERS.get(op.kind)
    return _unexpected(op) or (finder(op) if finder and op.inputs else None) or _out_of_range(op)


def _declared(op: Op, shape: Shape) -> Tensor:
    return Tensor(shape, role="declared", layer=op.layer)


def _between(left: Tensor, right: Tensor, *, broadcasts: bool = False) -> Mismatch | None:
    if not broadcasts and left.ndim != right.ndim:
        return Mismatch("rank", left, right)
    pairs = shapes.disagreeing(left.shape, right.shape, broadcasts=broadcasts)
    return Mismatch("axes", left, right, tuple(pairs)) if pairs else None


def _unexpected(op: Op) -> Mismatch | None:
    for tensor, pattern in zip(op.inputs, op.attrs.expects, strict=False):
        if pattern is not None and (found := _between(tensor, _declared(op, pattern))):
            return found
    return None


def _out_of_range(op: Op) -> Mismatch | None:
    if not op.attrs.has_limit or op.id_input.ids is None:
        return None
    bad = op.id_input.ids.outside(op.attrs.limit, op.attrs.allowed)
    return Mismatch("range", op.id_input) if bad else None


def _elementwise(op: Op) -> Mismatch | None:
    mismatches = (_between(a, b, broadcasts=True) for a, b in combinations(op.inputs, 2))
    return next(filter(None, mismatches), None)


def _assign(op: Op) -> Mismatch | None:
    return _between(op.inputs[0], op.inputs[1]) if len(op.inputs) > 1 else None


def _join(op: Op) -> Mismatch | None:
    joined = None if op.get(Join).stacks else op.get(Join).axis

    def rest(tensor: Tensor) -> Shape:
        free = None if joined is None else joined % (tensor.ndim or 1)
        return tuple(ANY if n == free else size for n, size in enumerate(tensor.shape))

    usual = Counter(map(rest, op.inputs)).most_common(1)[0][0]
    left = next(tensor for tensor in op.inputs if rest(tensor) == usual)
    for right in op.inputs:
        if right.ndim != left.ndim:
            return Mismatch("rank", left, right)
        if pairs := shapes.disagreeing(usual, rest(right), broadcasts=False):
            return Mismatch("axes", left, right, tuple(pairs))
    return None


def _contract(op: Op) -> Mismatch | None:
    spelled = shapes.letters_of(op.get(Contract).equation, [t.shape for t in op.inputs])
    terms = list(zip(op.inputs, spelled[0], strict=True)) if spelled else []
    for tensor, term in terms:
        if len(term) != tensor.ndim:
            return Mismatch("rank", tensor, _declared(op, (ANY,) * len(term)))
    for (left, first), (right, second) in combinations(terms, 2):
        shared = [(first.index(c), second.index(c), c) for c in first if c in second]
        pairs = tuple(
            (i, j)
            for i, j, letter in shared
            if len({left.shape[i], right.shape[j]} - {ANY, 1 if letter.isdigit() else ANY}) > 1
        )
        if pairs:
            return Mismatch("axes", left, right, pairs)
    return None


def _loss(op: Op) -> Mismatch | None:
    prediction, target = op.inputs[:2]
    have, lenient = target.shape, op.get(Loss).lenient
    if op.get(Loss).wants != "ids":
        if lenient and have == prediction.shape[:-1] and prediction.shape[-1:] == (1,):
            return None
        return _between(prediction, target)
    classes = op.get(Loss).class_axis % (prediction.ndim or 1)
    kept = [axis for axis in range(prediction.ndim) if axis != classes]
    if lenient and len(have) == prediction.ndim and have[-1:] == (1,):
        have = have[:-1]
    if len(have) != len(kept):
        return Mismatch("rank", prediction, target)
    wanted = shapes.without(prediction.shape, classes)
    if pairs := shapes.disagreeing(wanted, have, broadcasts=False):
        return Mismatch("axes", prediction, target, tuple((kept[i], j) for i, j in pairs))
    weights = op.inputs[2:]
    if weights and weights[0].shape != (prediction.shape[classes],):
        return Mismatch("axes", prediction, weights[0], ((classes, 0),))
    return None


def _reshape(op: Op) -> Mismatch | None:
    target = op.get(Reshape).target
    if target is None or shapes.fits_reshape(op.inputs[0].shape, target):
        return None
    return Mismatch("count", op.inputs[0], _declared(op, target))


def _permute(op: Op) -> Mismatch | None:
    order, source = op.get(Permute).order, op.inputs[0]
    if not order or sorted(order) == list(range(source.ndim)):
        return None
    return Mismatch("rank", source, _declared(op, (ANY,) * max(len(order), max(order) + 1)))


def _reduce(op: Op) -> Mismatch | None:
    needed = max((n + 1 if n >= 0 else -n for n in op.get(Reduce).axes), default=0)
    lacks_axis = needed > op.inputs[0].ndim
    return Mismatch("rank", op.inputs[0], _declared(op, (ANY,) * needed)) if lacks_axis else None


def _window(op: Op) -> Mismatch | None:
    source, window = op.inputs[0], op.get(Spatial)
    channels = window.channel_axis
    spatial = [n for n in range(source.ndim) if n != channels and (n or channels == 0)]
    small = tuple(
        (axis, position)
        for position, axis in enumerate(spatial)
        if source.shape[axis] != ANY
        and shapes.after_window(source.shape[axis], window, position) < 1
    )
    return Mismatch("window", source, None, small) if small and not window.transposed else None


def _select(op: Op) -> Mismatch | None:
    at = op.attrs.axis if isinstance(op.attrs, Select) else None
    if len(op.inputs) != 2 or at is None:
        return None
    source, mask = op.inputs
    if at + mask.ndim > source.ndim:
        return Mismatch("rank", source, mask)
    pairs = tuple((at + n, n) for n, size in enumerate(mask.shape) if size != source.shape[at + n])
    return Mismatch("axes", source, mask, pairs) if pairs else None


def _pairing(op: Op) -> Mismatch | None:
    rows = [tensor for tensor in op.inputs if tensor.shape]
    other = next((tensor for tensor in rows if tensor.shape[0] != rows[0].shape[0]), None)
    return Mismatch("axes", rows[0], other, ((0, 0),)) if other else None


def _asserted(op: Op) -> Mismatch | None:
    return _assign(op) if op.get(Other).asserts else None


_FINDERS: dict[str, Callable[[Op], Mismatch | None]] = {
    "elementwise": _elementwise,
    "assign": _assign,
    "checkpoint": _assign,
    "join": _join,
    "contract": _contract,
    "loss": _loss,
    "reshape": _reshape,
    "permute": _permute,
    "reduce": _reduce,
    "window": _window,
    "select": _select,
    "pairing": _pairing,
    "other": _asserted,
}
