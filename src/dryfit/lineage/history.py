"""Questions about how a tensor came by its shape."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator

from dryfit.evidence.attributes import Lookup
from dryfit.evidence.graph import Op, Tensor
from dryfit.lineage.axes import Axis, Trail, follow

_MOST_ANCESTORS = 5_000


def ancestors(*tensors: Tensor) -> Iterator[Tensor]:
    """The tensors and all that they were computed from, nearest first."""
    queue, seen = list(tensors), set(tensors)
    for tensor in queue:
        yield tensor
        for parent in tensor.op.inputs if tensor.op and len(seen) < _MOST_ANCESTORS else ():
            if parent not in seen:
                seen.add(parent)
                queue.append(parent)


def operations(*tensors: Tensor) -> Iterator[Op]:
    """The operations that the tensors were computed by, nearest first."""
    return (tensor.op for tensor in ancestors(*tensors) if tensor.op)


def is_displaced(tensor: Tensor) -> bool:
    """Whether an axis has been moved, as for a convolution, and not moved back."""
    trails = (follow(Axis(tensor, axis)) for axis in range(tensor.ndim))
    return any(
        t.origin.tensor.ndim == tensor.ndim and t.origin.index != t.axis.index for t in trails
    )


def axis_dropper(tensor: Tensor, size: int | None = None) -> Op | None:
    """The latest operation that removed an axis from a tensor, of that size if one is given."""
    while tensor.op is not None and tensor.op.inputs and tensor.role != "data":
        op = tensor.op
        source = max(op.inputs, key=lambda given: (given.fed, given.ndim))
        fewer = source.ndim > tensor.ndim
        if fewer and (size is None or source.shape.count(size) > tensor.shape.count(size)):
            return op
        tensor = source
    return None


def patches_against_table(sides: Iterable[tuple[Trail, Trail]]) -> tuple[Trail, Trail, int] | None:
    """A flattened grid that meets a table of positions, and the size of the image behind it."""
    for patches, table in sides:
        is_last = patches.axis.index == patches.tensor.ndim - 1
        parts = [follow(part) for part in patches.last.parts] if patches.last else []
        parts += [follow(inner) for part in parts if part.last for inner in part.last.parts]
        grid = next((part for part in parts if part.having("windowed")), None)
        if grid is not None and not is_last and not table.tensor.fed:
            return patches, table, grid.origin.size
    return None


def reshape_that_lost_rows(op: Op) -> tuple[Op, int] | None:
    """For rows that are picked beyond a table's end, the reshape that could have given enough."""
    ids, table = op.inputs[0].ids, op.inputs[-1]
    if op.kind != "lookup" or ids is None or op.get(Lookup).table_axis != 0:
        return None
    while table.op is not None and table.op.kind == "copy":
        table = table.op.inputs[0]
    if table.op is None or table.op.kind != "reshape":
        return None
    counts = itertools.accumulate(table.op.inputs[0].shape[:-1], operator.mul)
    return next(((table.op, rows) for rows in counts if rows > ids.high), None)


def holds_ids(tensor: Tensor) -> bool:
    """Whether a target is made of class ids, whatever it has since been cast to."""
    while True:
        if "int" in tensor.dtype or (tensor.ids is not None and tensor.ids.high > 1):
            return True
        if tensor.op is None or tensor.op.kind not in ("copy", "reshape") or not tensor.op.inputs:
            return False
        tensor = tensor.op.inputs[0]


def layer_key(op: Op) -> object:
    """What tells an operation's layer from others, in any step."""
    return op.layer and (op.layer.name, op.layer.built_at)
