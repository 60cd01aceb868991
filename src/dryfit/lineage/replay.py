"""Work out, from shapes alone, what a failing operation would get if an earlier shape were another.

A trace does not say which arguments follow the shapes, so this is an estimate. It serves to choose
the edits that are worth a trial.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from dryfit.evidence.attributes import (
    NO_ATTRS,
    Contract,
    Join,
    LayerCall,
    Permute,
    Reduce,
    Reshape,
    Spatial,
)
from dryfit.evidence.graph import ANY, Op, Shape, Tensor
from dryfit.lineage import shapes
from dryfit.lineage.axes import Axis, AxisStep, follow
from dryfit.lineage.history import ancestors
from dryfit.lineage.mismatch import find_mismatch

_MOST_TENSORS = 120
_FIXED_RANKS = {"mm": 2, "bmm": 3}


class _Refused(Exception):
    """An operation would fail, or its result cannot be told."""


class Replay:
    """The operations that lead up to one that failed."""

    def __init__(self, failing: Op) -> None:
        self.failing = failing
        nearest = itertools.islice(ancestors(*failing.inputs), _MOST_TENSORS)
        self.results = {t: t.op for t in nearest if t.op is not None and t.role != "data"}

    def operands(self, edited: Op, edit: Callable[[Op], Op]) -> tuple[Shape, ...] | None:
        """What the failing operation gets after an edit; None if it still fails.

        The edit applies each time that its line has run, as in a loop.
        """
        known: dict[Tensor, Shape] = {}

        def redone(op: Op) -> Op:
            new = with_shapes(op, [shape_of(tensor) for tensor in op.inputs])
            return edit(new) if op is edited or is_repeat(op, edited) else new

        def shape_of(tensor: Tensor) -> Shape:
            if tensor not in known and (op := self.results.get(tensor)) is not None:
                known[tensor] = _result(tensor, op, redone(op))
            return known.get(tensor, tensor.shape)

        try:
            last = redone(self.failing)
            _require_fit(last)
        except (_Refused, LookupError, ArithmeticError):
            return None
        return tuple(tensor.shape for tensor in last.inputs)


def is_repeat(op: Op, other: Op) -> bool:
    """Whether one call in the source made both, as far as a line and a name can tell."""
    return op.kind in ("window", "join") and (op.name, op.place) == (other.name, other.place)


def giving(op: Op, result: Shape) -> Op:
    """A stand-in for an operation whose arguments are not kept in its attributes."""
    return replace(op, kind="copy", inputs=(Tensor(result),), attrs=NO_ATTRS)


def with_shapes(op: Op, inputs: Sequence[Shape]) -> Op:
    if list(inputs) == [tensor.shape for tensor in op.inputs]:
        return op
    attrs = op.attrs
    if _acts_on_last_axis(op):
        width = (attrs.expects[0] or ())[-1:]
        attrs = replace(attrs, expects=((ANY,) * (len(inputs[0]) - 1) + width,))
    elif isinstance(attrs, Permute):
        attrs = replace(attrs, order=_order_for(op, len(inputs[0])))
    return replace(op, inputs=tuple(map(Tensor, inputs)), attrs=attrs)


def broadcast(*given: Shape) -> Shape:
    columns = itertools.zip_longest(*(shape[::-1] for shape in given), fillvalue=1)
    return tuple(max(sizes, key=lambda size: (size != 1, size)) for sizes in columns)[::-1]


def product(sizes: Sequence[int]) -> int:
    return ANY if ANY in sizes else math.prod(sizes)


def _acts_on_last_axis(op: Op) -> bool:
    pattern = next(iter(op.attrs.expects), None)
    is_plain = op.kind == "layer" and len(op.inputs) == 1 and op.get(LayerCall).batch_axis is None
    return is_plain and bool(pattern and pattern[-1] != ANY and set(pattern[:-1]) <= {ANY})


def _order_for(op: Op, rank: int) -> Shape | None:
    """A swap of two axes also works on a tensor with more."""
    order = op.get(Permute).order or ()
    if len(order) == rank or op.name not in ("transpose", "swapaxes"):
        return order
    is_refused = sorted(order) != list(range(len(order)))  # so it holds the axes as written
    moved = order if is_refused else [n for n, source in enumerate(order) if n != source]
    if len(moved) != 2 or max(moved) >= rank:
        return order
    return shapes.swapping(rank, *moved)


def _require_fit(op: Op) -> None:
    ranks = {tensor.ndim for tensor in op.inputs}
    if find_mismatch(op) or (op.name in _FIXED_RANKS and ranks != {_FIXED_RANKS[op.name]}):
        raise _Refused


def _result(tensor: Tensor, old: Op, new: Op) -> Shape:
    if new is old:
        return tensor.shape
    _require_fit(new)
    rule = _RULES.get(new.kind, _axis_by_axis)
    if new.kind == old.kind and rule(tensor, old, old) != tensor.shape:
        raise _Refused  # the rule does not describe this operation
    return rule(tensor, old, new)


def _elementwise(_: Tensor, __: Op, op: Op) -> Shape:
    return broadcast(*(tensor.shape for tensor in op.inputs))


def _permute(_: Tensor, __: Op, op: Op) -> Shape:
    return tuple(op.inputs[0].shape[axis] for axis in op.get(Permute).order or ())


def _contract(_: Tensor, __: Op, op: Op) -> Shape:
    given = [tensor.shape for tensor in op.inputs]
    if (spelled := shapes.letters_of(op.get(Contract).equation, given)) is None:
        raise _Refused
    pairs = [
        pair
        for term, shape in zip(spelled[0], given, strict=True)
        for pair in zip(term, shape, strict=False)
    ]
    return tuple(broadcast(*((n,) for own, n in pairs if own == c))[0] for c in spelled[1])


def _join(_: Tensor, __: Op, op: Op) -> Shape:
    first, join = op.inputs[0].shape, op.get(Join)
    axis = join.axis % (len(first) + join.stacks)
    if join.stacks:
        return (*first[:axis], len(op.inputs), *first[axis:])
    sizes = [tensor.shape[axis] for tensor in op.inputs]
    return (*first[:axis], ANY if ANY in sizes else sum(sizes), *first[axis + 1 :])


def _reduce(tensor: Tensor, old: Op, op: Op) -> Shape:
    shape, keeps = op.inputs[0].shape, tensor.ndim == old.inputs[0].ndim
    axes = {axis % len(shape) for axis in op.get(Reduce).axes or range(len(shape))}
    return tuple(1 if n in axes else size for n, size in enumerate(shape) if keeps or n not in axes)


def _reshape(tensor: Tensor, old: Op, op: Op) -> Shape:
    shape, before, after = op.inputs[0].shape, old.inputs[0].shape, tensor.shape
    if (target := op.get(Reshape).target) is not None:
        stated = math.prod(size for size in target if size != ANY)
        rest = ANY if ANY in shape else math.prod(shape) // stated
        return tuple(rest if size == ANY else size for size in target)
    if op.get(Reshape).squeezes_all:
        return tuple(size for size in shape if size != 1)
    # The first axis at which it changed the shape is taken for its argument.
    axis = next(
        (n for n, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None
    )
    axis = min(len(before), len(after)) if axis is None else axis
    if len(after) == len(before) + 1:
        return (*shape[:axis], 1, *shape[axis:])
    if op.name == "squeeze":
        return shapes.without(shape, axis) if shape[axis : axis + 1] == (1,) else shape
    return (*shape[: len(after) - 1], product(shape[len(after) - 1 :]))


def _axis_by_axis(tensor: Tensor, old: Op, op: Op) -> Shape:
    """Each axis of the result follows the axis of the input that it came from."""
    shape, before = op.inputs[0].shape, old.inputs[0].shape
    if _acts_on_last_axis(old):
        return (*shape[:-1], *tensor.shape[-1:])
    if old.kind == "lookup" and len(old.inputs) == 1:
        return (*shape, *tensor.shape[len(before) :])
    if old.name in ("repeat", "tile"):  # they take an input with fewer axes too
        rank = max(tensor.ndim, len(shape))
        sizes = (((1,) * rank + one)[-rank:] for one in (shape, before, tensor.shape))
        return tuple(size * after // was for size, was, after in zip(*sizes, strict=True))
    is_index = old.kind == "index" and len(shape) > len(before)
    if not is_index and [t.ndim for t in op.inputs] != [t.ndim for t in old.inputs]:
        raise _Refused
    steps = (follow(Axis(tensor, axis)).steps[0] for axis in range(tensor.ndim))
    return (*(_size_after(step, op) for step in steps), *shape[len(before) :])


def _size_after(step: AxisStep, op: Op) -> int:
    if step.relation == "unknown":
        raise _Refused
    if step.before is None:
        return step.after.size
    was = step.before.size
    size = op.inputs[step.op.inputs.index(step.before.tensor)].shape[step.before.index]
    if ANY in (size, was):
        return size if size != was else step.after.size
    if step.asked:
        return min(size, step.asked)
    if step.relation == "windowed" and not op.get(Spatial).transposed:
        return shapes.after_window(size, op.get(Spatial), step.position)
    is_scaled = step.relation in ("scaled", "windowed")
    return size * step.after.size // was if is_scaled else size + step.after.size - was


_RULES: dict[str, Callable[[Tensor, Op, Op], Shape]] = {
    "copy": _elementwise,
    "elementwise": _elementwise,
    "permute": _permute,
    "contract": _contract,
    "join": _join,
    "reduce": _reduce,
    "reshape": _reshape,
}
