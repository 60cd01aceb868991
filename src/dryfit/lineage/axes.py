"""Follow one axis back through the operations that made it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from dryfit.evidence.attributes import (
    Contract,
    Index,
    Join,
    LayerCall,
    Lookup,
    Permute,
    Reduce,
    Select,
    Spatial,
)
from dryfit.evidence.graph import ANY, Op, Place, Tensor
from dryfit.lineage import shapes

Relation = Literal[
    "same",
    "windowed",  # a convolution or pooling slid along it
    "scaled",  # resized by a factor
    "cut",  # sliced, padded or repeated
    "fixed",  # resized to a size that the code states
    "made",  # a layer's width
    "created",  # a size in the code
    "inserted",  # a new axis of one
    "merged",  # the product of `parts`
    "regrouped",  # a reshape spread the elements of `parts` over several axes
    "joined",  # the sum of `parts`
    "stacked",  # the number of tensors stacked
    "selected",  # the number of rows that a mask keeps
    "unknown",
]


@dataclass(frozen=True)
class Axis:
    tensor: Tensor
    index: int

    @property
    def size(self) -> int:
        return self.tensor.shape[self.index]


@dataclass(frozen=True)
class AxisStep:
    """What one operation did to an axis. The trail goes on at `before`, or ends if that is None."""

    op: Op
    after: Axis
    relation: Relation
    before: Axis | None = None
    parts: tuple[Axis, ...] = ()

    @property
    def position(self) -> int:
        """Which spatial axis of a window or resize this is."""
        index, channels = self.after.index, self.op.get(Spatial).channel_axis
        return index - (channels + 1 if channels < index else 1)

    @property
    def changes_size(self) -> bool:
        return self.before is not None and self.before.size != self.after.size

    @property
    def asked(self) -> int:
        """The length that a slice asked for on this axis, or 0."""
        asked = self.op.get(Index).asked
        return (asked[self.after.index] if asked else None) or 0


@dataclass(frozen=True)
class Trail:
    """An axis's history, newest first."""

    axis: Axis
    steps: tuple[AxisStep, ...]
    origin: Axis

    @property
    def size(self) -> int:
        return self.axis.size

    @property
    def tensor(self) -> Tensor:
        return self.axis.tensor

    @property
    def last(self) -> AxisStep | None:
        """The step that set the axis, unless it came from a tensor that was given."""
        return self.steps[-1] if self.steps and self.steps[-1].before is None else None

    @property
    def maker(self) -> Op | None:
        return self.last.op if self.last else None

    @property
    def made_at(self) -> Place | None:
        return self.last.op.place if self.last else None

    @property
    def ending(self) -> str:
        """The last relation, or the role of the tensor that the axis came from."""
        return self.last.relation if self.last else self.origin.tensor.role or "given"

    @property
    def clipped(self) -> AxisStep | None:
        """The slice that got fewer items than it asked for, since it reached the end."""
        return next((step for step in self.steps if step.asked > step.after.size), None)

    def having(self, *relations: Relation) -> list[AxisStep]:
        return [step for step in self.steps if step.relation in relations]


def follow(axis: Axis) -> Trail:
    steps: list[AxisStep] = []
    current = axis
    while (op := current.tensor.op) is not None and current.tensor.role != "data":
        step = _step_back(op, current)
        steps.append(step)
        if step.before is None:
            break
        current = step.before
    return Trail(axis, tuple(steps), current)


def _step_back(op: Op, axis: Axis) -> AxisStep:
    rank, makes = axis.tensor.ndim, op.attrs.makes
    if makes is not None and axis.index == makes % rank:
        return AxisStep(op, axis, "made")
    if op.kind == "create":
        return AxisStep(op, axis, "created")
    rule = _RULES.get(op.kind)
    return (rule(op, axis) if rule and op.inputs else None) or AxisStep(op, axis, "unknown")


def _from(
    op: Op, axis: Axis, tensor: Tensor, index: int | None, changed: Relation = "cut"
) -> AxisStep | None:
    if index is None or not 0 <= index < tensor.ndim:
        return None
    before = Axis(tensor, index)
    return AxisStep(op, axis, "same" if before.size == axis.size else changed, before)


def _in_place(op: Op, axis: Axis) -> AxisStep | None:
    same_rank = op.inputs[0].ndim == axis.tensor.ndim
    return _from(op, axis, op.inputs[0], axis.index) if same_rank else None


def _best(op: Op, axis: Axis, candidates: Sequence[Axis]) -> AxisStep | None:
    """Of the inputs that have this size, prefer one that comes from the data, then a traced one."""
    fitting = [candidate for candidate in candidates if candidate.size == axis.size]
    chosen = max(fitting, key=lambda c: (c.tensor.fed, c.tensor.op is not None), default=None)
    return AxisStep(op, axis, "same", chosen) if chosen else None


def _elementwise(op: Op, axis: Axis) -> AxisStep | None:
    back = axis.tensor.ndim - axis.index
    return _best(op, axis, [Axis(t, t.ndim - back) for t in op.inputs if t.ndim >= back])


def _reshape(op: Op, axis: Axis) -> AxisStep | None:
    source, after = op.inputs[0], axis.tensor.shape
    for old, new in shapes.regroup(source.shape, after):
        if axis.index in new:
            if len(old) == len(new) == 1:
                return _from(op, axis, source, old[0])
            parts = tuple(Axis(source, index) for index in old)
            if len(new) == 1 and _is_interleaved(parts):
                return AxisStep(op, axis, "scaled", parts[0])
            if len(new) == 1 and (whole := _rejoined(parts, axis.size)):
                return AxisStep(op, axis, "same", whole)
            return AxisStep(op, axis, "merged" if len(new) == 1 else "regrouped", parts=parts)
    if axis.size != 1:
        return None
    if source.shape[: axis.index + 1] == after[: axis.index + 1]:
        return _from(op, axis, source, axis.index)
    back = len(after) - axis.index
    if source.shape[-back:] == after[-back:]:
        return _from(op, axis, source, source.ndim - back)
    return AxisStep(op, axis, "inserted")


def _rejoined(parts: tuple[Axis, ...], size: int) -> Axis | None:
    """The axis that was split, as into attention heads, and is now put together again."""
    split = follow(parts[-1]).last if parts else None
    if split is None or split.relation != "regrouped" or len(split.parts) != 1:
        return None
    return split.parts[0] if split.parts[0].size == size else None


def _is_interleaved(parts: tuple[Axis, ...]) -> bool:
    """A grid axis takes in a factor that the code states, which enlarges it as a resize does."""
    if len(parts) != 2 or not follow(parts[0]).having("windowed"):
        return False
    factor = follow(parts[1])
    return factor.ending in ("regrouped", "inserted", "stacked", "declared")


def _permute(op: Op, axis: Axis) -> AxisStep | None:
    order, source = op.get(Permute).order, op.inputs[0]
    if order is not None and len(order) == source.ndim == axis.tensor.ndim:
        return _from(op, axis, source, order[axis.index])
    unique = source.shape.count(axis.size) == 1
    return _from(op, axis, source, source.shape.index(axis.size)) if unique else None


def _spatial(op: Op, axis: Axis) -> AxisStep | None:
    step = _in_place(op, axis)
    channels = op.get(Spatial).channel_axis
    if step is None or axis.index == channels or (axis.index == 0 and channels != -1):
        return step
    if op.get(Spatial).to_size:
        return AxisStep(op, axis, "fixed")
    return AxisStep(op, axis, "windowed" if op.kind == "window" else "scaled", step.before)


def _contract(op: Op, axis: Axis) -> AxisStep | None:
    spelled = shapes.letters_of(op.get(Contract).equation, [t.shape for t in op.inputs])
    if spelled is None or len(spelled[1]) != axis.tensor.ndim:
        return None
    letter = spelled[1][axis.index]
    pairs = zip(op.inputs, spelled[0], strict=True)
    step = _best(op, axis, [Axis(t, term.index(letter)) for t, term in pairs if letter in term])
    if step and step.before and step.before.tensor.learned and not step.before.tensor.fed:
        return AxisStep(op, axis, "made", parts=(step.before,))  # the axis of a weight
    return step


def _join(op: Op, axis: Axis) -> AxisStep | None:
    joined, index = op.get(Join).axis % axis.tensor.ndim, axis.index
    if op.get(Join).along_last:
        tensor, index = (op.inputs[0], index - 1) if index else (op.inputs[-1], 0)
        return _from(op, axis, tensor, index)
    if op.get(Join).stacks:
        if index == joined:
            return AxisStep(op, axis, "stacked")
        index -= index > joined
    parts = tuple(Axis(tensor, index) for tensor in op.inputs if index < tensor.ndim)
    if axis.index == joined and len(parts) > 1:
        return AxisStep(op, axis, "joined", parts=parts)
    return _best(op, axis, parts)


def _reduce(op: Op, axis: Axis) -> AxisStep | None:
    source, rank = op.inputs[0], op.inputs[0].ndim
    reduced = {n % rank for n in op.get(Reduce).axes or range(rank)} if rank else set()
    if rank == axis.tensor.ndim:
        return AxisStep(op, axis, "inserted") if axis.index in reduced else _in_place(op, axis)
    kept = [n for n in range(rank) if n not in reduced]
    return _from(op, axis, source, kept[axis.index]) if len(kept) == axis.tensor.ndim else None


def _index(op: Op, axis: Axis) -> AxisStep | None:
    axes = op.get(Index).axes
    if axes is None or len(axes) != axis.tensor.ndim:
        return None
    if axes[axis.index] is None:
        return AxisStep(op, axis, "inserted")
    return _from(op, axis, op.inputs[0], axes[axis.index])


def _select(op: Op, axis: Axis) -> AxisStep | None:
    at, source = op.get(Select).axis, op.inputs[0]
    if axis.index == at:
        return AxisStep(op, axis, "selected")
    if at is None or len(op.inputs) == 1:
        return None
    back = axis.tensor.ndim - axis.index
    return _from(op, axis, source, axis.index if axis.index < at else source.ndim - back)


def _lookup(op: Op, axis: Axis) -> AxisStep | None:
    ids, rank = op.inputs[0], axis.tensor.ndim
    if op.get(Lookup).one_hot and axis.index == rank - 1:
        return AxisStep(op, axis, "created")
    start = (op.get(Lookup).table_axis or 0) if len(op.inputs) > 1 else 0
    if len(op.inputs) == 1 or rank == ids.ndim == op.inputs[1].ndim:
        return _from(op, axis, ids, axis.index)
    if start <= axis.index < start + ids.ndim:
        return _from(op, axis, ids, axis.index - start)
    table = op.inputs[1]
    index = axis.index if axis.index < start else table.ndim - (rank - axis.index)
    return _from(op, axis, table, index)


def _scatter(op: Op, axis: Axis) -> AxisStep | None:
    """The inputs are the positions, what is written at them if anything is, and the table."""
    along = op.get(Lookup).table_axis
    if along is None or op.inputs[-1].ndim != axis.tensor.ndim:
        return None
    if axis.index != along:
        alike = (tensor for tensor in op.inputs[1:] if tensor.ndim == axis.tensor.ndim)
        return _best(op, axis, [Axis(tensor, axis.index) for tensor in alike])
    is_picked = op.name == "index_select"
    return _from(op, axis, op.inputs[0], 0) if is_picked else _from(op, axis, op.inputs[-1], along)


def _layer(op: Op, axis: Axis) -> AxisStep | None:
    maps, slot = op.get(LayerCall).axes, axis.tensor.slot
    if maps is None:
        return _in_place(op, axis)
    if slot >= len(maps) or len(maps[slot]) != axis.tensor.ndim:
        return None
    index = maps[slot][axis.index]
    return AxisStep(op, axis, "created") if index is None else _from(op, axis, op.inputs[0], index)


def _loss(op: Op, axis: Axis) -> AxisStep | None:
    target = op.inputs[1]
    kept = axis.index < target.ndim and target.shape[axis.index] in (axis.size, ANY)
    return _from(op, axis, target, axis.index) if kept else None


_RULES: dict[str, Callable[[Op, Axis], AxisStep | None]] = {
    "copy": _in_place,
    "pad": _in_place,
    "signature": _in_place,
    "elementwise": _elementwise,
    "reshape": _reshape,
    "permute": _permute,
    "window": _spatial,
    "resize": _spatial,
    "contract": _contract,
    "join": _join,
    "reduce": _reduce,
    "index": _index,
    "select": _select,
    "lookup": _lookup,
    "layer": _layer,
    "loss": _loss,
    "other": _scatter,
}


def is_batch(trail: Trail) -> bool:
    """Whether an axis counts the samples of a batch."""
    if trail.having("cut", "windowed", "scaled"):
        return False
    for step in trail.steps:
        if step.before and (batch_axis := step.op.get(LayerCall).batch_axis) is not None:
            return step.before.index == batch_axis
    return trail.ending == "data" and trail.origin.index == 0
